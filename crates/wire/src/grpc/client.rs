//! The coordinator's side.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use shardfold_agg_core::search::{Refinement, ShardAnswer};
use shardfold_model::{Error, Result};
use tokio::runtime::Handle;
use tonic::metadata::MetadataValue;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status, Streaming};

use super::definitions::Definitions;
use super::proto::{self, shard_node_client::ShardNodeClient, write_request::Refresh};
use super::status::from_status;
use super::{
    CONNECTION_WINDOW_BYTES, MAX_MESSAGE_BYTES, PROTOCOL_HEADER, PROTOCOL_VERSION, STREAM_WINDOW_BYTES, chunks,
};
use crate::{
    ContextId, Maintenance, SearchStarted, ShardId, ShardNode, ShardStats, StartSearch, StoredDocument, WriteBatch,
    Written,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// While calls are open, a node that leaves a ping unanswered for `PING_TIMEOUT` counts as gone.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(20);

/// A node behind a socket. It connects on first use, and again after a failure.
pub struct RemoteNode {
    address: String,
    client: Client,
    definitions: Definitions<Bytes>,
    runtime: Handle,
}

type Client = ShardNodeClient<InterceptedService<Channel, Stamp>>;
type Stamp = fn(Request<()>) -> Result<Request<()>, Status>;

impl RemoteNode {
    /// `address` is `HOST:PORT`. Must be called inside a tokio runtime.
    pub fn new(address: &str) -> Result<Self> {
        let channel = Endpoint::from_shared(format!("http://{address}"))
            .map_err(|_| Error::illegal_argument(format!("[{address}] is not a node's address; write HOST:PORT")))?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .connect_lazy();
        let stamp: Stamp = |mut request| {
            request.metadata_mut().insert(PROTOCOL_HEADER, MetadataValue::from_static(PROTOCOL_VERSION));
            Ok(request)
        };
        let client = ShardNodeClient::with_interceptor(channel, stamp).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Ok(Self { address: address.to_owned(), client, definitions: Definitions::new(), runtime: Handle::current() })
    }

    fn client(&self) -> Client {
        self.client.clone()
    }

    fn message<T>(&self, response: Result<Response<T>, Status>) -> Result<T> {
        response.map(Response::into_inner).map_err(|status| from_status(&status, &self.address))
    }

    fn stream<T>(&self, response: Result<Response<Streaming<T>>, Status>) -> Result<impl Stream<Item = Result<T>>> {
        Ok(self.message(response)?.map_err(|status| from_status(&status, &self.address)))
    }
}

#[async_trait]
impl ShardNode for RemoteNode {
    async fn create(&self, shard: ShardId) -> Result<()> {
        self.message(self.client().create(self.definitions.encode(shard)?).await).map(drop)
    }

    async fn open(&self, shard: ShardId) -> Result<()> {
        self.message(self.client().open(self.definitions.encode(shard)?).await).map(drop)
    }

    async fn delete_index(&self, uuid: String) -> Result<()> {
        self.definitions.forget(&uuid);
        self.message(self.client().delete_index(proto::DeleteIndexRequest { index_uuid: uuid }).await).map(drop)
    }

    async fn write(&self, shard: ShardId, batch: WriteBatch) -> Result<Vec<Result<Written>>> {
        let request = proto::WriteRequest {
            shard: Some(self.definitions.encode(shard)?),
            operations: batch.operations.into_iter().map(Into::into).collect(),
            refresh: Refresh::from(batch.refresh).into(),
        };
        Ok(self.message(self.client().write(request).await)?.items.into_iter().map(Written::try_from).collect())
    }

    async fn get(&self, shard: ShardId, ids: Vec<String>) -> Result<Vec<Option<StoredDocument>>> {
        let request = proto::GetRequest { shard: Some(self.definitions.encode(shard)?), ids };
        let found = self.stream(self.client().get(request).await)?;
        found.map_ok(|found| found.document.map(Into::into)).try_collect().await
    }

    async fn maintain(&self, shard: ShardId, task: Maintenance) -> Result<()> {
        let request = proto::MaintainRequest { shard: Some(self.definitions.encode(shard)?), task: Some(task.into()) };
        self.message(self.client().maintain(request).await).map(drop)
    }

    async fn stats(&self, shard: ShardId) -> Result<ShardStats> {
        self.message(self.client().stats(self.definitions.encode(shard)?).await).map(Into::into)
    }

    async fn search(&self, shard: ShardId, search: StartSearch) -> Result<SearchStarted> {
        let request = proto::SearchRequest::new(self.definitions.encode(shard)?, search);
        let answer = self.stream(self.client().search(request).await)?;
        chunks::join(answer).await
    }

    async fn refine(&self, context: ContextId, refinement: Arc<Refinement>) -> Result<ShardAnswer> {
        let request = proto::RefineRequest { context: Some(context.into()), refinement: chunks::encode(&refinement)? };
        let answer = self.stream(self.client().refine(request).await)?;
        chunks::join(answer).await
    }

    async fn fetch(&self, context: ContextId, docs: Vec<(u32, u32)>) -> Result<Vec<StoredDocument>> {
        let docs = docs.into_iter().map(|(segment, doc)| proto::fetch_request::Address { segment, doc }).collect();
        let request = proto::FetchRequest { context: Some(context.into()), docs };
        let documents = self.stream(self.client().fetch(request).await)?;
        documents.map_ok(StoredDocument::from).try_collect().await
    }

    fn release(&self, contexts: Vec<ContextId>) {
        let mut client = self.client();
        let request = proto::ReleaseRequest { contexts: contexts.into_iter().map(Into::into).collect() };
        self.runtime.spawn(async move {
            if let Err(status) = client.release(request).await {
                tracing::debug!(%status, "could not release search contexts; they will expire");
            }
        });
    }
}
