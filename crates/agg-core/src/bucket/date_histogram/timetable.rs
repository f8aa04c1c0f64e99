//! The buckets of a span of time, worked out once so that no document needs calendar arithmetic.

use std::ops::{Range, RangeInclusive};

use shardfold_model::Result;
use shardfold_model::date::Rounding;

use crate::engine::{NO_BUCKET, Scope};
use crate::limits::Reservation;
use crate::source::Reader;

const MAX_STEPS: u64 = 1 << 20;
const BYTES_PER_STEP: usize = 40;

/// Time is cut into steps within which the key stays the same. A bucket may have several, if the zone's offset
/// changes inside it.
pub struct Timetable {
    first: i64,
    /// The last instant of each step.
    lasts: Vec<i64>,
    codes: Vec<u32>,
    /// Ascending; a code is a place here.
    pub keys: Vec<i64>,
    /// The step in which each stretch of `1 << shift` milliseconds starts.
    guide: Vec<u32>,
    shift: u32,
}

impl Timetable {
    /// The table for all of a reader's times, or `None` if rounding each of them costs less.
    pub fn for_reader(
        reader: &Reader,
        rounding: &Rounding,
        allowed: &Range<i64>,
        scope: &Scope,
        memory: &mut Reservation,
    ) -> Result<Option<Self>> {
        let max_steps = (64 + scope.docs / 2).min(MAX_STEPS) as usize;
        let table = reader.int_bounds().and_then(|times| Self::new(rounding, times, allowed, max_steps));
        memory.add(table.as_ref().map_or(0, |table| table.keys.len() * BYTES_PER_STEP))?;
        Ok(table)
    }

    /// `None` if it would take over `max_steps`.
    pub fn new(
        rounding: &Rounding,
        times: RangeInclusive<i64>,
        allowed: &Range<i64>,
        max_steps: usize,
    ) -> Option<Self> {
        let (first, last) = times.into_inner();
        let first_key = rounding.round(first);
        if last.abs_diff(first) / rounding.next_key(first_key).abs_diff(first_key).max(1) > max_steps as u64 {
            return None;
        }
        let (mut lasts, mut step_keys, mut start) = (Vec::new(), Vec::new(), first);
        loop {
            let end = rounding.stable_until(start);
            step_keys.push(rounding.round(start));
            if end > last || end <= start {
                lasts.push(i64::MAX);
                break;
            }
            if lasts.len() > 2 * max_steps {
                return None;
            }
            lasts.push(end - 1);
            start = end;
        }

        let mut keys: Vec<i64> = step_keys.iter().copied().filter(|key| allowed.contains(key)).collect();
        keys.sort();
        keys.dedup();
        let codes = step_keys.iter().map(|key| keys.binary_search(key).map_or(NO_BUCKET, |code| code as u32)).collect();
        Some(Self::of_steps(first..=last, lasts, codes, keys))
    }

    /// The table of buckets that follow each other from these ascending `starts`.
    pub fn of_starts(times: RangeInclusive<i64>, starts: Vec<i64>, memory: &mut Reservation) -> Result<Self> {
        memory.add(size_of::<Self>() + starts.len() * BYTES_PER_STEP)?;
        let lasts = starts.iter().skip(1).map(|start| start - 1).chain([i64::MAX]).collect();
        Ok(Self::of_steps(times, lasts, (0..starts.len() as u32).collect(), starts))
    }

    fn of_steps(times: RangeInclusive<i64>, lasts: Vec<i64>, codes: Vec<u32>, keys: Vec<i64>) -> Self {
        let (first, last) = times.into_inner();
        let shift = (last.abs_diff(first) / (2 * lasts.len() as u64)).checked_ilog2().unwrap_or(0);
        let mut step = 0;
        let guide = (0..=last.abs_diff(first) >> shift).map(|stretch| {
            while lasts[step] < first.wrapping_add_unsigned(stretch << shift) {
                step += 1;
            }
            step as u32
        });
        Self { first, guide: guide.collect(), lasts, codes, keys, shift }
    }

    /// `time` must lie in the span that the table was made for.
    #[inline(always)]
    pub fn step(&self, time: i64) -> usize {
        let mut step = self.guide[(time.wrapping_sub(self.first).cast_unsigned() >> self.shift) as usize] as usize;
        step += usize::from(time > self.lasts[step]);
        while time > self.lasts[step] {
            step += 1;
        }
        step
    }

    #[inline(always)]
    pub fn code(&self, step: usize) -> u32 {
        self.codes[step]
    }

    pub fn last_of(&self, step: usize) -> i64 {
        self.lasts[step]
    }
}
