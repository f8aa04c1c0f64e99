//! The node's decoded columns and their dictionaries, within a budget of bytes.
//!
//! Every column carries the reservation that pays for it, so its memory is counted for exactly as long as the cache
//! or a search holds it. No lock here is held across a call into rayon.
//!
//! Eviction follows GreedyDual-Size. A column's rank is the work of decoding it for each byte that it holds, on top of
//! the rank of the last column that was evicted before its last use. So unused columns age out, but searches that
//! cycle through more than fits lose only the cheapest ones, where evicting the least recent would lose them all.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use hashbrown::HashMap;
use parking_lot::Mutex;
use shardfold_agg_core::data::{Column, Dictionary};
use shardfold_agg_core::limits::{Limits, MemoryPool, Reservation};
use shardfold_model::Result;
use shardfold_model::mapping::Field;
use shardfold_model::value::StoredKind;
use shardfold_wire::{ShardId, Usage};

use crate::segment::{Segment, SegmentId};

/// A dictionary smaller than this is not worth rebuilding, however many of its terms are dead.
const MIN_REBUILT_TERMS: usize = 1 << 12;
/// Eviction looks at every column, so it frees one part in this many beyond what is needed.
const SPARE_ROOM_RATIO: usize = 32;
/// What a dictionary needs for a term besides its text, with room in its hash table.
const BYTES_PER_TERM: usize = 24;
/// About how many rows are decoded in the time that it takes to look up a term in a dictionary.
const ROWS_PER_TERM: usize = 64;
/// The rank of a column that has a byte for each row.
const RANK_UNIT: u64 = 1 << 10;

pub(in crate::search) struct ColumnCache {
    pool: Arc<MemoryPool>,
    budget: Limits,
    /// The part of the pool that is left to others.
    withheld: Mutex<Reservation>,
    evicted_rank: AtomicU64,
    fields: Mutex<HashMap<FieldKey, Arc<CachedField>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct FieldKey {
    index_uuid: String,
    shard: u32,
    path: String,
    /// A keyword's column may also be read as plain numbers.
    has_terms: bool,
}

/// One field of one shard.
pub(super) struct CachedField {
    key: FieldKey,
    pub dictionary: Dictionary,
    dictionary_memory: Mutex<Vec<Reservation>>,
    slots: Mutex<HashMap<SegmentId, Arc<Slot>>>,
}

/// One field of one segment.
pub(super) struct Slot {
    segment: Weak<Segment>,
    last_use: Mutex<Use>,
    decoding: Mutex<()>,
    decoded: OnceLock<Option<Decoded>>,
}

#[derive(Clone, Copy)]
pub(super) struct Use {
    evicted_rank: u64,
    time: Instant,
}

pub(super) struct Decoded {
    pub column: Arc<Column>,
    /// How many of the dictionary's terms the column uses.
    pub terms: usize,
    pub _memory: Reservation,
}

impl ColumnCache {
    pub fn new(capacity: usize) -> Self {
        let pool = MemoryPool::new(capacity);
        let budget = Limits::new(pool.clone(), None);
        let withheld = Mutex::new(budget.reservation());
        Self { pool, budget, withheld, evicted_rank: AtomicU64::new(0), fields: Mutex::default() }
    }

    pub fn usage(&self) -> Usage {
        let withheld = self.withheld.lock();
        let Usage { bytes, limit } = Usage::of(&self.pool);
        Usage { bytes: bytes - withheld.bytes() as u64, limit: limit - withheld.bytes() as u64 }
    }

    /// Keeps `bytes` of its capacity free from now on, unless searches hold too much of it.
    pub fn withhold(&self, bytes: usize) {
        let mut withheld = self.withheld.lock();
        if withheld.set(bytes).is_err() {
            self.evict_until(|| withheld.set(bytes).is_ok());
        }
    }

    pub(super) fn now(&self) -> Use {
        Use { evicted_rank: self.evicted_rank.load(Relaxed), time: Instant::now() }
    }

    /// Drops the columns of segments that are gone, and dictionaries in which most terms were theirs alone.
    pub fn drop_dead(&self) {
        let fields: Vec<_> = self.fields.lock().values().cloned().collect();
        for field in fields {
            let dead: Vec<_> = field.slots.lock().extract_if(|_, slot| slot.segment.strong_count() == 0).collect();
            if !dead.is_empty() && field.is_mostly_dead() {
                self.forget(&field);
            }
        }
        let is_unused =
            |_: &_, field: &mut Arc<CachedField>| Arc::strong_count(field) == 1 && field.slots.lock().is_empty();
        let unused: Vec<_> = self.fields.lock().extract_if(is_unused).collect();
        drop(unused);
    }

    pub(super) fn find(&self, key: &FieldKey) -> Option<Arc<CachedField>> {
        self.fields.lock().get(key).cloned()
    }

    pub(super) fn field(&self, key: &FieldKey) -> Arc<CachedField> {
        let empty = || CachedField {
            key: key.clone(),
            dictionary: Dictionary::default(),
            dictionary_memory: Mutex::default(),
            slots: Mutex::default(),
        };
        self.find(key)
            .unwrap_or_else(|| self.fields.lock().entry(key.clone()).or_insert_with(|| Arc::new(empty())).clone())
    }

    /// Pays for a column. If the cache has no room, the request pays, and the column goes when the request does.
    pub(super) fn reserve_column(
        &self,
        field: &CachedField,
        segment: &Segment,
        bytes: usize,
        request: &Limits,
    ) -> Result<Reservation> {
        self.reserve(bytes, request, || drop(field.slots.lock().remove(&segment.id())))
    }

    /// Appends the ordinals of `terms` to `ordinals`.
    pub(super) fn intern<'a>(
        &self,
        field: &CachedField,
        terms: impl Iterator<Item = &'a str> + Clone,
        ordinals: &mut Vec<u32>,
        request: &Limits,
    ) -> Result<()> {
        let mut paid = field.dictionary_memory.lock();
        let owed = || field.dictionary.heap_bytes().saturating_sub(paid.iter().map(Reservation::bytes).sum());
        let most = owed() + terms.clone().map(|term| term.len() + BYTES_PER_TERM).sum::<usize>();
        let mut memory = self.reserve(most, request, || self.forget(field))?;
        field.dictionary.intern_all(terms, ordinals);
        memory.set(owed().min(most))?;
        if memory.bytes() > 0 {
            paid.push(memory);
        }
        Ok(())
    }

    fn reserve(&self, bytes: usize, request: &Limits, on_overflow: impl FnOnce()) -> Result<Reservation> {
        let mut memory = self.budget.reservation();
        if memory.add(bytes).is_ok() {
            return Ok(memory);
        }
        if bytes <= self.pool.capacity() {
            self.evict_until(|| memory.add(bytes + self.pool.capacity() / SPARE_ROOM_RATIO).is_ok());
            if memory.set(bytes).is_ok() {
                return Ok(memory);
            }
        }
        on_overflow();
        let mut memory = request.reservation();
        memory.add(bytes)?;
        Ok(memory)
    }

    /// Drops the columns that no search holds, the lowest in rank first.
    fn evict_until(&self, mut has_room: impl FnMut() -> bool) {
        let mut candidates = Vec::new();
        for field in self.fields.lock().values() {
            let slots = field.slots.lock();
            candidates.extend(slots.iter().map(|(id, slot)| (slot.rank(), Arc::downgrade(field), *id)));
        }
        candidates.sort_unstable_by_key(|(rank, ..)| *rank);
        for ((rank, _), field, id) in candidates {
            let Some(field) = field.upgrade().filter(|field| field.evict(id)) else { continue };
            self.evicted_rank.fetch_max(rank, Relaxed);
            // Besides the cache, only this loop holds a field that no search uses.
            if Arc::strong_count(&field) == 2 && field.slots.lock().is_empty() {
                self.forget(&field);
            }
            drop(field);
            if has_room() {
                break;
            }
        }
    }

    /// Leaves `field` to the searches that hold it. Later ones start a new dictionary.
    fn forget(&self, field: &CachedField) {
        let mut fields = self.fields.lock();
        if fields.get(&field.key).is_some_and(|cached| std::ptr::eq(&**cached, field)) {
            fields.remove(&field.key);
        }
    }
}

impl FieldKey {
    pub fn new(shard: &ShardId, field: &Field) -> Self {
        let has_terms = field.field_type.stored_kind() == StoredKind::Text;
        Self { index_uuid: shard.index.uuid.clone(), shard: shard.number, path: field.path.clone(), has_terms }
    }
}

impl CachedField {
    pub fn find(&self, segment: &Segment, now: Use) -> Option<Arc<Slot>> {
        self.slots.lock().get(&segment.id()).map(|slot| slot.touch(now))
    }

    pub fn slot(&self, segment: &Arc<Segment>, now: Use) -> Arc<Slot> {
        let empty = || Slot {
            segment: Arc::downgrade(segment),
            last_use: Mutex::new(now),
            decoding: Mutex::new(()),
            decoded: OnceLock::new(),
        };
        self.slots.lock().entry(segment.id()).or_insert_with(|| Arc::new(empty())).touch(now)
    }

    /// Tells whether the column went, which it does unless a search holds it.
    fn evict(&self, segment: SegmentId) -> bool {
        let mut slots = self.slots.lock();
        slots.get(&segment).is_some_and(|slot| Arc::strong_count(slot) == 1) && slots.remove(&segment).is_some()
    }

    fn is_mostly_dead(&self) -> bool {
        let most_alive: usize =
            self.slots.lock().values().filter_map(|slot| Some(slot.decoded.get()?.as_ref()?.terms)).sum();
        self.dictionary.terms().len() as usize > MIN_REBUILT_TERMS.max(2 * most_alive)
    }
}

impl Slot {
    /// `None` until it is decoded, and then `Some(None)` if the segment has no value.
    pub fn column(&self) -> Option<Option<Arc<Column>>> {
        self.decoded.get().map(|decoded| decoded.as_ref().map(|decoded| decoded.column.clone()))
    }

    /// Concurrent callers wait for the first. If that one fails, say by being cancelled, the next one decodes.
    pub fn fill(&self, decode: impl FnOnce() -> Result<Option<Decoded>>) -> Result<Option<Arc<Column>>> {
        let _decoding = self.decoded.get().is_none().then(|| self.decoding.lock());
        if self.decoded.get().is_none() {
            let decoded = decode()?;
            self.decoded.get_or_init(|| decoded);
        }
        Ok(self.column().flatten())
    }

    fn touch(self: &Arc<Self>, now: Use) -> Arc<Self> {
        *self.last_use.lock() = now;
        self.clone()
    }

    /// Of equal ranks, the least recently used is the lower.
    fn rank(&self) -> (u64, Instant) {
        let worth = self.decoded.get().and_then(Option::as_ref).map_or(0, |Decoded { column, terms, .. }| {
            (column.values.len() + terms * ROWS_PER_TERM) as u64 * RANK_UNIT / column.heap_bytes().max(1) as u64
        });
        let Use { evicted_rank, time } = *self.last_use.lock();
        (evicted_rank + worth, time)
    }
}
