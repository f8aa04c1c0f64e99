//! The options of `PERIOD(…)` and `WITH INTERPOLATE(…)`.

use itertools::Itertools;
use shardfold_model::date::Zone;

use super::grid::{Grid, Spacing, unit_named};
use super::range::TimeRange;
use crate::clock::{Clock, name_of};
use crate::error::{Fallible, refusal, wrap};

/// After the length, they may come in any order.
#[derive(Debug, Clone)]
pub struct Options {
    pub spacing: Spacing,
    pub alignment: Alignment,
    /// For the times between two values.
    pub method: Option<Method>,
    /// For the times before the first value and after the last.
    pub edges: Option<Edges>,
    /// Whether values outside the range count.
    pub is_outer: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Alignment {
    Calendar,
    StartTime,
    EndTime,
    FirstValueTime,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Method {
    Previous,
    Next,
    Linear,
    /// As the metric's description says.
    Auto,
    Value(f64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Edges {
    Nearest,
    Value(f64),
}

/// What a grid goes through.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Anchor {
    Calendar { start: Option<i64> },
    At(i64),
    FirstValue,
}

impl Options {
    pub fn of_period(text: &str, clock: &Clock) -> Fallible<Self> {
        let mut options =
            Self::parse(text, clock, "PERIOD", "PREVIOUS, NEXT, LINEAR, VALUE n, EXTEND", |options, word| {
                match word {
                    "NONE" => options.method = None,
                    "PREVIOUS" => options.method = Some(Method::Previous),
                    "NEXT" => options.method = Some(Method::Next),
                    "LINEAR" => options.method = Some(Method::Linear),
                    "EXTEND" => options.edges = Some(Edges::Nearest),
                    _ => options.method = Some(Method::Value(word.strip_prefix("VALUE")?.parse().ok()?)),
                }
                Some(())
            })?;
        if let (Some(edges), Some(Method::Value(value))) = (&mut options.edges, options.method) {
            *edges = Edges::Value(value);
        }
        Ok(options)
    }

    pub fn of_interpolation(text: &str, clock: &Clock) -> Fallible<Self> {
        let known = "LINEAR, PREVIOUS, AUTO, INNER, OUTER, EXTEND, VALUE n";
        let options = Self::parse(text, clock, "INTERPOLATE", known, |options, word| {
            match word {
                "LINEAR" => options.method = Some(Method::Linear),
                "PREVIOUS" => options.method = Some(Method::Previous),
                "AUTO" => options.method = Some(Method::Auto),
                "INNER" | "OUTER" => options.is_outer = word == "OUTER",
                "NONE" | "FALSE" => options.edges = None,
                "EXTEND" | "TRUE" => options.edges = Some(Edges::Nearest),
                _ => options.edges = Some(Edges::Value(word.strip_prefix("VALUE").unwrap_or(word).parse().ok()?)),
            }
            Some(())
        })?;
        Ok(Self { method: options.method.or(Some(Method::Linear)), ..options })
    }

    pub fn anchor(&self, range: TimeRange) -> Fallible<Anchor> {
        let lacks = |option: &str, sign: &str| {
            refusal(format!("{option} needs a condition such as datetime {sign} '2024-01-31'"))
        };
        match self.alignment {
            Alignment::Calendar => Ok(Anchor::Calendar { start: range.start }),
            Alignment::StartTime => range.start.map(Anchor::At).ok_or_else(|| lacks("START_TIME", ">=")),
            Alignment::EndTime => range.end.map(Anchor::At).ok_or_else(|| lacks("END_TIME", "<")),
            Alignment::FirstValueTime => Ok(Anchor::FirstValue),
        }
    }

    /// `apply` takes each option that is not common to both, in upper case and without spaces, unless it is not `known`.
    fn parse(
        text: &str,
        clock: &Clock,
        clause: &str,
        known: &str,
        apply: impl Fn(&mut Self, &str) -> Option<()>,
    ) -> Fallible<Self> {
        let mut parts = text.split(',').map(str::trim);
        let length = parts.next().unwrap_or_default().split_whitespace().collect_tuple();
        let length =
            length.and_then(|(count, unit)| Some((count.parse().ok().filter(|count| *count > 0)?, unit_named(unit)?)));
        let (count, unit) = length.ok_or_else(|| {
            refusal(format!("{clause} must start with a length such as 5 MINUTE, in a unit from MILLISECOND to YEAR"))
        })?;
        let spacing = Spacing { count, unit, zone: clock.zone_name.clone() };
        let mut options = Self { spacing, alignment: Alignment::Calendar, method: None, edges: None, is_outer: false };
        for part in parts {
            match part.to_ascii_uppercase().replace(' ', "").as_str() {
                "CALENDAR" => options.alignment = Alignment::Calendar,
                "START_TIME" => options.alignment = Alignment::StartTime,
                "END_TIME" => options.alignment = Alignment::EndTime,
                "FIRST_VALUE_TIME" => options.alignment = Alignment::FirstValueTime,
                _ if part.starts_with(['\'', '"']) => {
                    options.spacing.zone = name_of(&Zone::parse(part.trim_matches(['\'', '"'])).map_err(wrap)?);
                }
                word => apply(&mut options, word).ok_or_else(|| {
                    refusal(format!(
                        "{clause} does not take [{part}]; its options are [{known}, CALENDAR, START_TIME, END_TIME, \
                         FIRST_VALUE_TIME] and a time zone in quotes"
                    ))
                })?,
            }
        }
        Ok(options)
    }
}

impl Anchor {
    /// `first` is the time of the first value.
    pub fn grid(self, spacing: &Spacing, first: i64) -> Fallible<Grid> {
        match self {
            Self::Calendar { start } => spacing.on_calendar(start),
            Self::At(millis) => spacing.through(millis),
            Self::FirstValue => spacing.through(first),
        }
    }
}
