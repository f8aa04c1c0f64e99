//! One round of a search on one node: every shard that was asked gets an answer or an error, once.

use std::collections::BTreeSet;
use std::mem;
use std::time::Instant;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use shardfold_model::{Error, Result};
use shardfold_wire::{Answers, ContextId};

use super::rounds::until;
use crate::placement::Link;

pub struct NodeCall<T> {
    link: Link,
    answers: Answers<T>,
    asked: u32,
    /// The places of the shards that have yet to answer.
    waiting: BTreeSet<u32>,
    cutoff: Option<Instant>,
    timed_from: Option<Instant>,
}

impl<T: Send + 'static> NodeCall<T> {
    pub fn new(link: Link, contexts: &[ContextId], answers: Answers<T>) -> Self {
        let waiting = contexts.iter().map(|context| context.shard).collect();
        Self { link, answers, asked: contexts.len() as u32, waiting, cutoff: None, timed_from: None }
    }

    /// The shards that have not answered by then time out.
    pub fn until(self, cutoff: Option<Instant>) -> Self {
        Self { cutoff, ..self }
    }

    /// Its time counts as the node's latency.
    pub fn timed(self) -> Self {
        Self { timed_from: Some(Instant::now()), ..self }
    }

    pub fn into_stream(self) -> BoxStream<'static, (u32, Result<T>)> {
        let next = |mut call: Self| async move {
            if call.waiting.is_empty() { None } else { Some((stream::iter(call.next().await), call)) }
        };
        stream::unfold(self, next).flatten().boxed()
    }

    async fn next(&mut self) -> Vec<(u32, Result<T>)> {
        let error = match until(self.cutoff, self.link.call(self.waiting.len() as u32, self.answers.try_next())).await {
            Ok(Some((place, answer))) if self.waiting.remove(&place) => {
                if let Some(start) = self.timed_from.filter(|_| self.waiting.is_empty() && answer.is_ok()) {
                    self.link.record_latency(start.elapsed() / self.asked);
                }
                return vec![(place, answer)];
            }
            Ok(_) => Error::internal("a node did not answer for the shards that it was asked about"),
            Err(error) => error,
        };
        mem::take(&mut self.waiting).into_iter().map(|place| (place, Err(error.clone()))).collect()
    }
}
