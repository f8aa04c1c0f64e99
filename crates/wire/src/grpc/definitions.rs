//! A call carries its index's definition, except for a search on a node that has had it.
//! Each side converts a version of it only once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, ErrorKind, Result};

use super::convert::required;
use super::proto;
use crate::ShardId;

/// An index that is unused for this long may go, which sheds those that another coordinator deleted.
const KEPT_FOR: Duration = Duration::from_mins(2);

/// One form of the last version that was seen of each index.
pub struct Definitions<T> {
    by_uuid: RwLock<HashMap<String, Known<T>>>,
    swept: Mutex<Instant>,
}

struct Known<T> {
    version: u64,
    form: T,
    used: Mutex<Instant>,
}

impl Definitions<Bytes> {
    pub fn encode(&self, ShardId { index, number }: ShardId) -> Result<proto::Shard> {
        let definition = self.get_or_make(&index.uuid, index.version, || Ok(serde_json::to_vec(&index)?.into()))?;
        Ok(proto::Shard { index_uuid: index.uuid.clone(), index_version: index.version, definition, number })
    }
}

impl Definitions<Arc<IndexDefinition>> {
    pub fn decode(&self, shard: Option<proto::Shard>) -> Result<ShardId> {
        let shard = required(shard, "shard")?;
        let parse = || match shard.definition.is_empty() {
            true => Err(Error::new(ErrorKind::ShardUnavailable, "the node must be sent the index's definition again")),
            false => Ok(serde_json::from_slice(&shard.definition)?),
        };
        Ok(ShardId { index: self.get_or_make(&shard.index_uuid, shard.index_version, parse)?, number: shard.number })
    }
}

impl Definitions<()> {
    pub fn remember(&self, index: &IndexDefinition) {
        _ = self.get_or_make(&index.uuid, index.version, || Ok(()));
    }

    /// Turns false well before the other side may let it go.
    pub fn has(&self, index: &IndexDefinition) -> bool {
        let is_current =
            |known: &Known<()>| known.version == index.version && known.used.lock().elapsed() < KEPT_FOR / 2;
        self.by_uuid.read().get(&index.uuid).is_some_and(is_current)
    }
}

impl<T: Clone> Definitions<T> {
    pub fn new() -> Self {
        Self { by_uuid: RwLock::default(), swept: Instant::now().into() }
    }

    pub fn forget(&self, uuid: &str) {
        self.by_uuid.write().remove(uuid);
    }

    fn get_or_make(&self, uuid: &str, version: u64, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let now = Instant::now();
        if let Some(known) = self.by_uuid.read().get(uuid).filter(|known| known.version == version) {
            *known.used.lock() = now;
            return Ok(known.form.clone());
        }
        let form = make()?;
        self.sweep(now);
        self.by_uuid.write().insert(uuid.to_owned(), Known { version, form: form.clone(), used: now.into() });
        Ok(form)
    }

    fn sweep(&self, now: Instant) {
        let mut swept = self.swept.lock();
        if now - *swept >= KEPT_FOR {
            *swept = now;
            self.by_uuid.write().retain(|_, known| now - *known.used.get_mut() < KEPT_FOR);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_indices_that_are_in_use_are_kept() {
        let definitions = Definitions::new();
        let look_up = |uuid, fresh| definitions.get_or_make(uuid, 1, || Ok(fresh)).unwrap();
        ["deleted", "live"].into_iter().for_each(|uuid| _ = look_up(uuid, "first"));
        let between = Instant::now();
        look_up("live", "second");
        definitions.sweep(between + KEPT_FOR - Duration::from_nanos(1));
        assert_eq!(["deleted", "live"].map(|uuid| look_up(uuid, "second")), ["second", "first"]);
    }
}
