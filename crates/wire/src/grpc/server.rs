//! The shards' side.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use prost::Message;
use shardfold_agg_core::limits::MemoryPool;
use shardfold_agg_core::search::ShardAnswer;
use shardfold_model::Result;
use shardfold_model::index::IndexDefinition;
use tonic::{Request, Response, Status};

use super::convert::required;
use super::definitions::Definitions;
use super::proto::{self, AnswerChunk, Empty, shard_node_server};
use super::{MAX_MESSAGE_BYTES, chunks, reply, rounds};
use crate::{Operation, SearchStarted, ShardNode, WriteAnswer, WriteBatch};

pub fn new(node: Arc<dyn ShardNode>, memory: Arc<MemoryPool>) -> shard_node_server::ShardNodeServer<Service> {
    shard_node_server::ShardNodeServer::new(Service { node, definitions: Definitions::new(), memory })
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
}

pub struct Service {
    node: Arc<dyn ShardNode>,
    definitions: Definitions<Arc<IndexDefinition>>,
    memory: Arc<MemoryPool>,
}

type Reply<T> = Result<Response<T>, Status>;
type Messages<T> = BoxStream<'static, Result<T, Status>>;

async fn acknowledge(call: impl Future<Output = Result<()>>) -> Reply<Empty> {
    Ok(reply(call).await?.map(|()| Empty {}))
}

impl Service {
    /// Holds the memory of `messages` until the last has been taken.
    fn send<T: Message + 'static>(&self, messages: Vec<T>) -> Result<Messages<T>> {
        let mut memory = self.memory.reservation();
        memory.add_if_large(messages.iter().map(Message::encoded_len).sum())?;
        Ok(stream::iter(messages).map(Ok).inspect(move |_| _ = memory.bytes()).boxed())
    }
}

#[async_trait]
impl shard_node_server::ShardNode for Service {
    type GetStream = Messages<proto::GetResponse>;
    type SearchStream = Messages<AnswerChunk>;
    type RefineStream = Messages<AnswerChunk>;
    type FetchStream = Messages<proto::Document>;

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
            let (refresh, mut memory) = (request.refresh().into(), self.memory.reservation());
            // Its coordinator has charged it too, but there may be many coordinators.
            memory.add_if_large(request.encoded_len())?;
            let operations = request.operations.into_iter().map(Operation::try_from).collect::<Result<_>>()?;
            let shard = self.definitions.decode(request.shard)?;
            let batch = WriteBatch { operations, refresh, epoch: request.epoch, retried: request.retried };
            let WriteAnswer { results, copies } = self.node.write(shard, batch).await?;
            Ok(proto::WriteResponse { items: results.into_iter().map(Into::into).collect(), copies })
        })
        .await
    }

    async fn get(&self, request: Request<proto::GetRequest>) -> Reply<Self::GetStream> {
        reply(async {
            let request = request.into_inner();
            let found = self.node.get(self.definitions.decode(request.shard)?, request.ids).await?;
            self.send(found.into_iter().map(|found| proto::GetResponse { document: found.map(Into::into) }).collect())
        })
        .await
    }

    async fn maintain(&self, request: Request<proto::MaintainRequest>) -> Reply<proto::MaintainResponse> {
        reply(async {
            let request = request.into_inner();
            let (shard, task) = (self.definitions.decode(request.shard)?, required(request.task, "task")?.into());
            Ok(proto::MaintainResponse { copies: self.node.maintain(shard, task).await? })
        })
        .await
    }

    async fn search(&self, request: Request<proto::SearchRequest>) -> Reply<Self::SearchStream> {
        reply(async {
            let (node, memory) = (self.node.clone(), self.memory.clone());
            let answers = rounds::search(node, &self.definitions, request.into_inner(), memory).await?;
            let heap_bytes = |started: &SearchStarted| match started {
                SearchStarted::Answered(answer) => answer.heap_bytes(),
                SearchStarted::Skipped => 0,
            };
            Ok(chunks::split(answers, heap_bytes).await)
        })
        .await
    }

    async fn refine(&self, request: Request<proto::RefineRequest>) -> Reply<Self::RefineStream> {
        reply(async {
            let request = request.into_inner();
            let contexts = request.contexts.into_iter().map(Into::into).collect();
            let answers = self.node.clone().refine_all(contexts, chunks::decode(&request.refinement)?);
            Ok(chunks::split(answers, ShardAnswer::heap_bytes).await)
        })
        .await
    }

    async fn fetch(&self, request: Request<proto::FetchRequest>) -> Reply<Self::FetchStream> {
        reply(async {
            let request = request.into_inner();
            let docs = request.docs.iter().map(|address| (address.segment, address.doc)).collect();
            let documents = self.node.fetch(required(request.context, "context")?.into(), docs).await?;
            self.send(documents.into_iter().map(Into::into).collect())
        })
        .await
    }

    async fn release(&self, request: Request<proto::ReleaseRequest>) -> Reply<Empty> {
        self.node.release(request.into_inner().contexts.into_iter().map(Into::into).collect());
        Ok(Response::new(Empty {}))
    }
}
