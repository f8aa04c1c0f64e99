//! Time zones, with offsets in milliseconds.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use super::{HOUR, MINUTE, SECOND};
use crate::json::Object;
use crate::{Error, Result};

/// The rules compiled into the binary, so that every node rounds alike whatever its system has.
static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// UTC by default.
#[derive(Debug, Clone, PartialEq)]
pub struct Zone {
    rules: TimeZone,
    fixed_offset: Option<i64>,
}

/// A stretch of time with one offset.
#[derive(Debug, Clone, Copy)]
pub(super) struct Period {
    /// `None` if it has always been in force.
    pub start: Option<i64>,
    pub offset: i64,
}

impl Default for Zone {
    fn default() -> Self {
        Self::UTC
    }
}

impl Zone {
    pub const UTC: Self = Self { rules: TimeZone::UTC, fixed_offset: Some(0) };

    /// Reads a name such as `Europe/Paris`, or an offset such as `+01:00` or `UTC-5`.
    pub fn parse(name: &str) -> Result<Self> {
        Self::find(name).ok_or_else(|| {
            Error::illegal_argument(format!(
                "unknown time zone [{name}]; use a name such as [Europe/Paris] or an offset such as [+01:00]"
            ))
        })
    }

    /// Consumes `time_zone`, where a bare number is hours.
    pub fn parse_option(options: &mut Object) -> Result<Self> {
        match options.optional::<String>("time_zone")? {
            Some(hours) if hours.starts_with(|c: char| c.is_ascii_digit()) => Self::parse(&format!("+{hours}")),
            Some(name) => Self::parse(&name),
            None => Ok(Self::UTC),
        }
    }

    pub fn time_zone(&self) -> &TimeZone {
        &self.rules
    }

    /// The milliseconds by which the wall clock is ahead of UTC at an instant.
    pub fn offset_at(&self, millis: i64) -> i64 {
        self.fixed_offset.unwrap_or_else(|| in_millis(self.rules.to_offset(second_of(millis))))
    }

    pub(super) fn find(name: &str) -> Option<Self> {
        if matches!(name, "Z" | "UTC" | "UT") {
            return Some(Self::UTC);
        }
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        if let Some((fixed_offset, [])) = leading_offset(offset.as_bytes()) {
            let offset = Offset::from_seconds((fixed_offset / SECOND).try_into().ok()?).ok()?;
            return Some(Self { rules: TimeZone::fixed(offset), fixed_offset: Some(fixed_offset) });
        }
        let rules = ZONES.get(name).ok().filter(|rules| !rules.is_unknown())?;
        Some(Self { rules, fixed_offset: None })
    }

    /// The instant of a wall-clock time: the earlier of two, and past the gap if the clock skips it.
    pub(super) fn instant_of(&self, local: i64) -> Option<i64> {
        local.checked_sub(self.fixed_offset.unwrap_or_else(|| {
            match self.rules.to_ambiguous_timestamp(Offset::UTC.to_datetime(second_of(local))).offset() {
                AmbiguousOffset::Unambiguous { offset } => in_millis(offset),
                AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => in_millis(before),
            }
        }))
    }

    pub(super) fn period_at(&self, millis: i64) -> Period {
        if let Some(offset) = self.fixed_offset {
            return Period { start: None, offset };
        }
        let last_change = self.rules.preceding(second_of(millis.saturating_add(SECOND))).next();
        Period { start: last_change.map(|change| change.timestamp().as_millisecond()), offset: self.offset_at(millis) }
    }

    pub(super) fn next_change_after(&self, millis: i64) -> Option<i64> {
        if self.fixed_offset.is_some() {
            return None;
        }
        Some(self.rules.following(second_of(millis)).next()?.timestamp().as_millisecond())
    }
}

/// Splits `+1`, `+01`, `+0130`, `+01:30` or `+01:30:15` from the start of `text`.
pub(super) fn leading_offset(text: &[u8]) -> Option<(i64, &[u8])> {
    let (sign, mut rest) = match text {
        [b'+', rest @ ..] => (1, rest),
        [b'-', rest @ ..] => (-1, rest),
        _ => return None,
    };
    let mut offset;
    (offset, rest) = match (two_digits(rest), rest) {
        (Some((hours, rest)), _) => (hours * HOUR, rest),
        (None, [hour @ b'0'..=b'9', rest @ ..]) => (i64::from(hour - b'0') * HOUR, rest),
        _ => return None,
    };
    let separator: &[u8] = if rest.starts_with(b":") { b":" } else { b"" };
    for unit in [MINUTE, SECOND] {
        let Some((count @ 0..60, after)) = rest.strip_prefix(separator).and_then(two_digits) else { break };
        (offset, rest) = (offset + count * unit, after);
    }
    (offset <= 18 * HOUR).then_some((sign * offset, rest))
}

pub(super) fn two_digits(text: &[u8]) -> Option<(i64, &[u8])> {
    match text {
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9', rest @ ..] => {
            Some((i64::from((tens - b'0') * 10 + (ones - b'0')), rest))
        }
        _ => None,
    }
}

/// Outside jiff's range, its nearest end stands in.
fn second_of(millis: i64) -> Timestamp {
    Timestamp::from_second(millis.div_euclid(SECOND)).unwrap_or(if millis < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}

fn in_millis(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * SECOND
}
