//! Cells are stretches of time that are aligned to the epoch. The finest are a definition's intervals, and each cell of
//! a wider tier is made of whole cells of the tier below.

use std::ops::Range;

use shardfold_agg_core::data::CELL_TIMES;

use crate::duration::{DAY, HOUR, MINUTE, SECOND};

/// A query takes a clause for each range.
const MAX_RANGES: usize = 256;

/// Stretches of time: ascending, and apart.
#[derive(Debug, Clone, Default)]
pub struct Ranges(Vec<Range<i64>>);

/// The widths of the tiers, from the widest to `interval`. They follow the clock where they can, so that they tile
/// the spans that people read.
pub fn tiers(interval: i64) -> Vec<i64> {
    let wider = |&width: &i64| {
        let on_the_clock = [SECOND, MINUTE, HOUR, DAY].into_iter().find(|unit| unit % width == 0 && unit / width >= 4);
        on_the_clock.filter(|unit| unit / width <= 1440).or((width < 6 * HOUR).then_some(32 * width))
    };
    let mut widths: Vec<i64> = std::iter::successors(Some(interval), wider).collect();
    widths.reverse();
    widths
}

pub fn floor(time: i64, width: i64) -> i64 {
    time - time.rem_euclid(width)
}

/// The cells that start in `times`. An end that is open stays so.
pub fn starting_in(times: &Range<i64>, width: i64) -> Range<i64> {
    let ceiling = |time: i64| match time.clamp(CELL_TIMES.start, CELL_TIMES.end) {
        open if open == CELL_TIMES.start || open == CELL_TIMES.end => open,
        time => floor(time + width - 1, width),
    };
    ceiling(times.start)..ceiling(times.end.max(times.start))
}

/// The cells that hold any of `times`.
pub fn around(times: &Range<i64>, width: i64) -> Range<i64> {
    floor(times.start, width)..floor(times.end + width - 1, width)
}

pub fn overlap(left: &Range<i64>, right: &Range<i64>) -> Range<i64> {
    left.start.max(right.start)..left.end.min(right.end)
}

impl Ranges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, time: i64) -> bool {
        self.0.get(self.0.partition_point(|range| range.end <= time)).is_some_and(|range| range.contains(&time))
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<i64>> {
        self.0.iter().cloned()
    }

    /// Few enough ranges for a query. They hold all of these, and may hold gaps between them.
    pub fn cover(&self) -> Vec<Range<i64>> {
        let groups = self.0.chunks(self.0.len().div_ceil(MAX_RANGES).max(1));
        groups.filter_map(|group| Some(group.first()?.start..group.last()?.end)).collect()
    }
}

impl FromIterator<Range<i64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<i64>>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }
}
