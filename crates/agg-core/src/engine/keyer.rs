//! The part of a bucket aggregation that is its own: which buckets a document falls into.

use std::cmp::Ordering;

use shardfold_model::Result;

use super::counts::occurrences;
use super::{Block, Ids, Picker};
use crate::key::Key;

/// The code of an entry that belongs in no bucket. Only a [`Sieve`] accepts it.
pub const NO_BUCKET: u32 = u32::MAX;

/// Takes documents with their parent buckets, and the code of the bucket for each.
pub type Emit<'e> = dyn FnMut(Block, Ids) -> Result<()> + 'e;

/// Maps documents to codes: small numbers that stand for keys within one collector.
pub trait Keyer: Send {
    /// A number that all codes are below, if that is known beforehand. Otherwise codes count up from zero.
    fn width(&self) -> Option<u32>;

    /// A guess at how many codes documents really have, if there is one. It only chooses the collect mode.
    fn likely_keys(&self) -> Option<u32> {
        self.width()
    }

    /// Emits each document once for each of its keys. Gives the same codes when a block is replayed.
    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()>;

    /// Emits what could only be known after the last block.
    fn finish(&mut self, _emit: &mut Emit) -> Result<()> {
        Ok(())
    }

    /// Whether it emits every document just once.
    fn partitions(&self) -> bool {
        false
    }

    /// Whether the answer has a bucket for every code, with or without documents.
    fn has_fixed_buckets(&self) -> bool {
        false
    }

    /// By default a code is its own key, as for a fixed list of ranges or filters.
    fn key(&self, code: u32) -> Key {
        Key::Int(code.into())
    }

    fn code(&self, key: &Key) -> Option<u32> {
        key.as_int()?.try_into().ok()
    }

    fn compare(&self, left: u32, right: u32) -> Ordering {
        self.key(left).cmp(&self.key(right))
    }
}

/// Drops entries that have no bucket, and those that would put a document into one bucket twice.
#[derive(Debug, Default)]
pub struct Sieve {
    places: Vec<u32>,
    picker: Picker,
    codes: Vec<u32>,
}

impl Sieve {
    /// With `may_repeat`, equal codes of one document must be adjacent, which they are if codes follow its values.
    pub fn emit(&mut self, block: Block, codes: &[u32], may_repeat: bool, emit: &mut Emit) -> Result<()> {
        let places = if may_repeat {
            Picker::places_where(&mut self.places, codes.len(), |place| {
                codes[place] != NO_BUCKET && !(block.continues(place) && codes[place] == codes[place - 1])
            })
        } else if occurrences(codes, NO_BUCKET) > 0 {
            Picker::places_where(&mut self.places, codes.len(), |place| codes[place] != NO_BUCKET)
        } else {
            return emit(block, Ids::Each(codes));
        };
        emit(self.picker.pick(block, places), Ids::Each(codes).pick(places.iter().copied(), &mut self.codes))
    }
}
