//! The number of documents in each bucket.

use std::ops::Range;

use shardfold_model::Result;

use super::{Block, BucketIds, Collector, Ids, Scope};
use crate::data::prefetch;
use crate::limits::Reservation;
use crate::source::Reader;

/// Spreads each bucket over several slots when there are few, so that successive updates of a popular bucket do
/// not wait for each other.
#[derive(Debug, Clone, Copy)]
pub struct Lanes {
    shift: u32,
}

pub struct Counts {
    lanes: Lanes,
    slots: Vec<u32>,
    /// The `_doc_count` field, if any document has it, and what it adds to each bucket beyond one a document.
    weights: Option<(Reader, Vec<u64>)>,
    memory: Reservation,
}

impl Lanes {
    const MAX_SPREAD_BYTES: u64 = 16 << 10;

    pub fn new<Slot>(buckets: u64) -> Self {
        let is_few = buckets.saturating_mul(4 * size_of::<Slot>() as u64) <= Self::MAX_SPREAD_BYTES;
        Self { shift: if is_few && buckets > 1 { 2 } else { 0 } }
    }

    pub fn is_single(self) -> bool {
        self.shift == 0
    }

    pub fn slots(self, buckets: usize) -> usize {
        buckets << self.shift
    }

    pub fn of(self, bucket: u32) -> Range<usize> {
        self.slots(bucket as usize)..self.slots(bucket as usize + 1)
    }

    /// Calls `update` with the slot of each bucket and the item that goes with it.
    #[inline]
    pub fn scatter<Slot, T: Copy>(
        self,
        slots: &mut [Slot],
        buckets: &[u32],
        items: &[T],
        update: impl Fn(&mut Slot, T),
    ) {
        let ((bucket_groups, last_buckets), (item_groups, last_items)) =
            (buckets.as_chunks::<4>(), items.as_chunks::<4>());
        if self.is_single() {
            for (buckets, items) in bucket_groups.iter().zip(item_groups) {
                prefetch::ahead_of(items);
                for lane in 0..4 {
                    update(&mut slots[buckets[lane] as usize], items[lane]);
                }
            }
        } else {
            let (slots, _) = slots.as_chunks_mut::<4>();
            for (buckets, items) in bucket_groups.iter().zip(item_groups) {
                prefetch::ahead_of(items);
                for lane in 0..4 {
                    update(&mut slots[buckets[lane] as usize][lane], items[lane]);
                }
            }
        }
        for (&bucket, &item) in last_buckets.iter().zip(last_items) {
            update(&mut slots[self.of(bucket).start], item);
        }
    }
}

impl Counts {
    /// Counts each document once.
    pub fn unweighted(scope: &Scope) -> Self {
        let (lanes, memory) = (Lanes::new::<u32>(scope.buckets), scope.limits().reservation());
        Self { lanes, slots: Vec::new(), weights: None, memory }
    }

    /// Counts each document as its `_doc_count` says.
    pub fn weighted(scope: &Scope) -> Result<Self> {
        let weights = Reader::of_field("_doc_count", scope)?;
        let is_weighted = weights.has_values() && scope.shard.request.tabular.is_none();
        Ok(Self { weights: is_weighted.then(|| (weights, Vec::new())), ..Self::unweighted(scope) })
    }

    /// Counts that are [copied](Self::copy_from) in the end, rather than added to.
    pub fn copied(scope: &Scope) -> Self {
        Self::unweighted(&scope.with_buckets(1))
    }

    pub fn is_weighted(&self) -> bool {
        self.weights.is_some()
    }

    pub fn copy_from(&mut self, counter: &dyn Collector) {
        counter.add_counts(&mut self.slots);
    }

    pub fn grow(&mut self, buckets: usize) -> Result<()> {
        if let Some((_, extra)) = &mut self.weights {
            self.memory.grow(extra, buckets, 0)?;
        }
        self.memory.grow(&mut self.slots, self.lanes.slots(buckets), 0)
    }

    pub fn add(&mut self, block: Block) -> Result<()> {
        match block.buckets {
            Ids::One(bucket) => self.slots[self.lanes.of(bucket).start] += block.len() as u32,
            Ids::Each(buckets) => match (!self.lanes.is_single()).then(|| few_buckets(buckets)).flatten() {
                Some(few) => {
                    few.for_each(|bucket| self.slots[self.lanes.of(bucket).start] += occurrences(buckets, bucket))
                }
                None => self.lanes.scatter(&mut self.slots, buckets, buckets, |count, _| *count += 1),
            },
        }
        if let Some((reader, extra)) = &mut self.weights {
            let (block, weights) = reader.ints(block)?;
            for (place, weight) in weights.iter().enumerate() {
                let extra = &mut extra[block.buckets.get(place) as usize];
                *extra = extra.saturating_add_signed(weight - 1);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn get(&self, bucket: u32) -> u64 {
        let docs = match self.lanes.is_single() {
            true => self.slots[bucket as usize].into(),
            false => self.slots[self.lanes.of(bucket)].iter().map(|&count| u64::from(count)).sum::<u64>(),
        };
        docs.saturating_add(self.weights.as_ref().map_or(0, |(_, extra)| extra[bucket as usize]))
    }

    /// Those of `buckets` that have documents.
    pub fn filled(&self, buckets: BucketIds) -> Vec<u32> {
        match buckets {
            BucketIds::Range { start, end } if self.lanes.is_single() && self.weights.is_none() => {
                let counts = (start..).zip(&self.slots[start as usize..end as usize]);
                counts.filter(|(_, count)| **count > 0).map(|(bucket, _)| bucket).collect()
            }
            _ => buckets.iter().filter(|&bucket| self.get(bucket) > 0).collect(),
        }
    }

    /// Replaces `counts` by those of `buckets`.
    pub fn read(&self, buckets: BucketIds, counts: &mut Vec<u64>) {
        counts.clear();
        match buckets {
            BucketIds::Range { start, end } if self.lanes.is_single() && self.weights.is_none() => {
                counts.extend(self.slots[start as usize..end as usize].iter().map(|&count| u64::from(count)));
            }
            _ => counts.extend(buckets.iter().map(|bucket| self.get(bucket))),
        }
    }
}

/// The range of `buckets`, if it is so narrow that a vector pass for each bucket beats updating them one by one.
#[multiversion::multiversion(targets = "simd")]
fn few_buckets(buckets: &[u32]) -> Option<Range<u32>> {
    const MOST: u32 = 8;
    let (mut low, mut high) = (u32::MAX, 0);
    for piece in buckets.chunks(256) {
        for &bucket in piece {
            low = low.min(bucket);
        }
        for &bucket in piece {
            high = high.max(bucket);
        }
        if high - low >= MOST {
            return None;
        }
    }
    Some(low..high + 1)
}

#[multiversion::multiversion(targets = "simd")]
pub fn occurrences(ids: &[u32], wanted: u32) -> u32 {
    ids.iter().map(|&id| u32::from(id == wanted)).sum()
}
