//! The calls between coordinators, and both sides of their gRPC form.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use shardfold_model::Result;
use tonic::{Request, Response, Status};

use super::proto::coordinator_client::CoordinatorClient;
use super::proto::coordinator_server::{self, CoordinatorServer};
use super::proto::{ClearScrollsResponse, Empty, Json, ReachRequest};
use super::{GrpcServer, MAX_MESSAGE_BYTES, PeerChannel, reply};

/// Requests and pages are JSON that only coordinators read.
#[async_trait]
pub trait CoordinatorNode: Send + Sync {
    /// Returns once the node has this version of the metadata.
    async fn reach(&self, version: u64) -> Result<()>;

    /// The next page of a scroll that this node opened.
    async fn scroll(&self, request: Bytes) -> Result<Bytes>;

    /// Returns how many were open.
    async fn clear_scrolls(&self, request: Bytes) -> Result<u64>;
}

pub struct RemoteCoordinator(PeerChannel);

struct Service(Arc<dyn CoordinatorNode>);

impl GrpcServer {
    pub fn with_coordinator(self, node: Arc<dyn CoordinatorNode>) -> Self {
        self.with(CoordinatorServer::new(Service(node)).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }
}

impl RemoteCoordinator {
    pub fn new(channel: PeerChannel) -> Self {
        Self(channel)
    }

    fn client(&self) -> CoordinatorClient<PeerChannel> {
        CoordinatorClient::new(self.0.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
}

#[async_trait]
impl CoordinatorNode for RemoteCoordinator {
    async fn reach(&self, version: u64) -> Result<()> {
        self.0.message(self.client().reach(ReachRequest { version }).await).map(drop)
    }

    async fn scroll(&self, request: Bytes) -> Result<Bytes> {
        Ok(self.0.message(self.client().scroll(Json { text: request }).await)?.text)
    }

    async fn clear_scrolls(&self, request: Bytes) -> Result<u64> {
        Ok(self.0.message(self.client().clear_scrolls(Json { text: request }).await)?.freed)
    }
}

#[async_trait]
impl coordinator_server::Coordinator for Service {
    async fn reach(&self, request: Request<ReachRequest>) -> Result<Response<Empty>, Status> {
        reply(async { self.0.reach(request.into_inner().version).await.map(|()| Empty {}) }).await
    }

    async fn scroll(&self, request: Request<Json>) -> Result<Response<Json>, Status> {
        reply(async { self.0.scroll(request.into_inner().text).await.map(|text| Json { text }) }).await
    }

    async fn clear_scrolls(&self, request: Request<Json>) -> Result<Response<ClearScrollsResponse>, Status> {
        reply(async { Ok(ClearScrollsResponse { freed: self.0.clear_scrolls(request.into_inner().text).await? }) })
            .await
    }
}
