//! Chooses the interval for a span of time.

use std::iter::successors;

use shardfold_model::date::{CalendarUnit, Interval, Rounding, Zone};
use shardfold_model::{Error, ErrorKind, Result};

use crate::state::Span;

const DAY: u64 = 86_400_000;
/// When not even centuries fit, each year gets a bucket, up to this many.
const MAX_YEARS: usize = 20_000;

/// From the finest to the coarsest.
pub const UNITS: [Unit; 6] = [
    Unit { name: "second", symbol: 's', calendar: CalendarUnit::Second, millis: 1_000, multiples: &[1, 5, 10, 30] },
    Unit { name: "minute", symbol: 'm', calendar: CalendarUnit::Minute, millis: 60_000, multiples: &[1, 5, 10, 30] },
    Unit { name: "hour", symbol: 'h', calendar: CalendarUnit::Hour, millis: DAY / 24, multiples: &[1, 3, 12] },
    Unit { name: "day", symbol: 'd', calendar: CalendarUnit::Day, millis: DAY, multiples: &[1, 7] },
    Unit { name: "month", symbol: 'M', calendar: CalendarUnit::Month, millis: 30 * DAY, multiples: &[1, 3] },
    YEAR,
];
const YEAR: Unit = Unit {
    name: "year",
    symbol: 'y',
    calendar: CalendarUnit::Year,
    millis: 365 * DAY,
    multiples: &[1, 5, 10, 20, 50, 100],
};

pub struct Unit {
    pub name: &'static str,
    symbol: char,
    calendar: CalendarUnit,
    /// Roughly.
    millis: u64,
    multiples: &'static [usize],
}

#[derive(Debug, Clone)]
pub struct Planner {
    pub buckets: usize,
    /// A place in [`UNITS`].
    pub finest_unit: usize,
    pub zone: Zone,
}

pub struct Layout {
    /// Such as `12h`.
    pub interval: String,
    /// Where each bucket starts. Multiples of a unit count from the unit that holds the first time.
    pub starts: Vec<i64>,
}

impl Planner {
    pub fn lay_out(&self, span: Span) -> Result<Layout> {
        for unit in &UNITS[self.finest_unit..] {
            let most = self.buckets * unit.multiples[unit.multiples.len() - 1];
            let Some(starts) = self.starts(unit, span, most) else { continue };
            if let Some(&multiple) = unit.multiples.iter().find(|&&multiple| starts.len() <= self.buckets * multiple) {
                return Ok(unit.layout(starts, multiple));
            }
        }
        self.starts(&YEAR, span, MAX_YEARS).map(|starts| YEAR.layout(starts, 1)).ok_or_else(|| {
            let reason = format!("the times span over {MAX_YEARS} years; narrow the query or raise [buckets]");
            Error::new(ErrorKind::TooManyBuckets, reason)
        })
    }

    pub fn empty_layout(&self) -> Layout {
        UNITS[self.finest_unit].layout(Vec::new(), 1)
    }

    /// The start of each unit of the span, or `None` if it takes more than `most`, by count or by rough length.
    fn starts(&self, unit: &Unit, span: Span, most: usize) -> Option<Vec<i64>> {
        let rounding = Rounding { interval: Interval::Calendar(unit.calendar), zone: self.zone.clone(), offset: 0 };
        let (first, last) = (rounding.round(span.first), rounding.round(span.last));
        if last.abs_diff(first) > most as u64 * unit.millis {
            return None;
        }
        let starts = successors(Some(first), |&start| (start < last).then(|| rounding.next_key(start)));
        Some(starts.take(most + 1).collect::<Vec<_>>()).filter(|starts| starts.len() <= most)
    }
}

impl Unit {
    fn layout(&self, starts: Vec<i64>, multiple: usize) -> Layout {
        let starts = starts.iter().copied().step_by(multiple).collect();
        Layout { interval: format!("{multiple}{}", self.symbol), starts }
    }
}
