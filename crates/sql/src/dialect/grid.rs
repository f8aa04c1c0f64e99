//! Evenly spaced times: the starts of periods, and the times that an interpolation gives values.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde_json::{Value, json};
use shardfold_model::date::{CalendarUnit, Interval, Zone};

use crate::clock::out_of_range;
use crate::error::{Fallible, wrap};
use crate::pushdown::fixed_interval;

const DAY: i64 = 86_400_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spacing {
    pub count: u32,
    pub unit: Interval,
    pub zone: Arc<str>,
}

/// Its point 0 is the anchor. Days and longer steps follow the wall clock.
#[derive(Debug, Clone)]
pub struct Grid {
    step: Step,
    anchor: i64,
    wall_anchor: DateTime,
    zone: TimeZone,
}

#[derive(Debug, Clone, Copy, PartialEq, Hash)]
enum Step {
    Millis(i64),
    Days(i64),
    Months(i64),
}

/// From `millisecond` to `year`, in any letter case, singular or plural.
pub fn unit_named(name: &str) -> Option<Interval> {
    match name.strip_suffix(['s', 'S']).unwrap_or(name).to_ascii_lowercase().as_str() {
        "millisecond" => Some(Interval::Fixed(1)),
        word => CalendarUnit::from_name(word).filter(|_| word.starts_with(char::is_alphabetic)).map(Interval::Calendar),
    }
}

impl Spacing {
    pub fn through(&self, anchor: i64) -> Fallible<Grid> {
        let zone = self.time_zone()?;
        Ok(Grid { step: self.step(), anchor, wall_anchor: wall_time(anchor, &zone)?, zone })
    }

    /// Steps from the round time before `start` that suits the unit, or from 1970.
    pub fn on_calendar(&self, start: Option<i64>) -> Fallible<Grid> {
        let zone = self.time_zone()?;
        let start = start.filter(|_| self.unit != Interval::Calendar(CalendarUnit::Year));
        let start = start.map(|start| wall_time(start, &zone)).transpose()?;
        let start = start.unwrap_or(Date::constant(1970, 1, 1).into());
        let date = start.date();
        let wall_anchor = match (self.unit, self.step()) {
            (Interval::Calendar(CalendarUnit::Hour), _) => date.into(),
            (Interval::Calendar(CalendarUnit::Week), _) => {
                date.nth_weekday_of_month(1, Weekday::Monday).map_err(unfit)?.into()
            }
            (_, Step::Millis(_)) => date.at(start.hour(), 0, 0, 0),
            (_, Step::Days(_)) => date.first_of_month().into(),
            (_, Step::Months(_)) => date.first_of_year().into(),
        };
        Ok(Grid { step: self.step(), anchor: instant(wall_anchor, &zone)?, wall_anchor, zone })
    }

    fn step(&self) -> Step {
        let count = i64::from(self.count);
        match self.unit {
            Interval::Fixed(millis) => Step::Millis(count * millis),
            Interval::Calendar(CalendarUnit::Second) => Step::Millis(count * 1000),
            Interval::Calendar(CalendarUnit::Minute) => Step::Millis(count * 60_000),
            Interval::Calendar(CalendarUnit::Hour) => Step::Millis(count * 3_600_000),
            Interval::Calendar(CalendarUnit::Day) => Step::Days(count),
            Interval::Calendar(CalendarUnit::Week) => Step::Days(count * 7),
            Interval::Calendar(CalendarUnit::Month) => Step::Months(count),
            Interval::Calendar(CalendarUnit::Quarter) => Step::Months(count * 3),
            Interval::Calendar(CalendarUnit::Year) => Step::Months(count * 12),
        }
    }

    fn time_zone(&self) -> Fallible<TimeZone> {
        Ok(Zone::parse(&self.zone).map_err(wrap)?.time_zone().clone())
    }
}

impl Hash for Spacing {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.step(), &self.zone).hash(state);
    }
}

impl fmt::Display for Spacing {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.step() {
            Step::Millis(length) => write!(formatter, "{length} ms"),
            Step::Days(days) => write!(formatter, "{days} days"),
            Step::Months(months) => write!(formatter, "{months} months"),
        }
    }
}

impl Grid {
    pub fn point(&self, index: i64) -> Fallible<i64> {
        let span = match self.step {
            Step::Millis(length) => return Ok(self.anchor.saturating_add(index.saturating_mul(length))),
            Step::Days(days) => Span::new().try_days(index.saturating_mul(days)),
            Step::Months(months) => Span::new().try_months(index.saturating_mul(months)),
        };
        instant(span.and_then(|span| self.wall_anchor.checked_add(span)).map_err(unfit)?, &self.zone)
    }

    /// That of the last point at or before `millis`.
    pub fn index_of(&self, millis: i64) -> Fallible<i64> {
        const AVERAGE_MONTH: i64 = 2_629_746_000;
        let elapsed = millis.saturating_sub(self.anchor);
        let mut index = match self.step {
            Step::Millis(length) => return Ok(elapsed.div_euclid(length)),
            Step::Days(days) => elapsed.div_euclid(days.saturating_mul(DAY)),
            Step::Months(months) => elapsed.div_euclid(months.saturating_mul(AVERAGE_MONTH)),
        };
        while self.point(index)? > millis {
            index -= 1;
        }
        while self.point(index + 1)? <= millis {
            index += 1;
        }
        Ok(index)
    }

    /// The options of a `date_histogram` with these edges, if there is one. `zone` is the name of its zone.
    pub fn histogram(&self, zone: &str) -> Option<Value> {
        let start = self.wall_anchor;
        let unit = match self.step {
            Step::Millis(length) => return Some(fixed_interval(length, self.anchor)),
            Step::Days(days) if self.zone.to_fixed_offset().is_ok() => {
                return Some(fixed_interval(days.checked_mul(DAY)?, self.anchor));
            }
            _ if start.time() != Time::midnight() => return None,
            Step::Days(1) => "day",
            Step::Days(7) if start.weekday() == Weekday::Monday => "week",
            Step::Months(1) if start.day() == 1 => "month",
            Step::Months(3) if start.day() == 1 && start.month() % 3 == 1 => "quarter",
            Step::Months(12) if start.day_of_year() == 1 => "year",
            _ => return None,
        };
        Some(json!({"calendar_interval": unit, "time_zone": zone}))
    }
}

fn wall_time(millis: i64, zone: &TimeZone) -> Fallible<DateTime> {
    Ok(zone.to_datetime(Timestamp::from_millisecond(millis).map_err(unfit)?))
}

fn instant(wall_time: DateTime, zone: &TimeZone) -> Fallible<i64> {
    Ok(zone.to_timestamp(wall_time).map_err(unfit)?.as_millisecond())
}

fn unfit(error: jiff::Error) -> datafusion::error::DataFusionError {
    wrap(out_of_range(error))
}
