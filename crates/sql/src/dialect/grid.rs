//! Evenly spaced times: the starts of periods, and the times that an interpolation gives values.

use std::sync::Arc;

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde_json::{Value, json};
use shardfold_model::date::Zone;

use crate::clock::out_of_range;
use crate::error::{Fallible, wrap};
use crate::pushdown::fixed_interval;

const DAY: i64 = 86_400_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Unit {
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Spacing {
    pub count: u32,
    pub unit: Unit,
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

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    Millis(i64),
    Days(i64),
    Months(i64),
}

impl Unit {
    const NAMES: [(&str, Self); 9] = [
        ("millisecond", Self::Millisecond),
        ("second", Self::Second),
        ("minute", Self::Minute),
        ("hour", Self::Hour),
        ("day", Self::Day),
        ("week", Self::Week),
        ("month", Self::Month),
        ("quarter", Self::Quarter),
        ("year", Self::Year),
    ];

    /// In any letter case, singular or plural.
    pub fn named(name: &str) -> Option<Self> {
        let singular = name.strip_suffix(['s', 'S']).unwrap_or(name);
        Self::NAMES.into_iter().find(|(own, _)| own.eq_ignore_ascii_case(singular)).map(|(_, unit)| unit)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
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
        let start = start.filter(|_| self.unit != Unit::Year).map(|start| wall_time(start, &zone)).transpose()?;
        let start = start.unwrap_or(Date::constant(1970, 1, 1).into());
        let date = start.date();
        let wall_anchor = match self.unit {
            Unit::Millisecond | Unit::Second | Unit::Minute => date.at(start.hour(), 0, 0, 0),
            Unit::Hour => date.into(),
            Unit::Day => date.first_of_month().into(),
            Unit::Week => date.nth_weekday_of_month(1, Weekday::Monday).map_err(unfit)?.into(),
            Unit::Month | Unit::Quarter | Unit::Year => date.first_of_year().into(),
        };
        Ok(Grid { step: self.step(), anchor: instant(wall_anchor, &zone)?, wall_anchor, zone })
    }

    fn step(&self) -> Step {
        let count = i64::from(self.count);
        match self.unit {
            Unit::Millisecond => Step::Millis(count),
            Unit::Second => Step::Millis(count * 1000),
            Unit::Minute => Step::Millis(count * 60_000),
            Unit::Hour => Step::Millis(count * 3_600_000),
            Unit::Day => Step::Days(count),
            Unit::Week => Step::Days(count * 7),
            Unit::Month => Step::Months(count),
            Unit::Quarter => Step::Months(count * 3),
            Unit::Year => Step::Months(count * 12),
        }
    }

    fn time_zone(&self) -> Fallible<TimeZone> {
        Ok(Zone::parse(&self.zone).map_err(wrap)?.time_zone().clone())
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
