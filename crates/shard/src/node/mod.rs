//! All the shards of this process.

mod catalog;
mod reconcile;
mod scrub;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod timer;
mod transfer;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use shardfold_agg_core::limits::MemoryPool;
use shardfold_agg_core::search::{Refinement, ShardAnswer};
use shardfold_cluster::{Metadata, ScrubSchedule, keep_running};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{
    Checksum, ContextId, Envelope, Maintenance, Message, Receipt, Replication, ReportsShards, SearchStarted, ShardId,
    ShardKey, ShardNode, ShardsReport, StartSearch, StoredDocument, WriteAnswer, WriteBatch,
};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::Cluster;
use crate::copy::{Hosted, ShardCopy};
use crate::search::Searches;
use crate::workers::{Workers, internal};
use catalog::Catalog;
pub(crate) use catalog::{LOCK_FILE, stored_shards};

#[derive(Debug, Clone)]
pub struct NodeOptions {
    /// What indexing buffers and caches share. The buffers may take a quarter, and the caches what they leave.
    pub memory_bytes: usize,
    pub request_memory: Arc<MemoryPool>,
}

pub struct LocalNode {
    catalog: Arc<Catalog>,
    workers: Arc<Workers>,
    searches: Searches,
    request_memory: Arc<MemoryPool>,
    cluster: OnceLock<Arc<dyn Cluster>>,
}

impl LocalNode {
    /// Takes `dir` for this process alone. Call it inside a tokio runtime.
    pub fn open(dir: &Path, options: NodeOptions) -> Result<Arc<Self>> {
        let runtime = Handle::try_current().map_err(internal)?;
        let indexing_bytes = options.memory_bytes / 4;
        let node = Arc::new(Self {
            catalog: Arc::new(Catalog::open(dir)?),
            workers: Arc::new(Workers::new(indexing_bytes)),
            searches: Searches::new(options.memory_bytes, options.request_memory.clone()),
            request_memory: options.request_memory,
            cluster: OnceLock::new(),
        });
        let (weak, workers) = (Arc::downgrade(&node), node.workers.clone());
        runtime.spawn(keep_running(move || timer::run(weak.clone(), workers.clone())));
        Ok(node)
    }

    /// From now on, keeps the copies that the cluster's metadata gives this node. Call it once.
    pub fn join(self: &Arc<Self>, cluster: Arc<dyn Cluster>) {
        let (cluster, stored) = (self.cluster.get_or_init(|| cluster).clone(), self.catalog.stored_shards());
        let metadata = cluster.metadata();
        self.reconcile(&Metadata::default(), &metadata, &stored);
        let (node, versions) = (Arc::downgrade(self), cluster.watch());
        tokio::spawn(keep_running(move || scrub::run(node.clone(), ScrubSchedule::new(versions.clone()))));
        let node = Arc::downgrade(self);
        tokio::spawn(keep_running(move || {
            reconcile::run(node.clone(), cluster.clone(), metadata.clone(), stored.clone())
        }));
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

    fn cluster(&self) -> Result<&Arc<dyn Cluster>> {
        self.cluster.get().ok_or_else(|| Error::new(ErrorKind::ShardUnavailable, "the node is starting"))
    }

    /// The copy, once it may answer a search.
    async fn serving(&self, id: &ShardId) -> Result<Arc<Hosted>> {
        let hosted = self.copy(id).await?.serving().await?;
        hosted.shard.adopt(&id.index);
        Ok(hosted)
    }

    async fn copy(&self, id: &ShardId) -> Result<Arc<ShardCopy>> {
        match self.catalog.find(&id.index.uuid, id.number) {
            Some(copy) => Ok(copy),
            None => self.find_copy(key(id)).await,
        }
    }

    /// Also one that is not assigned to this node, which refuses its calls.
    async fn find_copy(&self, key: ShardKey) -> Result<Arc<ShardCopy>> {
        if let Some(copy) = self.catalog.find(&key.uuid, key.number) {
            return Ok(copy);
        }
        let cluster = self.cluster()?;
        let check_known = || cluster.metadata().copies(&key.index, &key.uuid, key.number).map(drop);
        if check_known().is_err() {
            cluster.catch_up().await?;
            check_known()?;
        }
        self.add_copy(key)
    }

    fn add_copy(&self, key: ShardKey) -> Result<Arc<ShardCopy>> {
        let cluster = self.cluster()?.clone();
        self.catalog.find_or_add(&key, |folder| ShardCopy::new(key.clone(), folder, cluster, self.workers.clone()))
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
    async fn open(&self, shard: ShardId) -> Result<()> {
        self.serving(&shard).await.map(drop)
    }

    async fn delete_index(&self, uuid: String) -> Result<()> {
        self.on_catalog(move |catalog| catalog.delete_index(&uuid)).await
    }

    async fn write(&self, shard: ShardId, batch: WriteBatch) -> Result<WriteAnswer> {
        self.copy(&shard).await?.write(&shard, batch).await
    }

    async fn get(&self, shard: ShardId, ids: Vec<String>) -> Result<Vec<Option<StoredDocument>>> {
        self.copy(&shard).await?.get(ids, self.request_memory.reservation()).await
    }

    async fn maintain(&self, shard: ShardId, task: Maintenance) -> Result<u32> {
        self.copy(&shard).await?.maintain(&shard, task).await
    }

    async fn search(&self, shard: ShardId, search: StartSearch) -> Result<SearchStarted> {
        // A pinned view stays right even if its copy has since moved away or fallen behind.
        if let Some(snapshot) = self.searches.pinned_view(&search) {
            self.cluster()?.metadata().copies(&shard.index.name, &shard.index.uuid, shard.number)?;
            return self.searches.start(shard, snapshot, search).await;
        }
        let number = shard.number;
        let shard = &self.serving(&shard).await?.shard;
        let (snapshot, _timed) = (shard.snapshot(), shard.meters.queries.start());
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

#[async_trait]
impl Replication for LocalNode {
    async fn deliver(&self, Envelope { shard, metadata_version, message }: Envelope) -> Result<Receipt> {
        let cluster = self.cluster()?;
        if cluster.metadata().version < metadata_version {
            cluster.catch_up().await?;
        }
        match message {
            Message::Order(session, order) => return self.find_copy(shard).await?.obey(session, order).await,
            Message::CatchUp => {}
            Message::Vouch { node, epoch, copies } => {
                self.find_copy(shard).await?.vouch(&node.as_str().into(), epoch, &copies)?;
            }
            Message::Reattach { node } => self.find_copy(shard).await?.reattach(&node.as_str().into()),
        }
        Ok(Receipt::Done)
    }
}

#[async_trait]
impl ReportsShards for LocalNode {
    async fn checksums(&self, uuids: &BTreeSet<String>) -> Vec<(String, u32, Checksum)> {
        let wanted =
            |copy: &Arc<ShardCopy>| Some((uuids.get(&copy.key.uuid)?.clone(), copy.key.number, copy.hosted()?));
        let mut found = Vec::new();
        for (uuid, number, hosted) in self.catalog.collect(wanted) {
            found.extend(hosted.on_disk(|shard| shard.checksum()).await.map(|checksum| (uuid, number, checksum)));
        }
        found
    }

    fn report(&self) -> ShardsReport {
        let copies = self.catalog.collect(|copy| copy.report());
        ShardsReport { copies, indexing_memory: self.workers.memory.usage(), ..self.searches.report() }
    }
}

fn key(ShardId { index, number }: &ShardId) -> ShardKey {
    ShardKey { index: index.name.clone(), uuid: index.uuid.clone(), number: *number }
}
