//! Remembers the blocks that a breadth-first aggregation was given, so that they can be replayed.

use std::ops::Range;

use roaring::RoaringBitmap;
use shardfold_model::Result;

use super::{Block, Ids};
use crate::data::{BLOCK_LEN, DocSet, Docs};
use crate::limits::{Limits, Reservation};

pub struct Recording {
    stretches: Vec<Stretch>,
    memory: Reservation,
}

/// Successive blocks of one segment.
struct Stretch {
    segment: usize,
    docs: StretchDocs,
    parents: Parents,
}

enum StretchDocs {
    /// Ranges stay out of the bitmaps: roaring's `next_many` skips a run that fills a whole container.
    Range(Range<u32>),
    Ascending(RoaringBitmap),
    /// One block that repeats documents, as those under a multi-valued parent do.
    Listed(Vec<u32>),
}

enum Parents {
    One(u32),
    Each(Vec<u32>),
}

impl Recording {
    pub fn new(limits: &Limits) -> Self {
        Self { stretches: Vec::new(), memory: limits.reservation() }
    }

    pub fn record(&mut self, block: Block) -> Result<()> {
        if block.is_empty() {
            return Ok(());
        }
        let (fresh, doc_bytes) = match block.docs {
            Docs::Range { start, .. } => (StretchDocs::Range(start..start), 0),
            Docs::List(docs) if docs.is_sorted_by(|left, right| left < right) => {
                let bitmap_bytes = (docs[docs.len() - 1] - docs[0]) as usize / 8;
                (StretchDocs::Ascending(RoaringBitmap::new()), bitmap_bytes.min(docs.len() * size_of::<u16>()))
            }
            Docs::List(docs) => (StretchDocs::Listed(Vec::new()), size_of_val(docs)),
        };
        self.memory.add(doc_bytes)?;
        if !self.stretches.last().is_some_and(|last| last.leads_to(block, &fresh)) {
            self.memory.add(2 * size_of::<Stretch>())?;
            let parents = match block.buckets {
                Ids::One(parent) => Parents::One(parent),
                Ids::Each(_) => Parents::Each(Vec::new()),
            };
            self.stretches.push(Stretch { segment: block.segment, docs: fresh, parents });
        }
        let last = self.stretches.len() - 1;
        let stretch = &mut self.stretches[last];
        match &mut stretch.docs {
            StretchDocs::Range(range) => range.end += block.len() as u32,
            StretchDocs::Ascending(bitmap) => bitmap.extend(block.docs.iter()),
            StretchDocs::Listed(listed) => listed.extend(block.docs.iter()),
        }
        if let (Parents::Each(recorded), Ids::Each(parents)) = (&mut stretch.parents, block.buckets) {
            self.memory.reserve(recorded, recorded.len() + parents.len())?;
            recorded.extend_from_slice(parents);
        }
        Ok(())
    }

    pub fn replay(&self, mut visit: impl FnMut(Block) -> Result<()>) -> Result<()> {
        for stretch in &self.stretches {
            let parents = match &stretch.parents {
                Parents::One(parent) => Ids::One(*parent),
                Parents::Each(parents) => Ids::Each(parents),
            };
            let mut replayed = 0;
            stretch.docs.for_each_block(|docs| {
                self.memory.limits().check()?;
                let buckets = parents.slice(replayed..replayed + docs.len());
                replayed += docs.len();
                visit(Block { segment: stretch.segment, docs, buckets })
            })?;
        }
        Ok(())
    }
}

impl Stretch {
    fn leads_to(&self, block: Block, fresh: &StretchDocs) -> bool {
        let has_like_parents = match (&self.parents, block.buckets) {
            (Parents::One(ours), Ids::One(theirs)) => *ours == theirs,
            (Parents::Each(_), Ids::Each(_)) => true,
            _ => false,
        };
        let ends_before = match (&self.docs, fresh) {
            (StretchDocs::Range(ours), StretchDocs::Range(theirs)) => ours.end == theirs.start,
            (StretchDocs::Ascending(ours), StretchDocs::Ascending(_)) => ours.max() < Some(block.docs.get(0)),
            _ => false,
        };
        self.segment == block.segment && has_like_parents && ends_before
    }
}

impl StretchDocs {
    fn for_each_block(&self, mut visit: impl FnMut(Docs) -> Result<()>) -> Result<()> {
        let bitmap = match self {
            Self::Range(range) => return DocSet::Range(range.clone()).for_each_block(range.clone(), visit),
            Self::Listed(docs) => return visit(Docs::List(docs)),
            Self::Ascending(bitmap) => bitmap,
        };
        let (mut docs, mut block) = (bitmap.iter(), [0; BLOCK_LEN]);
        loop {
            match docs.next_many(&mut block) {
                &mut [] => return Ok(()),
                docs => visit(Docs::ascending(docs))?,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::limits::MemoryPool;

    /// Long enough that whole containers of a bitmap fill up, from ranges and from lists.
    #[test]
    fn a_replay_gives_back_what_was_recorded() {
        let entries = |block: Block| -> Vec<_> {
            (0..block.len()).map(|place| (block.segment, block.docs.get(place), block.buckets.get(place))).collect()
        };
        for (seed, list_share, gap_share) in [(1, 0.03, 0.001), (2, 1.0, 0.0), (3, 0.5, 0.9)] {
            let mut rng = StdRng::seed_from_u64(seed);
            let mut recording = Recording::new(&Limits::new(MemoryPool::new(1 << 30), None));
            let mut recorded = Vec::new();
            for (number, start) in (0..160).zip((0..).step_by(BLOCK_LEN)) {
                let end = start + BLOCK_LEN as u32;
                let mut listed: Vec<u32> = (start..end).filter(|_| !rng.random_bool(gap_share)).collect();
                if number == 150 {
                    listed.push(start);
                }
                let docs = if rng.random_bool(list_share) { Docs::List(&listed) } else { Docs::Range { start, end } };
                let parents: Vec<u32> = docs.iter().map(|doc| doc % 7).collect();
                let buckets = if number < 130 { Ids::One(number / 120) } else { Ids::Each(&parents) };
                let block = Block { segment: number as usize / 140, docs, buckets };
                recording.record(block).unwrap();
                recorded.extend(entries(block));
            }
            let mut replayed = Vec::new();
            let keep = |block: Block| {
                replayed.extend(entries(block));
                Ok(())
            };
            recording.replay(keep).unwrap();
            assert!(replayed == recorded, "seed {seed}: {} of {} entries", replayed.len(), recorded.len());
        }
    }
}
