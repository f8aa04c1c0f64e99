//! The members of a search's answer that say how it went.

use serde::Serialize;
use shardfold_agg_core::search::Rendered;
use shardfold_model::{Error, ErrorKind};
use shardfold_wire::ShardId;

#[derive(Serialize)]
pub struct SearchResponse {
    #[serde(rename = "_scroll_id", skip_serializing_if = "Option::is_none")]
    pub scroll_id: Option<String>,
    pub took: u128,
    pub timed_out: bool,
    #[serde(rename = "_shards")]
    pub shards: ShardReport,
    #[serde(flatten)]
    pub rendered: Rendered,
    /// Writing this out takes long enough to hold up other requests.
    #[serde(skip)]
    pub is_large: bool,
}

#[derive(Serialize)]
pub struct CountResponse {
    pub count: u64,
    #[serde(rename = "_shards")]
    pub shards: ShardReport,
}

#[derive(Debug, Default, Serialize)]
pub struct ShardReport {
    pub total: usize,
    /// Includes the skipped shards.
    pub successful: usize,
    pub skipped: usize,
    pub failed: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<ShardFailure>,
}

#[derive(Debug, Serialize)]
pub struct ShardFailure {
    pub shard: u32,
    pub index: String,
    #[serde(serialize_with = "type_and_reason")]
    pub reason: Error,
}

impl SearchResponse {
    /// For [`offload`](crate::offload)ing its serialisation.
    pub fn weight(&self) -> usize {
        if self.is_large { usize::MAX } else { 0 }
    }
}

impl ShardReport {
    pub fn timed_out(&self) -> bool {
        self.failures.iter().any(|failure| failure.reason.kind == ErrorKind::Timeout)
    }
}

impl ShardFailure {
    pub(super) fn new(shard: &ShardId, reason: Error) -> Self {
        Self { shard: shard.number, index: shard.index.name.clone(), reason }
    }
}

fn type_and_reason<S: serde::Serializer>(error: &Error, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map([("type", error.kind.type_name()), ("reason", &error.reason)])
}
