//! The decoded columns that one search uses.

mod cache;
mod decode;

use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use rayon::prelude::*;
use shardfold_agg_core::data::{Column, FieldColumns, Terms};
use shardfold_agg_core::limits::Limits;
use shardfold_model::Result;
use shardfold_model::mapping::Field;
use shardfold_wire::ShardId;

use crate::snapshot::Snapshot;
pub(super) use cache::ColumnCache;
use cache::{CachedField, FieldKey, Slot};
use decode::Decoder;

/// Keeps whatever it has handed out, so that a field's ordinals stay the same throughout a search.
pub(super) struct Columns {
    pub snapshot: Arc<Snapshot>,
    pub limits: Limits,
    cache: Arc<ColumnCache>,
    shard: ShardId,
    pinned: Mutex<HashMap<FieldKey, Pinned>>,
}

struct Pinned {
    field: Arc<CachedField>,
    slots: Vec<Option<Arc<Slot>>>,
}

impl ColumnCache {
    pub fn for_search(self: Arc<Self>, shard: &ShardId, snapshot: Arc<Snapshot>, limits: Limits) -> Columns {
        Columns { snapshot, limits, cache: self, shard: shard.clone(), pinned: Mutex::default() }
    }
}

impl Columns {
    /// Decodes the `wanted` segments that are not cached, in parallel.
    pub fn load(&self, field: &Field, wanted: &[usize]) -> Result<FieldColumns> {
        let (cached, slots) = self.pin(field, wanted);
        let missing: Vec<_> = wanted.iter().zip(&slots).filter(|(_, slot)| slot.column().is_none()).collect();
        missing.into_par_iter().try_for_each(|(&segment, slot)| self.fill(field, &cached, segment, slot).map(drop))?;
        let mut segments = vec![None; self.snapshot.segments.len()];
        for (&segment, slot) in wanted.iter().zip(&slots) {
            segments[segment] = slot.column().flatten();
        }
        Ok(FieldColumns { segments, terms: cached.dictionary.terms() })
    }

    pub fn load_one(&self, field: &Field, segment: usize) -> Result<Option<Arc<Column>>> {
        let (cached, slots) = self.pin(field, &[segment]);
        self.fill(field, &cached, segment, &slots[0])
    }

    /// A keyword column and its terms, if that takes no decoding.
    pub fn if_cached(&self, field: &Field, segment: usize) -> Option<(Arc<Column>, Terms)> {
        let cached = self.cache.find(&FieldKey::new(&self.shard, field))?;
        let column = cached.find(&self.snapshot.segments[segment].segment, self.cache.now())?.column()??;
        Some((column, cached.dictionary.terms()))
    }

    fn pin(&self, field: &Field, wanted: &[usize]) -> (Arc<CachedField>, Vec<Arc<Slot>>) {
        let (segments, now) = (&self.snapshot.segments, self.cache.now());
        let mut pinned = self.pinned.lock();
        let Pinned { field, slots } = pinned
            .entry(FieldKey::new(&self.shard, field))
            .or_insert_with_key(|key| Pinned { field: self.cache.field(key), slots: vec![None; segments.len()] });
        let slot = |&segment: &usize| {
            slots[segment].get_or_insert_with(|| field.slot(&segments[segment].segment, now)).clone()
        };
        (field.clone(), wanted.iter().map(slot).collect())
    }

    fn fill(&self, field: &Field, cached: &CachedField, segment: usize, slot: &Slot) -> Result<Option<Arc<Column>>> {
        let segment = &self.snapshot.segments[segment].segment;
        let decoder = Decoder { cache: &self.cache, cached, segment, limits: &self.limits };
        slot.fill(|| decoder.decode(field, &self.shard.index.name))
    }
}
