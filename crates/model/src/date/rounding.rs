//! The buckets of a date histogram.

use std::ops::Range;

use super::calendar::Date;
use super::{DAY, HOUR, MINUTE, SECOND, WEEK, Zone, parse_duration};
use crate::json::Object;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CalendarUnit {
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interval {
    Calendar(CalendarUnit),
    /// A positive number of milliseconds.
    Fixed(i64),
}

/// How long an interval is on the wall clock.
#[derive(Debug, Clone, Copy)]
pub enum Length {
    Millis(f64),
    Months(f64),
}

/// Rounds on the local wall clock. No method panics, whatever the date.
#[derive(Debug, Clone, PartialEq)]
pub struct Rounding {
    pub interval: Interval,
    pub zone: Zone,
    /// The key of `t` is `round(t - offset) + offset`.
    pub offset: i64,
}

impl CalendarUnit {
    /// Reads `month`, `1M` and their like.
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "second" | "1s" => Self::Second,
            "minute" | "1m" => Self::Minute,
            "hour" | "1h" => Self::Hour,
            "day" | "1d" => Self::Day,
            "week" | "1w" => Self::Week,
            "month" | "1M" => Self::Month,
            "quarter" | "1q" => Self::Quarter,
            "year" | "1y" => Self::Year,
            _ => return None,
        })
    }
}

impl Rounding {
    /// Consumes `calendar_interval`, `fixed_interval` or `interval`, and `time_zone` and `offset`.
    pub fn parse(options: &mut Object) -> Result<Self> {
        let interval = Interval::parse(options)?;
        let zone = Zone::parse_option(options)?;
        let offset = options.optional::<String>("offset")?.map_or(Ok(0), |offset| millis_or_duration(&offset))?;
        Ok(Self { interval, zone, offset })
    }

    /// The key of the bucket that holds `millis`.
    pub fn round(&self, millis: i64) -> i64 {
        self.round_unshifted(millis.saturating_sub(self.offset)).saturating_add(self.offset)
    }

    /// The smallest key above `key`, or `i64::MAX` if there is none.
    pub fn next_key(&self, key: i64) -> i64 {
        let mut instant = key;
        loop {
            instant = self.stable_until(instant);
            if instant == i64::MAX {
                return instant;
            }
            let candidate = self.round(instant);
            if candidate > key {
                return candidate;
            }
        }
    }

    /// An instant after `millis` up to which (exclusively) `round` stays the same: the next boundary or change
    /// of the zone's offset, or `i64::MAX`.
    pub fn stable_until(&self, millis: i64) -> i64 {
        let instant = millis.saturating_sub(self.offset);
        let zone_offset = self.zone.offset_at(instant);
        let local_end = self.interval.around(instant.saturating_add(zone_offset)).end;
        let boundary = local_end.checked_sub(zone_offset).filter(|_| local_end < i64::MAX);
        let end = boundary.into_iter().chain(self.zone.next_change_after(instant)).min();
        end.and_then(|end| end.checked_add(self.offset)).filter(|&end| end > millis).unwrap_or(i64::MAX)
    }

    /// Walks back through the zone's periods to the one in which the wall clock last passed a boundary.
    fn round_unshifted(&self, instant: i64) -> i64 {
        use CalendarUnit::{Hour, Minute, Second};
        let within_day = matches!(self.interval, Interval::Calendar(Second | Minute | Hour));
        let to_midnight = !within_day && matches!(self.interval, Interval::Calendar(_));

        let mut period = self.zone.period_at(instant);
        let mut boundary = self.interval.around(instant.saturating_add(period.offset)).start;
        loop {
            let key = boundary.saturating_sub(period.offset);
            let Some(start) = period.start else { return key };
            let previous_clock_end = start + self.zone.offset_at(start - 1);
            // A repeated midnight counts only the first time, whereas a repeated hour is a bucket of its own.
            let repeated_midnight = to_midnight && boundary < previous_clock_end;
            if key >= start && !repeated_midnight {
                return key;
            }
            let skipped = boundary >= previous_clock_end;
            if skipped && !within_day {
                return start;
            }
            if !to_midnight {
                boundary = self.interval.around(previous_clock_end - 1).start;
            }
            // No offset reaches two days, so periods that start later than that cannot hold the boundary.
            period = self.zone.period_at((start - 1).min(boundary.saturating_add(2 * DAY)));
        }
    }
}

impl Interval {
    pub fn length(self) -> Length {
        let millis = match self {
            Self::Fixed(millis) => millis,
            Self::Calendar(CalendarUnit::Second) => SECOND,
            Self::Calendar(CalendarUnit::Minute) => MINUTE,
            Self::Calendar(CalendarUnit::Hour) => HOUR,
            Self::Calendar(CalendarUnit::Day) => DAY,
            Self::Calendar(CalendarUnit::Week) => WEEK,
            Self::Calendar(CalendarUnit::Month) => return Length::Months(1.0),
            Self::Calendar(CalendarUnit::Quarter) => return Length::Months(3.0),
            Self::Calendar(CalendarUnit::Year) => return Length::Months(12.0),
        };
        Length::Millis(millis as f64)
    }

    fn parse(options: &mut Object) -> Result<Self> {
        let calendar = options.optional::<String>("calendar_interval")?;
        let fixed = options.optional::<String>("fixed_interval")?;
        let legacy = options.optional::<String>("interval")?;
        let refusal = |problem: &str| Error::illegal_argument(format!("[{}] {problem}", options.name()));
        let interval = match (calendar, fixed, legacy) {
            (Some(name), None, None) => Self::Calendar(CalendarUnit::from_name(&name).ok_or_else(|| {
                refusal(&format!(
                    "cannot use [{name}] as a calendar interval; use one of [second, minute, hour, day, week, month, \
                     quarter, year], or [fixed_interval] for a multiple"
                ))
            })?),
            (None, Some(duration), None) => Self::Fixed(parse_duration(&duration)?),
            (None, None, Some(either)) => match CalendarUnit::from_name(&either) {
                Some(unit) => Self::Calendar(unit),
                None => Self::Fixed(millis_or_duration(&either)?),
            },
            _ => return Err(refusal("requires exactly one of [calendar_interval], [fixed_interval] and [interval]")),
        };
        match interval {
            Self::Fixed(..=0) => Err(refusal("needs an interval of at least one millisecond")),
            interval => Ok(interval),
        }
    }

    /// The wall-clock interval that holds the wall-clock time `local`, cut to the range of `i64`.
    fn around(self, local: i64) -> Range<i64> {
        let aligned = |length: i64, elapsed: i64| local.saturating_sub(elapsed)..local.saturating_add(length - elapsed);
        let every = |length: i64| aligned(length, local.rem_euclid(length));
        let months = |count: i64| {
            let date = Date::from_epoch_days(local.div_euclid(DAY));
            let first = Date { month: date.month - (date.month - 1) % count, day: 1, ..date };
            first.epoch_days().saturating_mul(DAY)..first.plus_months(count).epoch_days().saturating_mul(DAY)
        };
        match self {
            Self::Fixed(length) => every(length.max(1)),
            Self::Calendar(CalendarUnit::Second) => every(SECOND),
            Self::Calendar(CalendarUnit::Minute) => every(MINUTE),
            Self::Calendar(CalendarUnit::Hour) => every(HOUR),
            Self::Calendar(CalendarUnit::Day) => every(DAY),
            // The epoch fell on a Thursday.
            Self::Calendar(CalendarUnit::Week) => aligned(WEEK, (local.rem_euclid(WEEK) + 3 * DAY) % WEEK),
            Self::Calendar(CalendarUnit::Month) => months(1),
            Self::Calendar(CalendarUnit::Quarter) => months(3),
            Self::Calendar(CalendarUnit::Year) => months(12),
        }
    }
}

fn millis_or_duration(text: &str) -> Result<i64> {
    text.parse().or_else(|_| parse_duration(text))
}
