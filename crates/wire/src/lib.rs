//! The calls that a coordinator makes on shards, and their gRPC form.

mod blocking;
mod connection;
mod grpc;
mod replication;
mod report;
mod search;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use shardfold_agg_core::search::{Refinement, ShardAnswer};
use shardfold_model::Result;
use shardfold_model::index::IndexDefinition;

pub use blocking::{run_blocking, run_uncancelled};
pub use connection::Connection;
pub use grpc::{
    CoordinatorNode, GrpcServer, MAX_MESSAGE_BYTES, PeerChannel, Peers, RemoteCoordinator, RemoteNode, proto, reply,
};
pub use replication::*;
pub use report::*;
pub use search::*;
pub use write::*;

#[derive(Debug, Clone)]
pub struct ShardId {
    /// A shard adopts this definition if it is newer than its own.
    pub index: Arc<IndexDefinition>,
    pub number: u32,
}

/// A node that holds shards, in this process or behind a socket. Dropping a call's future cancels its work,
/// except that a write which has reached the log is completed.
///
/// After an error that [is transient](shardfold_model::ErrorKind::is_transient), ask again, perhaps another node.
/// A write may then have been applied or not.
#[async_trait]
pub trait ShardNode: Send + Sync + 'static {
    /// Returns once the copy can serve and has adopted the definition. The primary of a new shard creates it first.
    async fn open(&self, shard: ShardId) -> Result<()>;

    async fn delete_index(&self, uuid: String) -> Result<()>;

    /// On the primary. Applies the operations in order, and answers once they are durable on every in-sync copy.
    async fn write(&self, shard: ShardId, batch: WriteBatch) -> Result<WriteAnswer>;

    /// The latest version of each document, refreshed or not.
    async fn get(&self, shard: ShardId, ids: Vec<String>) -> Result<Vec<Option<StoredDocument>>>;

    /// On the primary, which has every in-sync copy do it. Returns their number.
    async fn maintain(&self, shard: ShardId, task: Maintenance) -> Result<u32>;

    /// The first round. The shard keeps its view and its collected state until `release`.
    async fn search(&self, shard: ShardId, search: StartSearch) -> Result<SearchStarted>;

    async fn refine(&self, context: ContextId, refinement: Arc<Refinement>) -> Result<ShardAnswer>;

    /// [`search`](Self::search) on many shards, which is one call if the node is remote.
    fn search_all(self: Arc<Self>, searches: Vec<(ShardId, StartSearch)>) -> Answers<SearchStarted> {
        answer_each(searches, move |(shard, search)| {
            let node = self.clone();
            async move { (search.context.shard, node.search(shard, search).await) }
        })
    }

    fn refine_all(self: Arc<Self>, contexts: Vec<ContextId>, refinement: Arc<Refinement>) -> Answers<ShardAnswer> {
        answer_each(contexts, move |context| {
            let (node, refinement) = (self.clone(), refinement.clone());
            async move { (context.shard, node.refine(context, refinement).await) }
        })
    }

    /// The documents at (segment, document) in the context's view.
    async fn fetch(&self, context: ContextId, docs: Vec<(u32, u32)>) -> Result<Vec<StoredDocument>>;

    /// Frees contexts without waiting. Those never released expire.
    fn release(&self, contexts: Vec<ContextId>);
}
