//! A call carries its index's definition, except for a search on a node that has had it.
//! Each side converts a version of it only once.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::RwLock;
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, ErrorKind, Result};

use super::convert::required;
use super::proto;
use crate::ShardId;

/// Past this many indices the cache starts again, which sheds those that another coordinator deleted.
const MAX_INDICES: usize = 16_384;

/// One form of the last version that was seen of each index.
pub struct Definitions<T>(RwLock<HashMap<String, (u64, T)>>);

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

    pub fn has(&self, index: &IndexDefinition) -> bool {
        self.0.read().get(&index.uuid).is_some_and(|(version, ())| *version == index.version)
    }
}

impl<T: Clone> Definitions<T> {
    pub fn new() -> Self {
        Self(RwLock::default())
    }

    pub fn forget(&self, uuid: &str) {
        self.0.write().remove(uuid);
    }

    fn get_or_make(&self, uuid: &str, version: u64, make: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some((_, known)) = self.0.read().get(uuid).filter(|(known, _)| *known == version) {
            return Ok(known.clone());
        }
        let made = make()?;
        let mut known = self.0.write();
        if known.len() >= MAX_INDICES {
            known.clear();
        }
        known.insert(uuid.to_owned(), (version, made.clone()));
        Ok(made)
    }
}
