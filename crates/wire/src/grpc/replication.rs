//! [`Replication`] over gRPC.

use std::sync::Arc;

use async_trait::async_trait;
use shardfold_model::Result;
use tonic::{Request, Response, Status};

use super::chunks::{decode, encode};
use super::proto::ReplicationMessage;
use super::proto::replication_client::ReplicationClient;
use super::proto::replication_server::{self, ReplicationServer};
use super::{GrpcServer, MAX_MESSAGE_BYTES, PeerChannel, reply};
use crate::{Envelope, Receipt, Replication};

struct Service(Arc<dyn Replication>);

impl GrpcServer {
    pub fn with_replication(self, node: Arc<dyn Replication>) -> Self {
        self.with(ReplicationServer::new(Service(node)).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }
}

#[async_trait]
impl Replication for PeerChannel {
    async fn deliver(&self, envelope: Envelope) -> Result<Receipt> {
        let mut client = ReplicationClient::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        decode(&self.message(client.deliver(ReplicationMessage { content: encode(&envelope)? }).await)?.content)
    }
}

#[async_trait]
impl replication_server::Replication for Service {
    async fn deliver(&self, request: Request<ReplicationMessage>) -> Result<Response<ReplicationMessage>, Status> {
        reply(async {
            let envelope = decode(&request.into_inner().content)?;
            Ok(ReplicationMessage { content: encode(&self.0.deliver(envelope).await?)? })
        })
        .await
    }
}
