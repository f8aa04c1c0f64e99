//! Searches.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_agg_core::search::{SearchRequest, ShardAnswer};
use shardfold_model::Result;
use shardfold_model::query::Query;

/// How many shards of a node work on one search at once.
const CONCURRENT_SHARDS: usize = 64;

/// What shards answer, each with its place in the search, as they finish. An error of the stream itself stands for all
/// that have not answered.
pub type Answers<T> = BoxStream<'static, Result<(u32, Result<T>)>>;

/// Names a shard's pinned view and collected state. The coordinator chooses it, so that it can release a search
/// whose answer never came.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ContextId {
    pub search: u128,
    /// The shard's place among those of the search.
    pub shard: u32,
}

#[derive(Clone)]
pub struct StartSearch {
    pub context: ContextId,
    pub request: Arc<SearchRequest>,
    /// Confines the whole search, `global` included, as the filter of an alias does.
    pub visible: Option<Arc<Visible>>,
    /// How many shards the search uses on this node's machine, which share its cores.
    pub shards_on_node: u32,
    /// What is left of the request's timeout.
    pub time_left: Option<Duration>,
    /// How long the context may lie unused. Searching an existing context again reuses its view, as a scroll does.
    pub keep_alive: Duration,
    /// Fail unless the context exists.
    pub resume: bool,
}

#[derive(Serialize, Deserialize)]
pub enum SearchStarted {
    Answered(ShardAnswer),
    /// The shard's times lie outside the query's range. No context was kept.
    Skipped,
}

/// A query that confines a search. It keeps its JSON, which is how it travels.
#[derive(Debug)]
pub struct Visible {
    query: Query,
    json: Value,
}

impl Visible {
    pub fn parse(json: Value) -> Result<Self> {
        Ok(Self { query: Query::parse(&json)?, json })
    }

    pub fn query(&self) -> &Query {
        &self.query
    }

    pub fn json(&self) -> &Value {
        &self.json
    }
}

pub(crate) fn answer_each<
    Q: Send + 'static,
    T: Send + 'static,
    F: Future<Output = (u32, Result<T>)> + Send + 'static,
>(
    questions: Vec<Q>,
    ask: impl FnMut(Q) -> F + Send + 'static,
) -> Answers<T> {
    stream::iter(questions).map(ask).buffer_unordered(CONCURRENT_SHARDS).map(Ok).boxed()
}
