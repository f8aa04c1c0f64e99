//! Dates are milliseconds since the epoch. This module parses, prints and rounds them.

mod calendar;
mod duration;
mod format;
mod layout;
mod math;
mod named;
mod print;
mod read;
mod rounding;
#[cfg(test)]
mod tests;
mod zone;

pub use duration::parse_duration;
pub use format::{DateFormat, Names};
pub use math::DateMath;
pub use rounding::{CalendarUnit, Interval, Length, Rounding};
pub use zone::Zone;

const SECOND: i64 = 1_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;

pub fn now_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
