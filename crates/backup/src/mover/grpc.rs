//! [`Mover`] over gRPC.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;
use shardfold_model::Result;
use shardfold_wire::proto::BackupMessage;
use shardfold_wire::proto::backup_client::BackupClient;
use shardfold_wire::proto::backup_server::{Backup, BackupServer};
use shardfold_wire::{MAX_MESSAGE_BYTES, PeerChannel, reply};
use tonic::{Request, Response, Status};

use super::{Check, Download, LocalMover, Mover, Upload, Uploaded};

pub(crate) struct RemoteMover(pub PeerChannel);

type Reply = Result<Response<BackupMessage>, Status>;

impl LocalMover {
    /// For the node's gRPC server.
    pub fn service(self: &Arc<Self>) -> BackupServer<Self> {
        BackupServer::from_arc(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
}

#[async_trait]
impl Backup for LocalMover {
    async fn check(&self, request: Request<BackupMessage>) -> Reply {
        reply(async { encode(&Mover::check(self, decode(request.get_ref())?).await?) }).await
    }

    async fn upload(&self, request: Request<BackupMessage>) -> Reply {
        reply(async { encode(&Mover::upload(self, decode(request.get_ref())?).await?) }).await
    }

    async fn download(&self, request: Request<BackupMessage>) -> Reply {
        reply(async { encode(&Mover::download(self, decode(request.get_ref())?).await?) }).await
    }
}

#[async_trait]
impl Mover for RemoteMover {
    async fn check(&self, request: Check) -> Result<()> {
        decode(&self.0.message(self.client().check(encode(&request)?).await)?)
    }

    async fn upload(&self, request: Upload) -> Result<Uploaded> {
        decode(&self.0.message(self.client().upload(encode(&request)?).await)?)
    }

    async fn download(&self, request: Download) -> Result<()> {
        decode(&self.0.message(self.client().download(encode(&request)?).await)?)
    }
}

impl RemoteMover {
    fn client(&self) -> BackupClient<PeerChannel> {
        BackupClient::new(self.0.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
}

fn encode(value: &impl Serialize) -> Result<BackupMessage> {
    Ok(BackupMessage { json: serde_json::to_vec(value)?.into() })
}

fn decode<T: DeserializeOwned>(message: &BackupMessage) -> Result<T> {
    Ok(serde_json::from_slice(&message.json)?)
}
