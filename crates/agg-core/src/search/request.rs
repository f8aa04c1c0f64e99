//! The body of a `_search`.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_model::date::parse_duration;
use shardfold_model::json::{FromJson, Object, excerpt};
use shardfold_model::mapping::Mapping;
use shardfold_model::query::Query;
use shardfold_model::{Error, Result};

use super::Tabular;
use crate::data::DigestQuery;
use crate::hits::{Cursor, HitsRequest};
use crate::limits::Reservation;
use crate::request::{Fields, Level, Node, Parser};
use crate::weight;

const DEFAULT_TOTAL_LIMIT: u64 = 10_000;

pub struct SearchRequest {
    pub query: Query,
    pub now: i64,
    pub timeout: Option<Duration>,
    /// Rendering may then take long, however small the shards' answers are.
    pub renders_with_scripts: bool,
    pub(crate) options: SearchOptions,
    pub(crate) post_filter: Option<Query>,
    pub(crate) hits: HitsRequest,
    /// How far `hits.total` counts, if it is shown.
    pub(crate) total_limit: Option<u64>,
    pub(crate) aggregations: Level,
    pub(crate) is_profiled: bool,
    /// Collected after the aggregations, but not shown.
    pub(crate) backgrounds: Vec<Arc<Node>>,
    /// Asked for in place of hits and aggregations.
    pub(crate) digests: Option<DigestQuery>,
    has_measures: bool,
    pub(crate) tabular: Option<Tabular>,
    /// What a remote shard needs to parse the same request.
    pub(crate) body: Value,
    pub(crate) fields: Fields,
    memory: Reservation,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SearchOptions {
    pub now: i64,
    pub max_buckets: usize,
    pub max_result_window: usize,
}

impl SearchOptions {
    /// For the features' own searches, which only the memory budget bounds and in which no date depends on the clock.
    pub const UNLIMITED: Self = Self { now: 0, max_buckets: usize::MAX, max_result_window: usize::MAX };
}

impl SearchRequest {
    /// For the features' own searches, whose size no caller chooses.
    pub fn parse(body: Value, mappings: &[Arc<Mapping>], options: SearchOptions) -> Result<Self> {
        Self::parse_within(body, mappings, options, Reservation::unlimited())
    }

    /// Parses a `_search` body against the mappings of all the indices that it names. `memory` pays for the result.
    pub fn parse_within(
        body: Value,
        mappings: &[Arc<Mapping>],
        options: SearchOptions,
        memory: Reservation,
    ) -> Result<Self> {
        Self::parse_with(body, Fields::new(mappings), options, None, false, memory)
    }

    pub(crate) fn for_measures(body: Value, mappings: &[Arc<Mapping>], options: SearchOptions) -> Result<Self> {
        Self::parse_with(body, Fields::new(mappings), options, None, true, Reservation::unlimited())
    }

    /// Asks a shard for digests alone. One whose times miss the ranges may be skipped.
    pub fn for_digests(query: DigestQuery, options: SearchOptions) -> Result<Self> {
        let body = serde_json::json!({"query": query.within()});
        Ok(Self { digests: Some(query), ..Self::parse(body, &[], options)? })
    }

    pub fn for_table(self, tabular: Tabular) -> Self {
        Self { tabular: Some(tabular), ..self }
    }

    /// The fields that its aggregations and sorts read.
    pub fn field_paths(&self) -> impl Iterator<Item = &str> {
        self.fields.paths()
    }

    /// Whether parsing it takes long enough to keep off the threads that serve connections.
    pub fn is_large(&self) -> bool {
        self.memory.bytes() > 0
    }

    pub fn wants_hits(&self) -> bool {
        self.hits.window() > 0
    }

    /// The next page of a scroll: the same hits after `cursor`, without aggregations.
    pub fn continued_after(&self, cursor: Cursor) -> Result<Self> {
        let mut memory = self.memory.limits().reservation();
        memory.add_if_large(weight::of_parsed(&self.body))?;
        let mut body = self.body.clone();
        if let Some(members) = body.as_object_mut() {
            members.retain(|key, _| !matches!(key.as_str(), "aggs" | "aggregations" | "from" | "search_after"));
        }
        Self::parse_with(body, self.fields.clone(), self.options, Some(cursor), false, memory)
    }

    /// False if shards that cannot match the query still add to the answer, as with `global` or `min_doc_count: 0`.
    pub fn may_skip_shards(&self) -> bool {
        !self.aggregations.needs().every_shard
    }

    /// The body stands by itself, since it may be nested as deep as JSON can be.
    pub fn encode(&self) -> Vec<u8> {
        let rest = serde_json::json!([
            self.fields,
            self.options,
            self.hits.after,
            self.digests,
            self.has_measures,
            self.tabular
        ]);
        format!("{}{rest}", self.body).into_bytes()
    }

    pub fn decode(bytes: &[u8], mut memory: Reservation) -> Result<Self> {
        memory.add_if_large(weight::of_tree(bytes))?;
        let mut json = serde_json::Deserializer::from_slice(bytes);
        let body = Value::deserialize(&mut json)?;
        let (fields, options, after, digests, has_measures, tabular) = Deserialize::deserialize(&mut json)?;
        Ok(Self { digests, tabular, ..Self::parse_with(body, fields, options, after, has_measures, memory)? })
    }

    fn parse_with(
        body: Value,
        fields: Fields,
        options: SearchOptions,
        after: Option<Cursor>,
        has_measures: bool,
        mut memory: Reservation,
    ) -> Result<Self> {
        memory.add_if_large(weight::of_parsed(&body))?;
        let mut parser = Parser::new(options.now, options.max_buckets, fields, memory);
        parser.has_measures = has_measures;
        let mut search = Object::new("search", &body)?;
        let query = search.optional("query")?.map_or(Ok(Query::MatchAll), Query::parse)?;
        let post_filter = search.optional("post_filter")?.map(Query::parse).transpose()?;
        let aggregations = match (search.optional("aggs")?, search.optional("aggregations")?) {
            (Some(_), Some(_)) => return Err(Error::parsing("give either [aggs] or [aggregations], not both")),
            (short, long) => short.or(long).map(|json| parser.level(json, 0)).transpose()?.unwrap_or_default(),
        };
        let mut hits = HitsRequest::parse(&mut search, &mut parser, 10)?;
        if hits.from.saturating_add(hits.size) > options.max_result_window {
            return Err(Error::illegal_argument(format!(
                "[from] + [size] must be at most {}; page with [search_after] or a scroll, \
                 or raise the index setting [index.max_result_window]",
                options.max_result_window
            )));
        }
        let search_after = search.optional::<Vec<&Value>>("search_after")?;
        hits.after =
            after.map(Ok).or(search_after.map(|values| hits.cursor_after(&values, options.now))).transpose()?;
        let total_limit =
            search.optional("track_total_hits")?.map_or(Ok(Some(DEFAULT_TOTAL_LIMIT)), parse_total_limit)?;
        let timeout = search.optional::<String>("timeout")?.filter(|timeout| timeout != "-1");
        let timeout = timeout.map(|timeout| parse_duration(&timeout)).transpose()?;
        let timeout = timeout.and_then(|millis| millis.try_into().ok()).map(Duration::from_millis);
        let is_profiled = search.or("profile", false)?;
        search.finish()?;
        let Parser { now, fields, backgrounds, renders_with_scripts, memory, .. } = parser;
        Ok(Self {
            query,
            now,
            timeout,
            renders_with_scripts,
            options,
            post_filter,
            hits,
            total_limit,
            aggregations,
            is_profiled,
            backgrounds,
            digests: None,
            has_measures,
            tabular: None,
            body,
            fields,
            memory,
        })
    }
}

fn parse_total_limit(json: &Value) -> Result<Option<u64>> {
    match (bool::from_json(json), i64::from_json(json)) {
        (Some(is_tracked), _) => Ok(is_tracked.then_some(u64::MAX)),
        (_, Some(limit @ -1..)) => Ok(limit.try_into().ok()),
        _ => Err(Error::illegal_argument(format!(
            "[track_total_hits] must be true, false or a count, not {}",
            excerpt(json)
        ))),
    }
}
