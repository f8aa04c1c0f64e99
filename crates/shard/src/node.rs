//! All the shards of this process.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use shardfold_agg_core::limits::MemoryPool;
use shardfold_agg_core::search::{Refinement, ShardAnswer};
use shardfold_model::Result;
use shardfold_wire::{
    ContextId, Maintenance, SearchStarted, ShardId, ShardNode, ShardStats, StartSearch, StoredDocument, WriteBatch,
    Written,
};

#[derive(Debug, Clone)]
pub struct NodeOptions {
    /// What indexing buffers and caches share.
    pub memory_bytes: usize,
    pub request_memory: Arc<MemoryPool>,
}

pub struct LocalNode;

impl LocalNode {
    /// Takes `dir` for this process alone. A shard is recovered when it is first used.
    pub fn open(dir: &Path, options: NodeOptions) -> Result<Arc<Self>> {
        todo!("{dir:?}{options:?}")
    }

    /// Flushes every shard and refuses later calls.
    pub async fn close(&self) -> Result<()> {
        todo!()
    }

    /// Deletes every index whose uuid is not among `uuids`.
    pub async fn retain_indices(&self, uuids: &HashSet<String>) -> Result<()> {
        todo!("{uuids:?}")
    }
}

#[async_trait]
#[allow(unused_variables)]
impl ShardNode for LocalNode {
    async fn create(&self, shard: ShardId) -> Result<()> { todo!() }
    async fn open(&self, shard: ShardId) -> Result<()> { todo!() }
    async fn delete_index(&self, uuid: String) -> Result<()> { todo!() }
    async fn write(&self, shard: ShardId, batch: WriteBatch) -> Result<Vec<Result<Written>>> { todo!() }
    async fn get(&self, shard: ShardId, ids: Vec<String>) -> Result<Vec<Option<StoredDocument>>> { todo!() }
    async fn maintain(&self, shard: ShardId, task: Maintenance) -> Result<()> { todo!() }
    async fn stats(&self, shard: ShardId) -> Result<ShardStats> { todo!() }
    async fn search(&self, shard: ShardId, search: StartSearch) -> Result<SearchStarted> { todo!() }
    async fn refine(&self, context: ContextId, refinement: Arc<Refinement>) -> Result<ShardAnswer> { todo!() }
    async fn fetch(&self, context: ContextId, docs: Vec<(u32, u32)>) -> Result<Vec<StoredDocument>> { todo!() }
    fn release(&self, contexts: Vec<ContextId>) { todo!() }
}
