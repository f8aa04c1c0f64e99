//! The coordinator's side.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{Stream, TryStreamExt, future};
use parking_lot::Mutex;
use prost::Message;
use shardfold_agg_core::limits::MemoryPool;
use shardfold_agg_core::search::{Refinement, ShardAnswer};
use shardfold_model::Result;
use tokio::runtime::Handle;
use tonic::{Response, Status};

use super::definitions::Definitions;
use super::proto::{self, shard_node_client::ShardNodeClient, write_request::Refresh};
use super::{MAX_MESSAGE_BYTES, PeerChannel, rounds};
use crate::{
    Answers, ContextId, Maintenance, SearchStarted, ShardId, ShardNode, StartSearch, StoredDocument, WriteAnswer,
    WriteBatch, Written,
};

/// A node behind a socket, from [`Peers`](super::Peers).
pub struct RemoteNode {
    pub(super) channel: PeerChannel,
    pub(super) definitions: Definitions<Bytes>,
    /// The definitions that the node is thought to have.
    pub(super) delivered: Arc<Definitions<()>>,
    /// The contexts that it has yet to be told to free.
    pub(super) released: Arc<Mutex<HashSet<ContextId>>>,
    pub(super) runtime: Handle,
    /// Pays for answers while they arrive.
    pub(super) memory: Arc<MemoryPool>,
}

impl RemoteNode {
    pub(super) fn new(channel: PeerChannel, memory: Arc<MemoryPool>) -> Self {
        Self {
            channel,
            definitions: Definitions::new(),
            delivered: Arc::new(Definitions::new()),
            released: Arc::default(),
            runtime: Handle::current(),
            memory,
        }
    }

    pub(super) fn client(&self) -> ShardNodeClient<PeerChannel> {
        ShardNodeClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    fn message<T>(&self, response: Result<Response<T>, Status>) -> Result<T> {
        self.channel.message(response)
    }

    /// Charges the messages until the stream is dropped.
    fn charged<T: Message>(&self, messages: impl Stream<Item = Result<T>>) -> impl Stream<Item = Result<T>> {
        let (mut memory, mut bytes) = (self.memory.reservation(), 0);
        messages.and_then(move |message| {
            bytes += message.encoded_len();
            future::ready(memory.add_if_large(bytes - memory.bytes()).map(|()| message))
        })
    }
}

#[async_trait]
impl ShardNode for RemoteNode {
    async fn open(&self, shard: ShardId) -> Result<()> {
        self.message(self.client().open(self.definitions.encode(shard)?).await).map(drop)
    }

    async fn delete_index(&self, uuid: String) -> Result<()> {
        self.definitions.forget(&uuid);
        self.message(self.client().delete_index(proto::DeleteIndexRequest { index_uuid: uuid }).await).map(drop)
    }

    async fn write(&self, shard: ShardId, batch: WriteBatch) -> Result<WriteAnswer> {
        let request = proto::WriteRequest {
            shard: Some(self.definitions.encode(shard)?),
            operations: batch.operations.into_iter().map(Into::into).collect(),
            refresh: Refresh::from(batch.refresh).into(),
            epoch: batch.epoch,
            retried: batch.retried,
        };
        let proto::WriteResponse { items, copies } = self.message(self.client().write(request).await)?;
        Ok(WriteAnswer { results: items.into_iter().map(Written::try_from).collect(), copies })
    }

    async fn get(&self, shard: ShardId, ids: Vec<String>) -> Result<Vec<Option<StoredDocument>>> {
        let request = proto::GetRequest { shard: Some(self.definitions.encode(shard)?), ids };
        let found = self.channel.stream(self.client().get(request).await)?;
        self.charged(found).map_ok(|found| found.document.map(Into::into)).try_collect().await
    }

    async fn maintain(&self, shard: ShardId, task: Maintenance) -> Result<u32> {
        let request = proto::MaintainRequest { shard: Some(self.definitions.encode(shard)?), task: Some(task.into()) };
        Ok(self.message(self.client().maintain(request).await)?.copies)
    }

    async fn search(&self, shard: ShardId, search: StartSearch) -> Result<SearchStarted> {
        rounds::only(self.first_round(vec![(shard, search)])).await
    }

    async fn refine(&self, context: ContextId, refinement: Arc<Refinement>) -> Result<ShardAnswer> {
        rounds::only(self.later_round(vec![context], &refinement)).await
    }

    fn search_all(self: Arc<Self>, searches: Vec<(ShardId, StartSearch)>) -> Answers<SearchStarted> {
        self.first_round(searches)
    }

    fn refine_all(self: Arc<Self>, contexts: Vec<ContextId>, refinement: Arc<Refinement>) -> Answers<ShardAnswer> {
        self.later_round(contexts, &refinement)
    }

    async fn fetch(&self, context: ContextId, docs: Vec<(u32, u32)>) -> Result<Vec<StoredDocument>> {
        let docs = docs.into_iter().map(|(segment, doc)| proto::fetch_request::Address { segment, doc }).collect();
        let request = proto::FetchRequest { context: Some(context.into()), docs };
        let documents = self.channel.stream(self.client().fetch(request).await)?;
        self.charged(documents).map_ok(StoredDocument::from).try_collect().await
    }

    fn release(&self, contexts: Vec<ContextId>) {
        self.release_soon(contexts);
    }
}
