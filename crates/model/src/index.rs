//! What a shard must know of its index.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::mapping::Mapping;
use crate::{Error, ErrorKind, Result};

/// How the names of the indices that hold the data of features start.
pub const SYSTEM_PREFIX: &str = ".shardfold-";

/// A column that every index has: when each document was written, in nanoseconds since the epoch.
pub const ARRIVAL_FIELD: &str = "_arrival_nanos";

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
    /// A primary refuses writes, and a refresh waits for those that it had admitted.
    pub is_deleting: bool,
}

impl IndexDefinition {
    pub fn is_system(&self) -> bool {
        is_system_name(&self.name)
    }

    pub fn check_not_deleting(&self) -> Result<()> {
        if !self.is_deleting {
            return Ok(());
        }
        let reason = format!("index [{}] is being deleted; retry once it is gone", self.name);
        Err(Error::new(ErrorKind::Deleting, reason).in_index(&self.name))
    }
}

pub fn is_system_name(name: &str) -> bool {
    name.starts_with(SYSTEM_PREFIX)
}
