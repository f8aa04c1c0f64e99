//! A histogram whose bins are the top bits of a double. It drops low bits only while over 2,048 bins are occupied,
//! so it is exact for that many distinct values, and it depends only on the values, never on their order.

use std::hint::select_unpredictable;

use foldhash::fast::RandomState;
use hashbrown::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, de};
use shardfold_model::Result;
use shardfold_model::value::{MAX_DROPPED_BITS, Sketch};

use crate::key::{float_to_ordered, ordered_to_float};
use crate::limits::Reservation;

const MAX_BINS: usize = 2048;
const WINDOW_BINS: usize = 2 * MAX_BINS;
/// Enough values to show how coarse the bins must be and where most of them lie.
const FIRST_VALUES: usize = 2 * MAX_BINS;
const BYTES_PER_SPILLED_BIN: usize = 40;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct QuantileSketch {
    /// How many low bits are dropped.
    #[serde(deserialize_with = "possible_shift")]
    shift: u32,
    /// The occupied bins, ascending, with their counts.
    bins: Vec<(i64, u64)>,
    min: f64,
    max: f64,
}

/// One bucket's sketch while it is collected: a list of its first values, and after that a vector for the busiest
/// stretch of bins and a table for the others.
#[derive(Debug, Clone)]
pub struct QuantileBuilder {
    shift: u32,
    window_start: i64,
    window: Vec<u32>,
    min: f64,
    max: f64,
    first_values: Vec<i64>,
    spilled: HashMap<i64, u64, RandomState>,
    /// Values that missed the window, and how many of them the next rebuild waits for: none before the first.
    misses: usize,
    patience: usize,
    nans: u32,
}

/// Collects values that each come with a count. Its bins are out of order until they fill their vector.
#[derive(Debug, Clone)]
pub struct WeightedBuilder(QuantileSketch);

impl QuantileSketch {
    pub fn merge(&mut self, mut other: Self) {
        let shift = self.shift.max(other.shift);
        self.coarsen_to(shift);
        other.coarsen_to(shift);
        self.bins = std::mem::take(&mut self.bins).into_iter().merge_by(other.bins, |a, b| a.0 <= b.0).collect();
        add_up(&mut self.bins);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.fit();
        self.bins.shrink_to_fit();
    }

    pub fn count(&self) -> u64 {
        total(&self.bins)
    }

    /// As a document holds it, from where a [`WeightedBuilder`] gets the same sketch back.
    pub fn to_stored(&self) -> Sketch {
        let (mut values, counts): (Vec<_>, _) = self.values(false).unzip();
        if let [first, .., last] = &mut values[..] {
            (*first, *last) = (self.min, self.max);
        }
        Sketch { values, counts, dropped_bits: self.shift }
    }

    /// Each occupied bin's best guess at its values, with their number, ascending. With `is_whole`, guesses are
    /// whole numbers.
    pub fn values(&self, is_whole: bool) -> impl Iterator<Item = (f64, u64)> {
        self.bins.iter().map(move |&(bin, count)| {
            let (low, high) = self.edges(bin, is_whole);
            let middle = if low == 0.0 || high == 0.0 { 0.0 } else { low.max(self.min).midpoint(high.min(self.max)) };
            (if is_whole { middle.round() } else { middle }, count)
        })
    }

    /// The value at `rank`, counted from zero. The first and the last are always exact.
    pub fn value_at(&self, rank: u64, is_whole: bool) -> f64 {
        self.walk(is_whole)(rank)
    }

    /// Gives [`Self::value_at`] for ranks that do not descend, in one pass over the bins.
    pub fn walk(&self, is_whole: bool) -> impl FnMut(u64) -> f64 {
        let (mut values, count) = (self.values(is_whole), self.count());
        let (mut value, mut seen) = (self.min, 0_u64);
        move |rank| {
            while seen <= rank
                && let Some((next, count)) = values.next()
            {
                (value, seen) = (next, seen.saturating_add(count));
            }
            match rank {
                0 => self.min,
                _ if rank < count.saturating_sub(1) => value,
                _ => self.max,
            }
        }
    }

    /// How many values are below `value`, and how many equal it. A bin's values are taken as spread evenly.
    pub fn count_around(&self, value: f64, is_whole: bool) -> (f64, f64) {
        let bin = float_to_ordered(value + 0.0) >> self.shift;
        let (before, rest) = self.bins.split_at(self.bins.partition_point(|&(other, _)| other < bin));
        let before = total(before) as f64;
        let Some(&(_, count)) = rest.first().filter(|(other, _)| *other == bin) else { return (before, 0.0) };
        let ((low, high), count) = (self.edges(bin, is_whole), count as f64);
        let (low, high) = (low.max(self.min), high.min(self.max));
        let (below, equal) = match value {
            _ if value < low => (0.0, 0.0),
            _ if value > high => (1.0, 0.0),
            _ if low == high => (0.0, 1.0),
            _ if is_whole => {
                let numbers = high - low + 1.0;
                ((value.ceil() - low) / numbers, f64::from(value.fract() == 0.0) / numbers)
            }
            _ => ((value - low) / (high - low), 0.0),
        };
        (before + below * count, equal * count)
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.bins[..])
    }

    /// The least and the greatest value that `bin` can hold.
    fn edges(&self, bin: i64, is_whole: bool) -> (f64, f64) {
        let [low, high] = [0, (1 << self.shift) - 1].map(|low_bits| ordered_to_float(bin << self.shift | low_bits));
        if is_whole { (low.ceil(), high.floor()) } else { (low, high) }
    }

    fn fit(&mut self) {
        if self.bins.len() <= MAX_BINS {
            return;
        }
        // Two neighbours stay apart until the highest bit in which they differ is dropped.
        let mut joined_by = [0; 65];
        for ((left, _), (right, _)) in self.bins.iter().tuple_windows() {
            joined_by[64 - (left ^ right).leading_zeros() as usize] += 1;
        }
        let (mut bins, mut dropped) = (self.bins.len(), 0);
        while bins > MAX_BINS && self.shift + dropped < MAX_DROPPED_BITS {
            dropped += 1;
            bins -= joined_by[dropped as usize];
        }
        self.coarsen_to(self.shift + dropped);
    }

    fn coarsen_to(&mut self, shift: u32) {
        if shift > self.shift {
            self.bins.iter_mut().for_each(|(bin, _)| *bin >>= shift - self.shift);
            add_up(&mut self.bins);
            self.shift = shift;
        }
    }
}

impl Default for QuantileBuilder {
    fn default() -> Self {
        let (min, max, spilled) = (f64::INFINITY, f64::NEG_INFINITY, HashMap::default());
        Self {
            shift: 0,
            window_start: 0,
            window: Vec::new(),
            min,
            max,
            first_values: Vec::new(),
            spilled,
            misses: 0,
            patience: 0,
            nans: 0,
        }
    }
}

impl QuantileBuilder {
    #[inline(always)]
    pub fn add(&mut self, value: f64, memory: &mut Reservation) -> Result<()> {
        if !(value >= self.min && value <= self.max) {
            if value.is_nan() {
                self.nans += 1;
                return Ok(());
            }
            (self.min, self.max) = (self.min.min(value), self.max.max(value));
        }
        let bin = float_to_ordered(value) >> self.shift;
        match self.window.get_mut(bin.wrapping_sub(self.window_start) as usize) {
            Some(count) => *count += 1,
            None => self.spill(bin, memory)?,
        }
        Ok(())
    }

    /// How many values were added, in a bucket that has fewer than 2^32.
    pub fn added(&self) -> u32 {
        let outside = self.spilled.values().sum::<u64>() as u32 + self.first_values.len() as u32;
        self.window.iter().sum::<u32>() + outside + self.nans
    }

    /// `None` if nothing was added.
    pub fn sketch(&self) -> Option<QuantileSketch> {
        let in_window = (self.window_start..).zip(&self.window).filter(|(_, count)| **count > 0);
        let spilled = self.spilled.iter().map(|(&bin, &count)| (bin, count)).sorted_unstable_by_key(|&(bin, _)| bin);
        let listed = self.first_values.iter().copied().sorted_unstable().map(|bin| (bin, 1));
        let mut bins = match self.first_values.is_empty() {
            true => spilled.merge(in_window.map(|(bin, &count)| (bin, u64::from(count)))).collect(),
            false => listed.collect(),
        };
        add_up(&mut bins);
        let mut sketch = QuantileSketch { shift: self.shift, bins, min: self.min, max: self.max };
        sketch.fit();
        sketch.bins.shrink_to_fit();
        (!sketch.bins.is_empty()).then_some(sketch)
    }

    #[inline(never)]
    fn spill(&mut self, bin: i64, memory: &mut Reservation) -> Result<()> {
        if self.patience == 0 {
            let len = self.first_values.len() + 1;
            memory.reserve(&mut self.first_values, len.max(4))?;
            self.first_values.push(bin);
            return if len == FIRST_VALUES { self.rebuild(memory) } else { Ok(()) };
        }
        if self.spilled.len() == self.spilled.capacity() {
            memory.add(self.spilled.len().max(4) * BYTES_PER_SPILLED_BIN / 2)?;
        }
        *self.spilled.entry(bin).or_default() += 1;
        self.misses += 1;
        if self.misses > self.patience && (self.spilled.len() > MAX_BINS || !self.window.is_empty()) {
            self.rebuild(memory)?;
        }
        Ok(())
    }

    /// Coarsens as far as the values so far require, and moves the window to where most of them are.
    fn rebuild(&mut self, memory: &mut Reservation) -> Result<()> {
        let Some(sketch) = self.sketch() else { return Ok(()) };
        let (mut best, mut first, mut held) = ((0, 0), 0, 0);
        for &(last, count) in &sketch.bins {
            held += count;
            while last.abs_diff(sketch.bins[first].0) >= (WINDOW_BINS - WINDOW_BINS / 8) as u64 {
                held -= sketch.bins[first].1;
                first += 1;
            }
            best = best.max((held, sketch.bins[first].0.midpoint(last)));
        }
        self.first_values = Vec::new();
        self.window.clear();
        // While every value has its own bin, they lie too far apart for a window.
        memory.grow(&mut self.window, if sketch.shift == 0 { 0 } else { WINDOW_BINS }, 0)?;
        self.spilled.clear();
        (self.shift, self.misses, self.patience) = (sketch.shift, 0, (2 * self.patience).max(MAX_BINS / 2));
        self.window_start = best.1.saturating_sub(WINDOW_BINS as i64 / 2).min(i64::MAX - 2 * WINDOW_BINS as i64);
        for (bin, count) in sketch.bins {
            match self.window.get_mut(bin.wrapping_sub(self.window_start) as usize).zip(u32::try_from(count).ok()) {
                Some((slot, count)) => *slot = count,
                None => _ = self.spilled.insert(bin, count),
            }
        }
        Ok(())
    }
}

impl Default for WeightedBuilder {
    fn default() -> Self {
        Self(QuantileSketch { shift: 0, bins: Vec::new(), min: f64::INFINITY, max: f64::NEG_INFINITY })
    }
}

impl WeightedBuilder {
    /// `value` is finite, and `count` is not zero. The heap grows to at most twice its size.
    #[inline]
    pub fn add(&mut self, value: f64, count: u64) {
        if self.0.bins.len() == self.0.bins.capacity() {
            self.make_room();
        }
        let (sketch, value) = (&mut self.0, value + 0.0);
        (sketch.min, sketch.max) = (sketch.min.min(value), sketch.max.max(value));
        sketch.bins.push((float_to_ordered(value) >> sketch.shift, count));
    }

    /// For values that have lost so many low bits already.
    pub fn drop_bits(&mut self, bits: u32) {
        self.0.coarsen_to(bits);
    }

    /// `None` if nothing was added.
    pub fn sketch(mut self) -> Option<QuantileSketch> {
        self.settle();
        (!self.0.bins.is_empty()).then_some(self.0)
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.bins.capacity() * size_of::<(i64, u64)>()
    }

    #[cold]
    fn make_room(&mut self) {
        self.settle();
        let len = self.0.bins.len();
        self.0.bins.reserve_exact(len.max(4));
    }

    fn settle(&mut self) {
        self.0.bins.sort_unstable_by_key(|&(bin, _)| bin);
        add_up(&mut self.0.bins);
        self.0.fit();
    }
}

fn possible_shift<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let shift = Some(u32::deserialize(deserializer)?).filter(|shift| *shift <= MAX_DROPPED_BITS);
    shift.ok_or_else(|| de::Error::custom("a sketch has dropped too many bits"))
}

fn total(bins: &[(i64, u64)]) -> u64 {
    bins.iter().fold(0, |total, &(_, count)| total.saturating_add(count))
}

/// Joins the equal ones of ascending bins, without a branch, as it could not be predicted.
fn add_up(bins: &mut Vec<(i64, u64)>) {
    let Some(&(mut last, mut total)) = bins.first() else { return };
    let mut place = 0;
    for next in 1..bins.len() {
        let (bin, count) = bins[next];
        total = count.saturating_add(select_unpredictable(bin == last, total, 0));
        place += usize::from(bin != last);
        (bins[place], last) = ((bin, total), bin);
    }
    bins.truncate(place + 1);
}
