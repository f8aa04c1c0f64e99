//! What a restore needs of a snapshot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardfold_cluster::SavedIndex;

use crate::global::GlobalState;
use crate::repository::StoredFile;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub indices: BTreeMap<String, IndexContents>,
    pub global: Option<GlobalState>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct IndexContents {
    pub metadata: SavedIndex,
    /// `None` for a shard that could not be copied.
    pub shards: Vec<Option<ShardContents>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ShardContents {
    pub manifest: StoredFile,
    /// These never change, so snapshots share them.
    pub segments: Vec<StoredFile>,
}

impl Contents {
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        self.indices.values().flat_map(|index| index.shards.iter().flatten()).flat_map(ShardContents::files)
    }
}

impl IndexContents {
    pub fn is_whole(&self) -> bool {
        self.shards.iter().all(Option::is_some)
    }
}

impl ShardContents {
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        self.segments.iter().chain([&self.manifest])
    }
}
