//! Remembers the blocks that a breadth-first aggregation was given, so that they can be replayed.

use roaring::RoaringBitmap;
use shardfold_model::Result;

use super::{Block, Ids};
use crate::data::{BLOCK_LEN, Docs};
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
        let (ascends, doc_bytes) = match block.docs {
            Docs::Range { .. } => (true, size_of::<u32>()),
            Docs::List(docs) if docs.is_sorted_by(|left, right| left < right) => {
                let bitmap_bytes = (docs[docs.len() - 1] - docs[0]) as usize / 8;
                (true, bitmap_bytes.min(docs.len() * size_of::<u16>()))
            }
            Docs::List(docs) => (false, size_of_val(docs)),
        };
        self.memory.add(doc_bytes)?;
        if !(ascends && self.stretches.last().is_some_and(|last| last.leads_to(block))) {
            self.memory.add(2 * size_of::<Stretch>())?;
            self.stretches.push(Stretch {
                segment: block.segment,
                docs: if ascends {
                    StretchDocs::Ascending(RoaringBitmap::new())
                } else {
                    StretchDocs::Listed(Vec::new())
                },
                parents: match block.buckets {
                    Ids::One(parent) => Parents::One(parent),
                    Ids::Each(_) => Parents::Each(Vec::new()),
                },
            });
        }
        let last = self.stretches.len() - 1;
        let stretch = &mut self.stretches[last];
        match (&mut stretch.docs, block.docs) {
            (StretchDocs::Ascending(bitmap), Docs::Range { start, end }) => _ = bitmap.insert_range(start..end),
            (StretchDocs::Ascending(bitmap), Docs::List(docs)) => bitmap.extend(docs),
            (StretchDocs::Listed(listed), docs) => listed.extend(docs.iter()),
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
    fn leads_to(&self, block: Block) -> bool {
        let has_like_parents = match (&self.parents, block.buckets) {
            (Parents::One(ours), Ids::One(theirs)) => *ours == theirs,
            (Parents::Each(_), Ids::Each(_)) => true,
            _ => false,
        };
        let ends_before = matches!(&self.docs, StretchDocs::Ascending(docs) if docs.max() < Some(block.docs.get(0)));
        self.segment == block.segment && has_like_parents && ends_before
    }
}

impl StretchDocs {
    fn for_each_block(&self, mut visit: impl FnMut(Docs) -> Result<()>) -> Result<()> {
        let bitmap = match self {
            Self::Listed(docs) => return visit(Docs::List(docs)),
            Self::Ascending(bitmap) => bitmap,
        };
        let (Some(first), Some(last)) = (bitmap.min(), bitmap.max()) else { return Ok(()) };
        if bitmap.len() == u64::from(last - first) + 1 {
            return crate::data::DocSet::Range(first..last + 1).for_each_block(first..last + 1, visit);
        }
        let (mut docs, mut block) = (bitmap.iter(), [0; BLOCK_LEN]);
        loop {
            match docs.next_many(&mut block) {
                &mut [] => return Ok(()),
                docs => visit(Docs::ascending(docs))?,
            }
        }
    }
}
