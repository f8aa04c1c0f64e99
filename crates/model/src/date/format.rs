//! The `format` of a date field or a request.

use std::fmt;
use std::sync::{Arc, LazyLock};

use super::layout::{self, Dialect, Item};
use super::{SECOND, Zone, named, print, read};
use crate::{Error, Result};

/// Bounds the work of trying every alternative and optional section on every value.
const MAX_PATTERN_BYTES: usize = 1_000;

static DEFAULT: LazyLock<DateFormat> = LazyLock::new(|| {
    DateFormat::parse("strict_date_optional_time||epoch_millis").expect("the default date format is valid")
});

/// One or more formats joined by `||`, by default `strict_date_optional_time||epoch_millis`. Cheap to clone.
#[derive(Clone)]
pub struct DateFormat {
    pattern: Arc<str>,
    /// Never empty.
    alternatives: Arc<[Alternative]>,
}

/// How `MMMM` and `EEEE` print. Java's root locale, which mappings and aggregations use, gives three letters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Names {
    Short,
    Full,
}

enum Alternative {
    /// A count since the epoch, of units that are `10^scale` milliseconds long.
    Epoch {
        scale: i32,
    },
    Calendar {
        read: Vec<Item>,
        print: Vec<Item>,
        is_iso: bool,
    },
}

impl DateFormat {
    pub fn parse(pattern: &str) -> Result<Self> {
        let refusal = |problem: String| Error::illegal_argument(format!("Invalid format: [{pattern}]: {problem}"));
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(Error::illegal_argument(format!("a date format may have at most {MAX_PATTERN_BYTES} bytes")));
        }
        // A leading 8 once told Java's patterns from Joda's.
        let alternatives = pattern.strip_prefix('8').unwrap_or(pattern).split("||").map(Alternative::parse);
        Ok(Self { pattern: pattern.into(), alternatives: alternatives.collect::<Result<_, _>>().map_err(refusal)? })
    }

    /// The text that this format was parsed from.
    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// `zone` applies if the text names none.
    pub fn read(&self, text: &str, zone: &Zone) -> Result<i64> {
        self.read_rounded(text, zone, false)
    }

    /// Prints in the first format.
    pub fn print(&self, millis: i64, zone: &Zone) -> String {
        self.print_with(millis, zone, Names::Short)
    }

    pub fn print_with(&self, millis: i64, zone: &Zone, names: Names) -> String {
        match &self.alternatives[0] {
            Alternative::Epoch { scale } => print_epoch(millis, *scale),
            Alternative::Calendar { print, .. } => print::print(print, millis, zone, names),
        }
    }

    /// With `round_up`, the parts of the time of day that the text leaves out are as late as can be.
    pub(super) fn read_rounded(&self, text: &str, zone: &Zone, round_up: bool) -> Result<i64> {
        let read = |alternative: &Alternative| alternative.read(text, zone, round_up);
        // ISO 8601 allows a long year after a sign, but on its own such a number is meant as a count.
        let is_count = text.len() > "-2024".len() && text.starts_with('-') && text.parse::<i64>().is_ok();
        let counts = self.alternatives.iter().filter(|one| is_count && matches!(one, Alternative::Epoch { .. }));
        counts.chain(&*self.alternatives).find_map(read).ok_or_else(|| {
            let text = &text[..text.floor_char_boundary(100)];
            Error::illegal_argument(format!("failed to parse date field [{text}] with format [{}]", self.pattern))
        })
    }
}

impl Default for DateFormat {
    fn default() -> Self {
        DEFAULT.clone()
    }
}

impl PartialEq for DateFormat {
    fn eq(&self, other: &Self) -> bool {
        self.pattern == other.pattern
    }
}

impl fmt::Debug for DateFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.pattern.fmt(formatter)
    }
}

impl Alternative {
    fn parse(pattern: &str) -> Result<Self, String> {
        Ok(match (pattern, named::find(pattern)) {
            ("", _) => return Err("a format cannot be empty".to_owned()),
            ("epoch_second", _) => Self::Epoch { scale: 3 },
            ("epoch_millis", _) => Self::Epoch { scale: 0 },
            ("epoch_micros", _) => Self::Epoch { scale: -3 },
            (_, Some(named)) => Self::Calendar {
                read: layout::compile(named.read, named.dialect)?,
                print: layout::compile(named.print, Dialect::Strict)?,
                is_iso: named.is_iso,
            },
            (_, None) => {
                let items = layout::compile(pattern, Dialect::Java)?;
                Self::Calendar { read: items.clone(), print: items, is_iso: false }
            }
        })
    }

    fn read(&self, text: &str, zone: &Zone, round_up: bool) -> Option<i64> {
        match self {
            Self::Epoch { scale } => read_epoch(text, *scale, round_up),
            Self::Calendar { read, is_iso, .. } => {
                let timestamp = if *is_iso && !round_up { read::utc_timestamp(text.as_bytes()) } else { None };
                timestamp.or_else(|| read::read(read, text, zone, round_up))
            }
        }
    }
}

fn read_epoch(text: &str, scale: i32, round_up: bool) -> Option<i64> {
    if text.starts_with('+') {
        return None;
    }
    if let (0, Ok(millis)) = (scale, text.parse()) {
        return Some(millis);
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if fraction.len() > 9 || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let billionths = fraction.parse().unwrap_or(0) * 10_i128.pow(9 - fraction.len() as u32);
    let billionths = i128::from(whole.parse::<i64>().ok()?) * 1_000_000_000
        + match (text.starts_with('-'), round_up && fraction.is_empty()) {
            (_, true) => 999_999_999,
            (true, false) => -billionths,
            (false, false) => billionths,
        };
    billionths.div_euclid(10_i128.pow((9 - scale).cast_unsigned())).try_into().ok()
}

fn print_epoch(millis: i64, scale: i32) -> String {
    match scale {
        0 => millis.to_string(),
        ..0 => (i128::from(millis) * 1_000).to_string(),
        _ => {
            let sign = if millis < 0 { "-" } else { "" };
            let text = format!("{sign}{}.{:03}", (millis / SECOND).abs(), (millis % SECOND).abs());
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        }
    }
}
