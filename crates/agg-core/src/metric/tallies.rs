//! Collects a [`crate::sketch::QuantileSketch`] of whole numbers from a narrow range, by counting each of them.

use std::ops::RangeInclusive;

use shardfold_model::Result;

use crate::engine::{Block, Ids, Metric, Scope};
use crate::limits::Reservation;
use crate::sketch::WeightedBuilder;
use crate::source::{Reader, ValueSource, ValueType};
use crate::state::State;

/// More counts than this fall out of the cache.
const MAX_COUNTS: u64 = 1 << 20;

pub struct Tallies {
    reader: Reader,
    min: i64,
    /// How many counts a bucket has.
    width: usize,
    counts: Vec<u32>,
    memory: Reservation,
}

impl Tallies {
    /// The range of the values, if counting them pays.
    pub fn range_of(reader: &Reader, source: &ValueSource, scope: &Scope) -> Option<RangeInclusive<i64>> {
        let range = reader.int_bounds().filter(|_| source.value_type == ValueType::Long)?;
        let counts = range.end().abs_diff(*range.start()).saturating_add(1).saturating_mul(scope.buckets);
        (counts <= MAX_COUNTS.min(scope.docs) && reader.most_values(scope)? <= u32::MAX.into()).then_some(range)
    }

    pub fn new(reader: Reader, range: RangeInclusive<i64>, scope: &Scope) -> Self {
        let (min, width) = (*range.start(), range.end().abs_diff(*range.start()) as usize + 1);
        Self { reader, min, width, counts: Vec::new(), memory: scope.limits().reservation() }
    }

    fn of(&self, bucket: u32) -> &[u32] {
        &self.counts[bucket as usize * self.width..][..self.width]
    }
}

impl Metric for Tallies {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.memory.grow(&mut self.counts, buckets.saturating_mul(self.width), 0)
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        let (block, offsets) = self.reader.offsets(block, self.min)?;
        let (counts, width) = (&mut self.counts[..], self.width);
        let mut add = |bucket: u32, offset: u32| counts[bucket as usize * width + offset as usize] += 1;
        match block.buckets {
            Ids::One(bucket) => offsets.iter().for_each(|&offset| add(bucket, offset)),
            Ids::Each(buckets) => buckets.iter().zip(offsets).for_each(|(&bucket, &offset)| add(bucket, offset)),
        }
        Ok(())
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        let mut builder = WeightedBuilder::default();
        for (offset, &count) in (0..).zip(self.of(bucket)).filter(|(_, count)| **count > 0) {
            builder.add((self.min + offset) as f64, count.into());
        }
        Ok(builder.sketch().map_or(State::Empty, |sketch| State::Quantiles(Box::new(sketch))))
    }

    fn counts_documents(&self) -> bool {
        self.reader.has_one_value_each()
    }

    fn documents(&self, bucket: u32) -> u32 {
        self.of(bucket).iter().sum()
    }
}
