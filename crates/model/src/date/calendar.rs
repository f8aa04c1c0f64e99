//! The proleptic Gregorian calendar over every `i64` of milliseconds; jiff stops at the year 9999.

const DAYS_PER_ERA: i64 = 146_097;
/// From 0000-03-01 to the epoch. Years that start in March have their leap day last.
const DAYS_BEFORE_EPOCH: i64 = 719_468;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Date {
    pub fn checked(year: i64, month: i64, day: i64) -> Option<Self> {
        ((1..=12).contains(&month) && (1..=days_in_month(year, month)).contains(&day)).then_some(Self {
            year,
            month,
            day,
        })
    }

    pub fn first_of_year(year: i64) -> Self {
        Self { year, month: 1, day: 1 }
    }

    pub fn from_epoch_days(days: i64) -> Self {
        let days = days + DAYS_BEFORE_EPOCH;
        let (era, day_of_era) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA));
        let year_of_era = (day_of_era - day_of_era / 1_460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
        let since_march = day_of_era - days_before_year(year_of_era);
        let months_since_march = (5 * since_march + 2) / 153;
        let month = (months_since_march + 2) % 12 + 1;
        let day = since_march - days_before_month(months_since_march) + 1;
        Self { year: era * 400 + year_of_era + i64::from(month <= 2), month, day }
    }

    pub fn epoch_days(self) -> i64 {
        let year = self.year - i64::from(self.month <= 2);
        let day_of_era =
            days_before_year(year.rem_euclid(400)) + days_before_month((self.month + 9) % 12) + self.day - 1;
        year.div_euclid(400) * DAYS_PER_ERA + day_of_era - DAYS_BEFORE_EPOCH
    }

    /// A day that the new month lacks becomes its last.
    pub fn plus_months(self, months: i64) -> Self {
        let total = self.year * 12 + self.month - 1 + months;
        let (year, month) = (total.div_euclid(12), total.rem_euclid(12) + 1);
        Self { year, month, day: self.day.min(days_in_month(year, month)) }
    }
}

/// From 1 for Monday to 7 for Sunday.
pub(super) fn weekday(epoch_days: i64) -> i64 {
    (epoch_days + 3).rem_euclid(7) + 1
}

/// The ISO week-based year and the week in it, which are those of the week's Thursday.
pub(super) fn iso_week(epoch_days: i64) -> (i64, i64) {
    let thursday = epoch_days + 4 - weekday(epoch_days);
    let year = Date::from_epoch_days(thursday).year;
    (year, (thursday - Date::first_of_year(year).epoch_days()) / 7 + 1)
}

/// The Monday of an ISO week, if the year has that week.
pub(super) fn start_of_iso_week(year: i64, week: i64) -> Option<i64> {
    let always_in_week_one = Date { year, month: 1, day: 4 }.epoch_days();
    let monday = always_in_week_one + 1 - weekday(always_in_week_one) + (week - 1) * 7;
    (iso_week(monday) == (year, week)).then_some(monday)
}

fn days_before_year(year_of_era: i64) -> i64 {
    365 * year_of_era + year_of_era / 4 - year_of_era / 100
}

fn days_before_month(months_since_march: i64) -> i64 {
    (153 * months_since_march + 2) / 5
}

fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}
