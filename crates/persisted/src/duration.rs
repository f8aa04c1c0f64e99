//! Fixed lengths of time, up to years.

use shardfold_model::{Error, Result};

pub const SECOND: i64 = 1_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
pub const YEAR: i64 = 365 * DAY;
const LONGEST: i64 = 10_000 * YEAR;

/// The first spelling is the one that is printed.
const UNITS: &[(i64, &[&str])] = &[
    (YEAR, &["y", "year", "years"]),
    (30 * DAY, &["month", "months", "mon"]),
    (7 * DAY, &["w", "week", "weeks"]),
    (DAY, &["d", "day", "days"]),
    (HOUR, &["h", "hour", "hours"]),
    (MINUTE, &["m", "min", "minute", "minutes"]),
    (SECOND, &["s", "sec", "second", "seconds"]),
    (1, &["ms"]),
];

/// The milliseconds of `text`, the value of `option`.
pub fn parse(option: &str, text: &str) -> Result<i64> {
    millis_in(text).ok_or_else(|| {
        Error::illegal_argument(format!(
            "[{option}] is [{text}], which is not a duration; write a whole number and one of \
             [ms, s, m, h, d, w, month, y], such as [90m], up to 10000y"
        ))
    })
}

pub fn millis_in(text: &str) -> Option<i64> {
    let (number, unit) = text.split_at(text.find(|symbol: char| !symbol.is_ascii_digit())?);
    let (millis, _) = UNITS.iter().find(|(_, names)| names.contains(&unit.trim()))?;
    number.parse::<i64>().ok()?.checked_mul(*millis).filter(|&millis| millis <= LONGEST)
}

pub fn print(millis: i64) -> String {
    let whole = UNITS.iter().find(|(unit, _)| *unit <= DAY && millis % unit == 0);
    whole.map_or_else(String::new, |(unit, names)| format!("{}{}", millis / unit, names[0]))
}
