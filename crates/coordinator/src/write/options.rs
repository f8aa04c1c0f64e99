//! What a request says about all of its writes.

use std::time::Duration;

use shardfold_wire::RefreshPolicy;

use crate::ActiveShards;

#[derive(Debug, Clone, Copy, Default)]
pub struct WriteOptions {
    pub refresh: RefreshPolicy,
    pub wait: Wait,
    /// For a writer whose indices need its own mappings, even if one is deleted meanwhile.
    pub creates_no_index: bool,
}

/// Which copies a change waits for, and for how long.
#[derive(Debug, Clone, Copy)]
pub struct Wait {
    /// The index's setting, unless given.
    pub active_shards: Option<ActiveShards>,
    pub timeout: Duration,
}

impl Default for Wait {
    fn default() -> Self {
        Self { active_shards: None, timeout: Duration::from_mins(1) }
    }
}

impl From<RefreshPolicy> for WriteOptions {
    fn from(refresh: RefreshPolicy) -> Self {
        Self { refresh, ..Self::default() }
    }
}
