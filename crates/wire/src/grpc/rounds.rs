//! Both sides of the rounds of a search. A round is one call to each node, however many shards it has.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use shardfold_agg_core::limits::MemoryPool;
use shardfold_agg_core::search::{Refinement, SearchRequest, ShardAnswer};
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, Result};
use tokio::time::sleep;

use super::convert::required;
use super::definitions::Definitions;
use super::{RemoteNode, chunks, proto};
use crate::{Answers, ContextId, SearchStarted, ShardId, ShardNode, StartSearch, Visible, run_blocking};

/// How long released contexts wait for another search to take them along.
const RELEASE_DELAY: Duration = Duration::from_millis(50);

/// A node that is away for longer than these cover lets the contexts expire.
const RELEASE_TRIES: usize = 10;
const RELEASE_PAUSE: Duration = Duration::from_secs(3);

impl RemoteNode {
    pub(super) fn first_round(&self, searches: Vec<(ShardId, StartSearch)>) -> Answers<SearchStarted> {
        let indices: HashMap<_, _> =
            searches.iter().map(|(shard, search)| (search.context.shard, shard.index.clone())).collect();
        let (request, mut client, channel) = (self.search_request(searches), self.client(), self.channel.clone());
        let released = self.released.clone();
        let call = async move {
            let taken_along: Vec<_> = released.lock().iter().copied().collect();
            let request =
                proto::SearchRequest { released: taken_along.iter().map(|&id| id.into()).collect(), ..request? };
            let chunks = channel.stream(client.search(request).await)?;
            let mut released = released.lock();
            taken_along.iter().for_each(|id| _ = released.remove(id));
            Ok(chunks)
        };
        let delivered = self.delivered.clone();
        let note = move |(place, started): &(u32, Result<SearchStarted>)| match (indices.get(place), started) {
            (Some(index), Ok(_)) => delivered.remember(index),
            (Some(index), Err(_)) => delivered.forget(&index.uuid),
            (None, _) => {}
        };
        chunks::join(call.try_flatten_stream(), self.memory.clone()).inspect_ok(note).boxed()
    }

    pub(super) fn later_round(&self, contexts: Vec<ContextId>, refinement: &Refinement) -> Answers<ShardAnswer> {
        let (refinement, mut client, channel) = (chunks::encode(refinement), self.client(), self.channel.clone());
        let contexts = contexts.into_iter().map(Into::into).collect();
        let call = async move {
            channel.stream(client.refine(proto::RefineRequest { contexts, refinement: refinement? }).await)
        };
        chunks::join(call.try_flatten_stream(), self.memory.clone())
    }

    pub(super) fn release_soon(&self, contexts: Vec<ContextId>) {
        let mut released = self.released.lock();
        if released.is_empty() {
            let (released, mut client) = (self.released.clone(), self.client());
            self.runtime.spawn(async move {
                sleep(RELEASE_DELAY).await;
                let contexts: Vec<_> = released.lock().drain().map(Into::into).collect();
                for _ in (0..RELEASE_TRIES).filter(|_| !contexts.is_empty()) {
                    match client.release(proto::ReleaseRequest { contexts: contexts.clone() }).await {
                        Ok(_) => break,
                        Err(_) => sleep(RELEASE_PAUSE).await,
                    }
                }
            });
        }
        released.extend(contexts);
    }

    fn search_request(&self, searches: Vec<(ShardId, StartSearch)>) -> Result<proto::SearchRequest> {
        let micros = |duration: Duration| u64::try_from(duration.as_micros()).unwrap_or(u64::MAX);
        let (mut message, mut previous) = (proto::SearchRequest::default(), None::<Arc<SearchRequest>>);
        for (shard, search) in searches {
            if previous.replace(search.request.clone()).is_none_or(|previous| !Arc::ptr_eq(&previous, &search.request))
            {
                message.requests.push(search.request.encode().into());
                message.is_large |= search.request.is_large();
            }
            // A pinned search has no second try.
            let is_known = !search.resume && self.delivered.has(&shard.index);
            let mut shard = self.definitions.encode(shard)?;
            if is_known {
                shard.definition.clear();
            }
            message.searches.push(proto::ShardSearch {
                shard: Some(shard),
                context: Some(search.context.into()),
                request: message.requests.len() as u32 - 1,
                visible: search.visible.map(|visible| visible.json().to_string()),
                shards_on_node: search.shards_on_node,
                micros_left: search.time_left.map(micros),
                keep_alive_micros: micros(search.keep_alive),
                resume: search.resume,
            });
        }
        Ok(message)
    }
}

/// The shards' side of the first round.
pub(super) async fn search(
    node: Arc<dyn ShardNode>,
    definitions: &Definitions<Arc<IndexDefinition>>,
    message: proto::SearchRequest,
    memory: Arc<MemoryPool>,
) -> Result<Answers<SearchStarted>> {
    node.release(message.released.into_iter().map(Into::into).collect());
    let decode = move || -> Result<Vec<_>> {
        let decode = |request: &Bytes| SearchRequest::decode(request, memory.reservation()).map(Arc::new);
        message.requests.iter().map(decode).collect()
    };
    let requests = if message.is_large { run_blocking(decode).await? } else { decode()? };
    let (mut searches, mut refusals) = (Vec::new(), Vec::new());
    for search in message.searches {
        let visible = search.visible.map(|json| Visible::parse(serde_json::from_str(&json)?)).transpose()?;
        let start = StartSearch {
            context: required(search.context, "context")?.into(),
            request: required(requests.get(search.request as usize), "request")?.clone(),
            visible: visible.map(Arc::new),
            shards_on_node: search.shards_on_node,
            time_left: search.micros_left.map(Duration::from_micros),
            keep_alive: Duration::from_micros(search.keep_alive_micros),
            resume: search.resume,
        };
        match definitions.decode(search.shard) {
            Ok(shard) => searches.push((shard, start)),
            Err(error) => refusals.push(Ok((start.context.shard, Err(error)))),
        }
    }
    Ok(stream::iter(refusals).chain(node.search_all(searches)).boxed())
}

/// The answer of a round that asked one shard.
pub(super) async fn only<T>(mut answers: Answers<T>) -> Result<T> {
    answers.try_next().await?.ok_or_else(|| Error::internal("a shard did not answer"))?.1
}
