//! The states of one cell of one shard, and their stored form: a version byte, then postcard in a zstd frame.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use shardfold_model::{Error, ErrorKind, Result};
use zstd::bulk::{Compressor, Decompressor};

use crate::limits::Reservation;
use crate::search::{FetchedHit, Reduction};
use crate::sketch::Number;
use crate::state::State;

const FORMAT: u8 = 1;
const ZSTD_LEVEL: i32 = 1;

thread_local! {
    /// Making a context asks the processor for its features, which in a virtual machine takes longer than a small piece.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Piece {
    pub(super) doc_count: u64,
    /// One for each slot of the layout.
    pub(super) states: Vec<State>,
}

/// The answer to [`super::Layout::search`].
pub struct Pieces {
    cells: BTreeMap<i64, Piece>,
    memory: Reservation,
}

impl Pieces {
    pub fn new(reduction: Reduction, fetched: Vec<FetchedHit>) -> Result<Self> {
        let (states, memory) = reduction.into_states(fetched)?;
        let buckets = match states.into_iter().next() {
            Some(State::Buckets(buckets)) => buckets.entries,
            _ => Vec::new(),
        };
        let cells = buckets.into_iter().filter_map(|mut bucket| {
            bucket.subs.iter_mut().for_each(forget_lists);
            Some((bucket.key.as_int()?, Piece { doc_count: bucket.doc_count, states: bucket.subs }))
        });
        Ok(Self { cells: cells.collect(), memory })
    }

    pub fn bytes(&self) -> usize {
        self.memory.bytes()
    }

    /// Empty if no document of the cell matches the query.
    pub fn take(&mut self, start: i64) -> Piece {
        self.cells.remove(&start).unwrap_or_default()
    }
}

impl Piece {
    pub fn encode(&self) -> Result<Vec<u8>> {
        let plain = postcard::to_allocvec(self).map_err(|error| Error::internal(error.to_string()))?;
        COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.set_compression_level(ZSTD_LEVEL)?;
            compressor.include_checksum(true)?;
            Ok([&[FORMAT], &compressor.compress(&plain)?[..]].concat())
        })
    }

    pub(super) fn decode(bytes: &[u8], memory: &mut Reservation) -> Result<Self> {
        let damaged = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Corrupt, format!("a stored state is unreadable: {why}"))
        };
        let (&format, frame) = bytes.split_first().ok_or_else(|| damaged(&"it is empty"))?;
        if format != FORMAT {
            return Err(damaged(&format_args!(
                "it has format version {format}, and this build reads version {FORMAT}; run the build that wrote it"
            )));
        }
        let len = zstd::zstd_safe::get_frame_content_size(frame).map_err(|error| damaged(&error))?;
        let len = len.and_then(|len| usize::try_from(len).ok()).ok_or_else(|| damaged(&"it has no length"))?;
        // The states take a few times the room of their bytes.
        memory.set(len.saturating_mul(4))?;
        let plain = DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(frame, len));
        postcard::from_bytes(&plain.map_err(|error| damaged(&error))?).map_err(|error| damaged(&error))
    }

    pub fn heap_bytes(&self) -> usize {
        self.states.iter().map(|state| size_of::<State>() + state.heap_bytes()).sum()
    }

    /// The first and the last time of its documents, and how many times they have.
    pub(super) fn times(&self) -> Option<(RangeInclusive<i64>, u64)> {
        let State::Summary(summary) = self.states.first()? else { return None };
        let millis = |number| match number? {
            Number::Whole(millis) => i64::try_from(millis).ok(),
            Number::Float(millis) => Some(millis as i64),
        };
        Some((millis(summary.min)?..=millis(summary.max)?, summary.count))
    }
}

/// No list is truncated, so what is known of them says nothing.
fn forget_lists(state: &mut State) {
    if let State::Buckets(buckets) = state {
        buckets.cutoffs = None;
        buckets.entries.iter_mut().flat_map(|bucket| &mut bucket.subs).for_each(forget_lists);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::{Limits, MemoryPool};

    #[test]
    fn a_newer_format_is_refused() {
        let mut memory = Limits::new(MemoryPool::new(1 << 20), None).reservation();
        let mut bytes = Piece::default().encode().unwrap();
        Piece::decode(&bytes, &mut memory).unwrap();
        bytes[0] = 99;
        assert!(Piece::decode(&bytes, &mut memory).unwrap_err().reason.contains("has format version 99"));
    }
}
