//! A search from request to answer: [`SearchRequest`] on the coordinator, [`ShardSearch`] on each shard, and
//! [`Reduction`] on the coordinator again.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use shardfold_model::Result;
use shardfold_model::mapping::Mapping;
use shardfold_model::query::Query;

use crate::data::ShardData;
use crate::limits::Limits;

pub struct SearchRequest {
    pub query: Query,
    pub now: i64,
    pub timeout: Option<Duration>,
}

pub struct SearchOptions {
    pub now: i64,
    pub max_buckets: usize,
    pub max_result_window: usize,
}

impl SearchRequest {
    /// Parses a `_search` body against the mappings of all the indices that it names.
    pub fn parse(body: Value, mappings: &[Arc<Mapping>], options: SearchOptions) -> Result<Self> {
        todo!("{body}{mappings:?}{}", options.now)
    }

    /// False if shards that cannot match the query still add to the answer, as with `global` or `min_doc_count: 0`.
    pub fn may_skip_shards(&self) -> bool {
        todo!()
    }

    pub fn encode(&self) -> Vec<u8> {
        todo!()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        todo!("{bytes:?}")
    }
}

/// A later round's question to every shard.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refinement;

/// A shard's answer to one round.
#[derive(Debug, Serialize, Deserialize)]
pub struct ShardAnswer;

/// One shard's collected state, kept between rounds. Its methods block and use the current rayon pool.
pub struct ShardSearch;

impl ShardSearch {
    /// `shard` is this shard's place among those of the search, and `threads` how many cores it should try to use.
    pub fn start(
        request: &Arc<SearchRequest>,
        data: Arc<dyn ShardData>,
        shard: u32,
        threads: usize,
        limits: Limits,
    ) -> Result<(Self, ShardAnswer)> {
        todo!("{}{}{shard}{threads}{limits:?}", request.now, data.index_name())
    }

    pub fn refine(&mut self, refinement: &Refinement) -> Result<ShardAnswer> {
        todo!("{refinement:?}")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DocAddress {
    pub shard: u32,
    pub segment: u32,
    pub doc: u32,
}

#[path = "hits/fetch.rs"]
mod fetch;
pub use fetch::{FetchOptions, FieldRequest};

/// The place of a hit in the order of a search.
#[derive(Debug, Clone)]
pub struct Cursor;

impl ShardAnswer {
    /// Whether merging and rendering this takes long enough to belong on a thread of its own.
    pub fn is_large(&self) -> bool {
        todo!()
    }
}

impl SearchRequest {
    /// The next page of a scroll: the hits after `cursor`, and no aggregations.
    pub fn continued_after(&self, cursor: Cursor) -> Result<Self> {
        todo!("{cursor:?}")
    }
}

impl Reduction {
    pub fn total_hits(&self) -> u64 {
        todo!()
    }

    pub fn last_hit(&self) -> Option<Cursor> {
        todo!()
    }
}

pub struct Reduction;

impl Reduction {
    pub fn new(request: Arc<SearchRequest>, limits: Limits) -> Self {
        todo!("{}{limits:?}", request.now)
    }

    /// Merges one shard's answer to the current round, in any order.
    pub fn add(&mut self, answer: ShardAnswer) -> Result<()> {
        todo!("{answer:?}")
    }

    /// Ends a round. Returns the question for every shard that answered the first one, or `None` when settled.
    pub fn next_round(&mut self) -> Result<Option<Refinement>> {
        todo!()
    }

    /// The hits, top-level and in aggregations, that the settled answer shows.
    pub fn wanted_hits(&self) -> Vec<(DocAddress, Arc<FetchOptions>)> {
        todo!()
    }

    /// `fetched` holds, for each of [`Self::wanted_hits`], its JSON members (`_index`, `_id`, `_source`, `fields`…);
    /// `_score` and `sort` are added here.
    pub fn render(self, fetched: Vec<FetchedHit>, options: RenderOptions) -> Result<Rendered> {
        todo!("{fetched:?}{options:?}")
    }
}

pub type FetchedHit = Vec<(&'static str, Box<serde_json::value::RawValue>)>;

#[derive(Debug, Clone, Copy, Default)]
pub struct RenderOptions {
    pub typed_keys: bool,
    pub total_hits_as_int: bool,
}

/// The `hits`, `aggregations` and `profile` members of the answer, for `#[serde(flatten)]`.
#[derive(Serialize)]
pub struct Rendered(Map<String, Value>);
