//! The shards' side.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use shardfold_agg_core::search::Refinement;
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, ErrorKind, Result};
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use super::convert::required;
use super::definitions::Definitions;
use super::proto::{self, AnswerChunk, Empty, shard_node_server};
use super::status::to_status;
use super::{
    CONNECTION_WINDOW_BYTES, MAX_MESSAGE_BYTES, PROTOCOL_HEADER, PROTOCOL_VERSION, STREAM_WINDOW_BYTES, chunks,
};
use crate::{Operation, SearchStarted, ShardNode, WriteBatch};

/// Pings find a coordinator that vanished without closing its connection, and so cancel its calls.
const PING_INTERVAL: Duration = Duration::from_secs(30);

/// Serves `node` until `shutdown` completes and the calls in progress have ended.
pub async fn serve(
    node: Arc<dyn ShardNode>,
    listener: TcpListener,
    shutdown: impl Future<Output = ()> + Send,
) -> Result<()> {
    let service = shard_node_server::ShardNodeServer::new(Service { node, definitions: Definitions::new() })
        .max_decoding_message_size(MAX_MESSAGE_BYTES);
    let connections = TcpIncoming::from(listener).with_nodelay(Some(true));
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .serve_with_incoming_shutdown(InterceptedService::new(service, check_protocol), connections, shutdown)
        .await
        .map_err(|error| Error::internal(format!("the gRPC server failed: {error}")))
}

fn check_protocol(request: Request<()>) -> Result<Request<()>, Status> {
    let theirs = request.metadata().get(PROTOCOL_HEADER).and_then(|version| version.to_str().ok()).unwrap_or("none");
    if theirs != PROTOCOL_VERSION {
        let reason = format!(
            "the shard's node speaks protocol [{PROTOCOL_VERSION}], not [{theirs}]; run one release on all nodes"
        );
        return Err(to_status(Error::new(ErrorKind::ShardUnavailable, reason)));
    }
    Ok(request)
}

struct Service {
    node: Arc<dyn ShardNode>,
    definitions: Definitions<Arc<IndexDefinition>>,
}

type Reply<T> = Result<Response<T>, Status>;
type Messages<T> = BoxStream<'static, Result<T, Status>>;

async fn reply<T>(call: impl Future<Output = Result<T>>) -> Reply<T> {
    call.await.map(Response::new).map_err(to_status)
}

async fn acknowledge(call: impl Future<Output = Result<()>>) -> Reply<Empty> {
    Ok(reply(call).await?.map(|()| Empty {}))
}

#[async_trait]
impl shard_node_server::ShardNode for Service {
    type GetStream = Messages<proto::GetResponse>;
    type SearchStream = Messages<AnswerChunk>;
    type RefineStream = Messages<AnswerChunk>;
    type FetchStream = Messages<proto::Document>;

    async fn create(&self, request: Request<proto::Shard>) -> Reply<Empty> {
        acknowledge(async { self.node.create(self.definitions.decode(Some(request.into_inner()))?).await }).await
    }

    async fn open(&self, request: Request<proto::Shard>) -> Reply<Empty> {
        acknowledge(async { self.node.open(self.definitions.decode(Some(request.into_inner()))?).await }).await
    }

    async fn delete_index(&self, request: Request<proto::DeleteIndexRequest>) -> Reply<Empty> {
        let uuid = request.into_inner().index_uuid;
        self.definitions.forget(&uuid);
        acknowledge(self.node.delete_index(uuid)).await
    }

    async fn write(&self, request: Request<proto::WriteRequest>) -> Reply<proto::WriteResponse> {
        reply(async {
            let request = request.into_inner();
            let refresh = request.refresh().into();
            let operations = request.operations.into_iter().map(Operation::try_from).collect::<Result<_>>()?;
            let shard = self.definitions.decode(request.shard)?;
            let results = self.node.write(shard, WriteBatch { operations, refresh }).await?;
            Ok(proto::WriteResponse { items: results.into_iter().map(Into::into).collect() })
        })
        .await
    }

    async fn get(&self, request: Request<proto::GetRequest>) -> Reply<Self::GetStream> {
        reply(async {
            let request = request.into_inner();
            let found = self.node.get(self.definitions.decode(request.shard)?, request.ids).await?;
            Ok(stream::iter(found).map(|found| Ok(proto::GetResponse { document: found.map(Into::into) })).boxed())
        })
        .await
    }

    async fn maintain(&self, request: Request<proto::MaintainRequest>) -> Reply<Empty> {
        acknowledge(async {
            let request = request.into_inner();
            self.node.maintain(self.definitions.decode(request.shard)?, required(request.task, "task")?.into()).await
        })
        .await
    }

    async fn stats(&self, request: Request<proto::Shard>) -> Reply<proto::ShardStats> {
        reply(async { Ok(self.node.stats(self.definitions.decode(Some(request.into_inner()))?).await?.into()) }).await
    }

    async fn search(&self, request: Request<proto::SearchRequest>) -> Reply<Self::SearchStream> {
        reply(async {
            let mut request = request.into_inner();
            let shard = self.definitions.decode(request.shard.take())?;
            let started = self.node.search(shard, request.try_into()?).await?;
            chunks::split(matches!(&started, SearchStarted::Answered(answer) if answer.is_large()), started).await
        })
        .await
    }

    async fn refine(&self, request: Request<proto::RefineRequest>) -> Reply<Self::RefineStream> {
        reply(async {
            let request = request.into_inner();
            let refinement: Arc<Refinement> = chunks::decode(&request.refinement)?;
            let answer = self.node.refine(required(request.context, "context")?.into(), refinement).await?;
            chunks::split(answer.is_large(), answer).await
        })
        .await
    }

    async fn fetch(&self, request: Request<proto::FetchRequest>) -> Reply<Self::FetchStream> {
        reply(async {
            let request = request.into_inner();
            let docs = request.docs.iter().map(|address| (address.segment, address.doc)).collect();
            let documents = self.node.fetch(required(request.context, "context")?.into(), docs).await?;
            Ok(stream::iter(documents).map(|document| Ok(document.into())).boxed())
        })
        .await
    }

    async fn release(&self, request: Request<proto::ReleaseRequest>) -> Reply<Empty> {
        self.node.release(request.into_inner().contexts.into_iter().map(Into::into).collect());
        Ok(Response::new(Empty {}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grpc::status::from_status;

    #[test]
    fn another_protocol_version_is_refused() {
        let mut request = Request::new(());
        request.metadata_mut().insert(PROTOCOL_HEADER, "999".parse().unwrap());
        let error = from_status(&check_protocol(request).unwrap_err(), "node");
        assert!(error.reason.contains("[999]"), "{error}");
    }
}
