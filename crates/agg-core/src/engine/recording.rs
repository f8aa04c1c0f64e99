//! Remembers the blocks that a breadth-first aggregation was given, so that they can be replayed.

use std::hint::select_unpredictable;
use std::ops::Range;

use shardfold_model::Result;

use super::{Block, Ids};
use crate::data::{DocSet, Docs, for_each_block_of_bits};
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
    Range(Range<u32>),
    /// A bit for each document of `span`.
    Dense {
        span: Range<u32>,
        words: Vec<u64>,
    },
    /// One block whose documents lie far apart, or repeat as those under a multi-valued parent do.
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
        let first = block.docs.get(0);
        let fresh = match block.docs {
            Docs::Range { .. } => StretchDocs::Range(first..first),
            Docs::List(docs) if ascends(docs) && is_dense(first, block) => {
                StretchDocs::Dense { span: first..first, words: Vec::new() }
            }
            Docs::List(_) => StretchDocs::Listed(Vec::new()),
        };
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
        match (&mut stretch.docs, block.docs) {
            (StretchDocs::Range(range), _) => range.end += block.len() as u32,
            (StretchDocs::Dense { span, words }, Docs::List(docs)) => {
                span.end = docs[docs.len() - 1] + 1;
                self.memory.grow(words, span.len().div_ceil(64), 0)?;
                set_ascending_bits(words, docs, span.start);
            }
            (StretchDocs::Listed(listed), Docs::List(docs)) => {
                self.memory.reserve(listed, docs.len())?;
                listed.extend_from_slice(docs);
            }
            (_, Docs::Range { .. }) => unreachable!("a range only continues a range"),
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
            (StretchDocs::Dense { span: ours, .. }, StretchDocs::Dense { span: theirs, .. }) => {
                ours.end <= theirs.start && is_dense(ours.end, block)
            }
            _ => false,
        };
        self.segment == block.segment && has_like_parents && ends_before
    }
}

impl StretchDocs {
    fn for_each_block(&self, mut visit: impl FnMut(Docs) -> Result<()>) -> Result<()> {
        let (first, words) = match self {
            Self::Range(range) => return DocSet::Range(range.clone()).for_each_block(range.clone(), visit),
            Self::Listed(docs) => return visit(Docs::List(docs)),
            Self::Dense { span, words } => (span.start, words),
        };
        for_each_block_of_bits(words, first, 0..words.len() as u32 * 64, visit)
    }
}

/// Whether a bit for each document from `first` to the end of `block` takes less room than a list.
fn is_dense(first: u32, block: Block) -> bool {
    (block.docs.get(block.len() - 1) - first) as usize / u32::BITS as usize <= block.len()
}

/// Keeps each word in a register, as reading back the one just written would stall.
fn set_ascending_bits(words: &mut [u64], docs: &[u32], first: u32) {
    let mut place = (docs[0] - first) as usize / 64;
    let mut word = words[place];
    for bit in docs.iter().map(|doc| (doc - first) as usize) {
        word = select_unpredictable(bit / 64 == place, word, 0) | 1 << (bit % 64);
        place = bit / 64;
        words[place] = word;
    }
}

#[multiversion::multiversion(targets = "simd")]
fn ascends(docs: &[u32]) -> bool {
    docs.iter().zip(&docs[1..]).fold(true, |all, (doc, next)| all & (doc < next))
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::data::BLOCK_LEN;
    use crate::limits::MemoryPool;

    #[test]
    fn a_replay_gives_back_what_was_recorded() {
        let entries = |block: Block| -> Vec<_> {
            (0..block.len()).map(|place| (block.segment, block.docs.get(place), block.buckets.get(place))).collect()
        };
        for (seed, list_share, gap_share) in [(1, 0.03, 0.001), (2, 1.0, 0.0), (3, 0.5, 0.9), (4, 0.9, 0.97)] {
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
