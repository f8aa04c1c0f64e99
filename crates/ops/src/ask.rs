//! Asks several nodes one question, and answers theirs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardfold_cluster::{Member, NodeId};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::proto::ops_client::OpsClient;
use shardfold_wire::proto::{OpsMessage, ops_server};
use shardfold_wire::{MAX_MESSAGE_BYTES, reply};
use tonic::{Request, Response, Status};

use crate::{NodeReport, Ops, TaskFilter, TaskInfo};

pub struct Reply<T> {
    pub node: Arc<Member>,
    pub answer: Result<T>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Question {
    Report,
    Holdings,
    /// Of the indices with these uuids.
    Checksums(BTreeSet<String>),
    ListTasks(TaskFilter),
    CancelTasks(TaskFilter),
}

impl Ops {
    pub async fn reports(&self, nodes: Vec<Arc<Member>>, timeout: Duration) -> Vec<Reply<NodeReport>> {
        self.ask(nodes, &Question::Report, timeout).await
    }

    pub async fn list_tasks(
        &self,
        nodes: Vec<Arc<Member>>,
        filter: &TaskFilter,
        timeout: Duration,
    ) -> Vec<Reply<Vec<TaskInfo>>> {
        self.ask(nodes, &Question::ListTasks(filter.clone()), timeout).await
    }

    /// Also lists the chosen tasks that cannot be cancelled.
    pub async fn cancel_tasks(
        &self,
        nodes: Vec<Arc<Member>>,
        filter: &TaskFilter,
        timeout: Duration,
    ) -> Vec<Reply<Vec<TaskInfo>>> {
        self.ask(nodes, &Question::CancelTasks(filter.clone()), timeout).await
    }

    /// For the node's gRPC server.
    pub fn service(self: &Arc<Self>) -> ops_server::OpsServer<Self> {
        ops_server::OpsServer::from_arc(self.clone())
    }

    /// One reply for each node, in their order.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        nodes: Vec<Arc<Member>>,
        question: &Question,
        timeout: Duration,
    ) -> Vec<Reply<T>> {
        let ask = |node: Arc<Member>| async move {
            let json = match node.id == *self.id() {
                true => self.answer(question).await,
                false => self.ask_peer(&node, question, timeout).await,
            };
            let named =
                |error: Error| Error { reason: format!("no report from node [{}]: {error}", node.name), ..error };
            Reply { answer: json.and_then(|json| decode(&json)).map_err(named), node }
        };
        join_all(nodes.into_iter().map(ask)).await
    }

    async fn ask_peer(&self, node: &Member, question: &Question, timeout: Duration) -> Result<OpsMessage> {
        let channel = self.peers.channel(&node.addresses.grpc)?;
        let mut client = OpsClient::new(channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let answer = tokio::time::timeout(timeout, client.ask(encode(&(&node.id, question))?)).await;
        channel.message(answer.map_err(|_| Error::new(ErrorKind::Timeout, format!("it was silent for {timeout:?}")))?)
    }

    async fn answer(&self, question: &Question) -> Result<OpsMessage> {
        match question {
            Question::Report => encode(&self.own_report().await?),
            Question::Holdings => encode(&self.own_holdings()),
            Question::Checksums(uuids) => encode(&self.shards.checksums(uuids).await),
            Question::ListTasks(filter) => encode(&self.tasks.list(filter)),
            Question::CancelTasks(filter) => encode(&self.tasks.cancel(filter)),
        }
    }
}

#[async_trait]
impl ops_server::Ops for Ops {
    async fn ask(&self, request: Request<OpsMessage>) -> Result<Response<OpsMessage>, Status> {
        reply(async {
            let (addressee, question): (NodeId, Question) = decode(request.get_ref())?;
            if addressee != *self.id() {
                return Err(Error::new(ErrorKind::NodeUnreachable, "another node has taken its address"));
            }
            self.answer(&question).await
        })
        .await
    }
}

fn encode(value: &impl Serialize) -> Result<OpsMessage> {
    Ok(OpsMessage { json: serde_json::to_vec(value)?.into() })
}

fn decode<T: DeserializeOwned>(message: &OpsMessage) -> Result<T> {
    serde_json::from_slice(&message.json).map_err(|error| Error::internal(format!("an unreadable message: {error}")))
}
