//! What a shard must know of its index.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::mapping::Mapping;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IndexDefinition {
    pub name: String,
    /// Tells this index from a deleted one of the same name, and names its folder.
    pub uuid: String,
    /// Rises with every change, so that a shard can tell the newer of two definitions.
    pub version: u64,
    pub shards: u32,
    pub mapping: Arc<Mapping>,
    /// The date field that segments are sorted by. Set before its first value is indexed, and never changed.
    pub time_field: Option<String>,
    /// `None` turns periodic refreshes off.
    pub refresh_interval_millis: Option<u64>,
}
