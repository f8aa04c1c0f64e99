//! Writes and upkeep.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardfold_model::Result;

#[derive(Debug, Clone)]
pub struct WriteBatch {
    pub operations: Vec<Operation>,
    pub refresh: RefreshPolicy,
    /// The epoch of the primary that the sender means. A node that has not heard of it yet catches up, and a later
    /// primary refuses the batch.
    pub epoch: u64,
    /// These operations were sent before, with the same arrival stamps, and no answer came. Those that were applied
    /// get their first result.
    pub retried: bool,
}

#[derive(Debug, Clone)]
pub struct WriteAnswer {
    /// One for each operation, in order.
    pub results: Vec<Result<Written>>,
    /// How many copies hold the batch.
    pub copies: u32,
}

#[derive(Debug, Clone)]
pub struct Operation {
    pub id: String,
    pub routing: Option<String>,
    /// The order of arrival at the coordinator: rising, and close to nanoseconds since the epoch.
    pub arrival: u64,
    pub action: Action,
    pub precondition: Precondition,
}

#[derive(Debug, Clone)]
pub enum Action {
    /// Stores this JSON. Fails with `ErrorKind::MappingOutdated` if it has fields that the mapping lacks; so do
    /// all later operations of the batch, which keeps their order when the coordinator retries them.
    Index(Bytes),
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Precondition {
    None,
    /// The coordinator made up the id, so no look-up is needed.
    GeneratedId,
    Absent,
    SeqNo {
        seq_no: u64,
        primary_term: u64,
    },
    ExternalVersion {
        version: u64,
        allow_equal: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum RefreshPolicy {
    #[default]
    None,
    Immediate,
    WaitFor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Written {
    pub outcome: Outcome,
    pub version: u64,
    pub seq_no: u64,
    pub primary_term: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Created,
    Updated,
    Deleted,
    NotFound,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredDocument {
    pub id: String,
    pub routing: Option<String>,
    pub version: u64,
    pub seq_no: u64,
    pub primary_term: u64,
    pub source: String,
    /// For a fetched nested object: the path and the place among its siblings at each level, outermost first.
    pub nested: Vec<(String, u32)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Maintenance {
    Refresh,
    Flush,
    ForceMerge { max_segments: u32 },
}
