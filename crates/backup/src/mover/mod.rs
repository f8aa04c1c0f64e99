//! What a node is asked to do with its own files.

mod grpc;
mod local;

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use shardfold_model::Result;
use shardfold_model::index::IndexDefinition;

use crate::Registration;
use crate::contents::ShardContents;
use crate::repository::StoredFile;
pub(crate) use grpc::RemoteMover;
pub use local::LocalMover;

/// How many shards one node moves at once, which bounds its memory for them.
pub(crate) const CONCURRENT_SHARDS: usize = 2;

/// A node in this process or behind a socket. Dropping a call's future stops its work.
#[async_trait]
pub(crate) trait Mover: Send + Sync {
    async fn check(&self, request: Check) -> Result<()>;
    async fn upload(&self, request: Upload) -> Result<Uploaded>;
    async fn download(&self, request: Download) -> Result<()>;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Check {
    pub repository: Registration,
    /// `None` for a repository that is only read.
    pub probe: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Upload {
    pub repository: Registration,
    pub snapshot: String,
    pub index: Arc<IndexDefinition>,
    pub shard: u32,
    /// Segments that need not be copied again.
    pub stored: Vec<StoredFile>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Uploaded {
    /// It maps every field in the files.
    pub definition: Arc<IndexDefinition>,
    pub contents: ShardContents,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Download {
    pub repository: Registration,
    pub index: Arc<IndexDefinition>,
    pub shard: u32,
    pub contents: ShardContents,
}
