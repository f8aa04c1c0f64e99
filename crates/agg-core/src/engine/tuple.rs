//! Codes for every combination of the keys that several keyers give a document.

use std::cmp::Ordering;

use shardfold_model::Result;

use super::index::BucketIndex;
use super::{Block, Emit, Ids, Keyer, Scope};
use crate::key::Key;
use crate::limits::Limits;

/// Each part is to the one before what a sub-aggregation is to its parent, so a tuple's code is a bucket id: a
/// product while that is small, and interned past it.
pub struct TupleKeyer {
    parts: Vec<Part>,
    width: Option<u32>,
    limits: Limits,
}

struct Part {
    keyer: Box<dyn Keyer>,
    /// Pairs the code of the parts before with this one's.
    index: BucketIndex,
    places: Vec<u32>,
    parents: Vec<u32>,
    prefixes: Vec<u32>,
}

impl TupleKeyer {
    pub fn new(keyers: Vec<Box<dyn Keyer>>, scope: &Scope, has_subs: bool) -> Self {
        let (mut prefixes, mut width) = (1, Some(1u32));
        let part = |keyer: Box<dyn Keyer>| {
            // Only an exact number of prefixes keeps a product small.
            let own_width = keyer.width().filter(|_| width.is_some());
            let (index, ids) = BucketIndex::new(own_width, &scope.with_buckets(prefixes), has_subs);
            width = width.zip(own_width).filter(|_| index.is_dense()).and_then(|(all, own)| all.checked_mul(own));
            prefixes = ids;
            Part { keyer, index, places: Vec::new(), parents: Vec::new(), prefixes: Vec::new() }
        };
        Self { parts: keyers.into_iter().map(part).collect(), width, limits: scope.limits().clone() }
    }

    fn compare_within(parts: &[Part], left: u32, right: u32) -> Ordering {
        let Some((last, before)) = parts.split_last().filter(|_| left != right) else { return Ordering::Equal };
        Self::compare_within(before, last.index.parent(left), last.index.parent(right))
            .then_with(|| last.keyer.compare(last.index.code(left), last.index.code(right)))
    }
}

impl Keyer for TupleKeyer {
    fn width(&self) -> Option<u32> {
        self.width
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        extend(&mut self.parts, block, Ids::One(0), &self.limits, emit)
    }

    fn key(&self, mut code: u32) -> Key {
        let mut keys = vec![Key::First; self.parts.len()];
        for (key, part) in keys.iter_mut().zip(&self.parts).rev() {
            *key = part.keyer.key(part.index.code(code));
            code = part.index.parent(code);
        }
        Key::Tuple(keys.into())
    }

    fn code(&self, key: &Key) -> Option<u32> {
        let mut parts = self.parts.iter().zip(key.parts());
        parts.try_fold(0, |prefix, (part, key)| part.index.find(prefix, part.keyer.code(key)?))
    }

    fn compare(&self, left: u32, right: u32) -> Ordering {
        Self::compare_within(&self.parts, left, right)
    }
}

/// Extends the `prefixes` of the block's entries by each of `parts` in turn.
fn extend(parts: &mut [Part], block: Block, prefixes: Ids, limits: &Limits, emit: &mut Emit) -> Result<()> {
    let Some((part, rest)) = parts.split_first_mut() else { return emit(block, prefixes) };
    // A keyer keeps buckets in step with the entries that it repeats or drops, so they carry what must follow.
    let carried = match block.buckets {
        Ids::One(_) => prefixes,
        Ids::Each(_) => Ids::places(block.len(), &mut part.places),
    };
    part.keyer.assign(Block { buckets: carried, ..block }, &mut |entries, codes| {
        let (parents, prefixes) = match (block.buckets, entries.buckets) {
            (Ids::One(_), carried) => (block.buckets, carried),
            (parents, places) => {
                let places = || (0..entries.len()).map(|entry| places.get(entry));
                (parents.pick(places(), &mut part.parents), prefixes.pick(places(), &mut part.prefixes))
            }
        };
        for piece in entries.pieces() {
            if piece.start > 0 {
                limits.check()?;
            }
            let (ids, _) = part.index.assign(prefixes.slice(piece.clone()), codes.slice(piece.clone()), piece.len())?;
            extend(rest, Block { buckets: parents, ..entries }.slice(piece), ids, limits, emit)?;
        }
        Ok(())
    })
}
