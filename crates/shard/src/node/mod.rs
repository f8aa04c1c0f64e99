//! All the shards of this process.

mod catalog;
mod hosted;
#[cfg(test)]
mod tests;
mod timer;
mod workers;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use shardfold_agg_core::limits::MemoryPool;
use shardfold_agg_core::search::{Refinement, ShardAnswer};
use shardfold_model::Result;
use shardfold_model::index::IndexDefinition;
use shardfold_wire::{
    ContextId, Maintenance, SearchStarted, ShardId, ShardNode, ShardStats, StartSearch, StoredDocument, WriteAnswer,
    WriteBatch,
};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::search::Searches;
use crate::shard::Shard;
use catalog::Catalog;
use hosted::Hosted;
use workers::{Workers, internal};

#[derive(Debug, Clone)]
pub struct NodeOptions {
    /// What indexing buffers and caches share.
    pub memory_bytes: usize,
    pub request_memory: Arc<MemoryPool>,
}

pub struct LocalNode {
    catalog: Arc<Catalog>,
    workers: Arc<Workers>,
    searches: Searches,
}

impl LocalNode {
    /// Takes `dir` for this process alone. A shard is recovered when it is first used. Call it inside a tokio runtime.
    pub fn open(dir: &Path, options: NodeOptions) -> Result<Arc<Self>> {
        let runtime = Handle::try_current().map_err(internal)?;
        let indexing_bytes = options.memory_bytes / 4;
        let node = Arc::new(Self {
            catalog: Arc::new(Catalog::open(dir)?),
            workers: Arc::new(Workers::new(indexing_bytes)),
            searches: Searches::new(options.memory_bytes - indexing_bytes, options.request_memory),
        });
        runtime.spawn(timer::run(Arc::downgrade(&node), node.workers.clone()));
        Ok(node)
    }

    /// Flushes every shard and refuses later calls.
    pub async fn close(&self) -> Result<()> {
        let mut closing = JoinSet::new();
        for hosted in self.on_catalog(|catalog| Ok(catalog.close())).await? {
            let workers = self.workers.clone();
            closing.spawn(async move { workers.disk.run(move || hosted.shard.close()).await });
        }
        let closed: Result<()> = closing.join_all().await.into_iter().collect();
        closed.and(self.catalog.unlock())
    }

    async fn shard(&self, id: ShardId) -> Result<Arc<Hosted>> {
        self.find_or(id, Shard::open).await
    }

    async fn find_or(
        &self,
        id: ShardId,
        open: fn(PathBuf, Arc<IndexDefinition>) -> Result<Shard>,
    ) -> Result<Arc<Hosted>> {
        let hosted = match self.catalog.find(&id) {
            Some(hosted) => hosted,
            None => {
                let (shard, workers) = (id.clone(), self.workers.clone());
                let open = move |catalog: &Catalog| {
                    catalog.find_or_open(&shard, |folder| Ok(Hosted::new(open(folder, shard.index.clone())?, workers)))
                };
                self.on_catalog(open).await.map_err(|error| error.in_index(&id.index.name))?
            }
        };
        hosted.shard.adopt(&id.index);
        Ok(hosted)
    }

    async fn on_catalog<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Catalog) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let catalog = self.catalog.clone();
        self.workers.flushing.run(move || job(&catalog)).await
    }

    fn expire_searches(&self) {
        self.searches.expire();
    }
}

#[async_trait]
impl ShardNode for LocalNode {
    async fn create(&self, shard: ShardId) -> Result<()> {
        self.find_or(shard, Shard::create).await.map(drop)
    }

    async fn open(&self, shard: ShardId) -> Result<()> {
        self.shard(shard).await.map(drop)
    }

    async fn delete_index(&self, uuid: String) -> Result<()> {
        self.on_catalog(move |catalog| catalog.delete_index(&uuid)).await
    }

    async fn write(&self, shard: ShardId, batch: WriteBatch) -> Result<WriteAnswer> {
        Ok(WriteAnswer { results: self.shard(shard).await?.write(batch).await?, copies: 1 })
    }

    async fn get(&self, shard: ShardId, ids: Vec<String>) -> Result<Vec<Option<StoredDocument>>> {
        self.shard(shard).await?.get(ids).await
    }

    async fn maintain(&self, shard: ShardId, task: Maintenance) -> Result<u32> {
        self.shard(shard).await?.maintain(task).await.map(|()| 1)
    }

    async fn stats(&self, shard: ShardId) -> Result<ShardStats> {
        Ok(self.shard(shard).await?.shard.stats())
    }

    async fn search(&self, shard: ShardId, search: StartSearch) -> Result<SearchStarted> {
        let number = shard.number;
        let shard = &self.shard(shard).await?.shard;
        let snapshot = shard.snapshot();
        self.searches.start(ShardId { index: shard.definition(), number }, snapshot, search).await
    }

    async fn refine(&self, context: ContextId, refinement: Arc<Refinement>) -> Result<ShardAnswer> {
        self.searches.refine(context, refinement).await
    }

    async fn fetch(&self, context: ContextId, docs: Vec<(u32, u32)>) -> Result<Vec<StoredDocument>> {
        self.searches.fetch(context, docs).await
    }

    fn release(&self, contexts: Vec<ContextId>) {
        self.searches.release(contexts);
    }
}
