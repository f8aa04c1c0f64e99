//! Dates are milliseconds since the epoch. This module parses, prints and rounds them.

use serde_json::Value;

use crate::Result;

pub fn now_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Milliseconds in a duration such as `90m`, `+6h` or `-1d`.
pub fn parse_duration(text: &str) -> Result<i64> {
    todo!("{text}")
}

/// UTC by default.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Zone;

impl Zone {
    pub fn parse(name: &str) -> Result<Self> {
        todo!("{name}")
    }
}

/// One or more formats joined by `||`, by default `strict_date_optional_time||epoch_millis`. Cheap to clone.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DateFormat;

/// What a date in a request is read against.
#[derive(Debug, Clone, Copy)]
pub struct DateMath<'a> {
    pub format: &'a DateFormat,
    pub zone: &'a Zone,
    pub now: i64,
}

impl DateFormat {
    pub fn parse(pattern: &str) -> Result<Self> {
        todo!("{pattern}")
    }

    pub fn read(&self, text: &str, zone: &Zone) -> Result<i64> {
        todo!("{text}{zone:?}")
    }

    /// Prints in the first format.
    pub fn print(&self, millis: i64, zone: &Zone) -> String {
        todo!("{millis}{zone:?}")
    }
}

impl DateMath<'_> {
    /// Evaluates a number, a date, `now-1d/d` or `2024-01-01||+1M`. `round_up` is for `gt` and `lte` bounds.
    pub fn resolve(&self, value: &Value, round_up: bool) -> Result<i64> {
        todo!("{value}{round_up}")
    }
}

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

/// Rounds on the local wall clock. No method panics, whatever the date.
#[derive(Debug, Clone, PartialEq)]
pub struct Rounding {
    pub interval: Interval,
    pub zone: Zone,
    /// The key of `t` is `round(t - offset) + offset`.
    pub offset: i64,
}

impl Rounding {
    /// Consumes `calendar_interval`, `fixed_interval` or `interval`, and `time_zone` and `offset`.
    pub fn parse(options: &mut crate::json::Object) -> Result<Self> {
        todo!("{}", options.name())
    }

    /// The key of the bucket that holds `millis`.
    pub fn round(&self, millis: i64) -> i64 {
        todo!("{millis}")
    }

    /// The smallest key above `key`, or `i64::MAX` if there is none.
    pub fn next_key(&self, key: i64) -> i64 {
        todo!("{key}")
    }

    /// An instant after `millis` up to which (exclusively) `round` stays the same: the next boundary or change
    /// of the zone's offset, or `i64::MAX`.
    pub fn stable_until(&self, millis: i64) -> i64 {
        todo!("{millis}")
    }
}
