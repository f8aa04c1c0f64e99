//! The stored states that were read last, already decoded. A head says what its states were made from, so nothing here
//! can be stale.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use shardfold_agg_core::limits::{Limits, Reservation};
use shardfold_agg_core::rollup::Piece;

use crate::store::Head;

/// The cache takes at most one part in this many of the requests' memory.
const SHARE: usize = 16;
/// About how much larger states are decoded than stored.
const GROWTH: usize = 16;

/// A store, and a head in it.
type Key = (Arc<str>, Head);

pub struct PieceCache {
    capacity: usize,
    held: Mutex<(LruCache<Key, Arc<Piece>>, Reservation)>,
}

impl PieceCache {
    pub fn new(limits: &Limits) -> Self {
        Self { capacity: limits.capacity() / SHARE, held: Mutex::new((LruCache::unbounded(), limits.reservation())) }
    }

    /// A larger read would only push out its own states before it needs them again.
    pub fn has_room_for(&self, heads: &[Head]) -> bool {
        heads.iter().map(|head| head.bytes).sum::<usize>() <= self.capacity / GROWTH
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Piece>> {
        self.held.lock().0.get(key).cloned()
    }

    /// Keeps nothing if requests hold the memory.
    pub fn keep(&self, key: Key, piece: Arc<Piece>) {
        let size = |piece: &Piece| 4 * size_of::<Key>() + piece.heap_bytes();
        let (pieces, memory) = &mut *self.held.lock();
        if pieces.contains(&key) || memory.add(size(&piece)).is_err() {
            return;
        }
        pieces.put(key, piece);
        while memory.bytes() > self.capacity
            && let Some((_, oldest)) = pieces.pop_lru()
        {
            memory.give_back(size(&oldest));
        }
    }
}
