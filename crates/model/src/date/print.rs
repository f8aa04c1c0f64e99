//! Prints a date by the items of a layout.

use super::calendar::{Date, iso_week, weekday};
use super::layout::{Item, Part};
use super::{DAY, HOUR, MINUTE, Names, SECOND, Zone};

pub(super) fn print(items: &[Item], millis: i64, zone: &Zone, names: Names) -> String {
    let offset = zone.offset_at(millis);
    let local = millis.saturating_add(offset);
    let (epoch_days, time_of_day) = (local.div_euclid(DAY), local.rem_euclid(DAY));
    let date = Date::from_epoch_days(epoch_days);
    let mut printer =
        Printer { names, text: String::with_capacity(32), millis, zone, offset, epoch_days, date, time_of_day };
    printer.items(items);
    printer.text
}

struct Printer<'a> {
    names: Names,
    text: String,
    millis: i64,
    zone: &'a Zone,
    offset: i64,
    epoch_days: i64,
    date: Date,
    time_of_day: i64,
}

impl Printer<'_> {
    fn items(&mut self, items: &[Item]) {
        for item in items {
            match *item {
                Item::Literal(symbol) => self.text.push(symbol),
                Item::Number(number) => {
                    let value = self.get(number.part);
                    if value < 0 {
                        self.text.push('-');
                    } else if number.min_digits == 4 && value > 9_999 && number.part.is_year() {
                        self.text.push('+');
                    }
                    self.padded(value.abs(), number.min_digits);
                }
                Item::TwoDigitYear(part) => self.padded(self.get(part).abs() % 100, 2),
                Item::Name { part, names, is_long } => {
                    let name = names[self.get(part) as usize - 1];
                    self.text
                        .push_str(name.get(..3).filter(|_| !is_long || self.names == Names::Short).unwrap_or(name));
                }
                Item::Fraction { digits } => self.padded(self.get(Part::Nano) / 10_i64.pow(9 - digits as u32), digits),
                Item::AnyFraction => self.items(&[Item::Literal('.'), Item::Fraction { digits: 3 }]),
                Item::Offset { zero, colon, optional_minutes } => self.offset(zero, colon, optional_minutes),
                Item::Zone { abbreviated } => self.zone(abbreviated),
                Item::Optional(ref items) => self.items(items),
            }
        }
    }

    fn padded(&mut self, value: i64, width: usize) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(value);
        self.text.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
        self.text.push_str(digits);
    }

    fn offset(&mut self, zero: Option<&str>, colon: bool, optional_minutes: bool) {
        let minutes = self.offset.abs() / MINUTE;
        if let (0, Some(zero)) = (minutes, zero) {
            return self.text.push_str(zero);
        }
        self.text.push(if self.offset < 0 { '-' } else { '+' });
        self.padded(minutes / 60, 2);
        if colon {
            self.text.push(':');
        }
        if !optional_minutes || minutes % 60 != 0 {
            self.padded(minutes % 60, 2);
        }
    }

    fn zone(&mut self, abbreviated: bool) {
        let rules = self.zone.time_zone();
        match (rules.iana_name().filter(|_| *self.zone != Zone::UTC), jiff::Timestamp::from_millisecond(self.millis)) {
            (Some(_), Ok(instant)) if abbreviated => self.text.push_str(rules.to_offset_info(instant).abbreviation()),
            (Some(name), _) => self.text.push_str(name),
            (None, _) => self.offset(Some("Z"), true, false),
        }
    }

    fn get(&self, part: Part) -> i64 {
        let hour = self.time_of_day / HOUR;
        match part {
            Part::Year => self.date.year,
            Part::WeekYear => iso_week(self.epoch_days).0,
            Part::Quarter => (self.date.month + 2) / 3,
            Part::Month => self.date.month,
            Part::Week => iso_week(self.epoch_days).1,
            Part::DayOfYear => self.epoch_days - Date::first_of_year(self.date.year).epoch_days() + 1,
            Part::Day => self.date.day,
            Part::Weekday => weekday(self.epoch_days),
            Part::HalfOfDay => hour / 12 + 1,
            Part::Hour => hour,
            Part::HourFrom1To24 => (hour + 23) % 24 + 1,
            Part::HourFrom0To11 => hour % 12,
            Part::HourFrom1To12 => (hour + 11) % 12 + 1,
            Part::Minute => self.time_of_day / MINUTE % 60,
            Part::Second => self.time_of_day / SECOND % 60,
            Part::Nano => self.time_of_day % SECOND * 1_000_000,
        }
    }
}
