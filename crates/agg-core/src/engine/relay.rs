//! For keyers that hand down other documents than those that they are given.

use shardfold_model::Result;

use super::{Block, Emit, Ids};
use crate::data::{BLOCK_LEN, Docs};
use crate::limits::{Limits, Reservation};

/// Gathers documents with their parent buckets into blocks, for an aggregation that has one bucket.
#[derive(Debug, Default)]
pub struct Relay {
    docs: Vec<u32>,
    buckets: Vec<u32>,
}

/// The document that each bucket got last, which is enough to spot repeats because documents ascend.
#[derive(Debug)]
pub struct Visits {
    last: Vec<u64>,
    memory: Reservation,
}

impl Relay {
    #[inline]
    pub fn push(&mut self, segment: usize, doc: u32, bucket: u32, emit: &mut Emit) -> Result<()> {
        self.docs.push(doc);
        self.buckets.push(bucket);
        if self.docs.len() == BLOCK_LEN { self.flush(segment, emit) } else { Ok(()) }
    }

    /// Must be called before the segment changes.
    pub fn flush(&mut self, segment: usize, emit: &mut Emit) -> Result<()> {
        let Some(&first) = self.buckets.first() else { return Ok(()) };
        let (docs, buckets) = match self.buckets.iter().all(|&bucket| bucket == first) {
            true => (Docs::ascending(&self.docs), Ids::One(first)),
            false => (Docs::List(&self.docs), Ids::Each(&self.buckets)),
        };
        emit(Block { segment, docs, buckets }, Ids::One(0))?;
        self.docs.clear();
        self.buckets.clear();
        Ok(())
    }
}

impl Visits {
    pub fn new(limits: &Limits) -> Self {
        Self { last: Vec::new(), memory: limits.reservation() }
    }

    pub fn make_room(&mut self, buckets: Ids) -> Result<()> {
        let highest = match buckets {
            Ids::One(bucket) => bucket,
            Ids::Each(buckets) => buckets.iter().copied().max().unwrap_or(0),
        };
        self.memory.grow(&mut self.last, highest as usize + 1, u64::MAX)
    }

    #[inline]
    pub fn is_first(&mut self, segment: usize, doc: u32, bucket: u32) -> bool {
        let visit = (segment as u64) << 32 | u64::from(doc);
        std::mem::replace(&mut self.last[bucket as usize], visit) != visit
    }
}
