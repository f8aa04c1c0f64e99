use super::{DAY, HOUR, MINUTE, SECOND};
use crate::{Error, Result};

/// Milliseconds in a duration such as `90m`, `+6h` or `-1d`.
pub fn parse_duration(text: &str) -> Result<i64> {
    millis_in(text.trim()).ok_or_else(|| {
        Error::illegal_argument(format!(
            "failed to parse [{text}] as a time value: write a whole number and one of the units \
             [d, h, m, s, ms, micros, nanos], such as [90m]"
        ))
    })
}

fn millis_in(text: &str) -> Option<i64> {
    let (number, unit) = text.split_at(text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len());
    let number: i64 = number.trim_end().parse().ok()?;
    match unit {
        "" if number == 0 => Some(0),
        "nanos" => Some(number / 1_000_000),
        "micros" => Some(number / 1_000),
        "ms" | "MS" => Some(number),
        "s" | "S" => number.checked_mul(SECOND),
        // A capital M would be a month, which has no fixed length.
        "m" => number.checked_mul(MINUTE),
        "h" | "H" => number.checked_mul(HOUR),
        "d" | "D" => number.checked_mul(DAY),
        _ => None,
    }
}
