//! Searches, and what is built on them: counts, scrolls, deletes by query and field capabilities.

mod delete_by_query;
mod field_caps;
mod field_format;
mod fields;
mod highlight;
mod hit;
mod nested;
mod node_call;
mod prepare;
mod reader;
mod response;
mod rounds;
mod scroll;
mod session;
mod shortcut;
mod table;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};
use shardfold_agg_core::search::{Cursor, SearchRequest};
use shardfold_cluster::{IndicesOptions, Target};
use shardfold_model::Result;

pub use delete_by_query::{DeleteByQuery, DeleteFailure, DeleteReport};
pub use field_caps::{FieldCaps, FieldCapsRequest};
pub use reader::ShardReader;
pub use response::{CountResponse, SearchResponse, ShardFailure, ShardReport};
pub use rounds::until;
pub(crate) use scroll::Scrolls;
pub use shardfold_agg_core::search::RenderOptions;
pub use shortcut::Shortcut;
pub use table::{ScannedPage, ShardScan};

use crate::{Coordinator, Preference};
use rounds::{Gathered, Rounds};
use session::Session;

/// Which shards a request reads. Cheap to clone, since every search of an `_msearch` starts from one.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// An index expression such as `logs-*,-logs-old`; empty for all.
    pub indices: Arc<str>,
    pub options: IndicesOptions,
    /// Only the shards of these routing values, unless there are none.
    pub routing: Arc<[String]>,
    pub preference: Arc<Preference>,
}

#[derive(Debug, Clone, Default)]
pub struct Search {
    pub scope: Scope,
    /// The body of `_search`.
    pub body: Map<String, Value>,
    /// Answer without the shards that fail, and say which they are.
    pub allow_partial: bool,
    pub render: RenderOptions,
    /// Opens a scroll, which may lie unused for this long.
    pub scroll: Option<Duration>,
    /// Answer from the documents even if a persisted aggregation could.
    pub skip_persisted: bool,
}

impl Coordinator {
    /// Dropping the future stops the search on every shard.
    pub async fn search(&self, search: Search) -> Result<SearchResponse> {
        let start = Instant::now();
        self.on_latest_indices(search, |search| self.search_once(search, start)).await
    }

    /// How many documents match the query of `search`.
    pub async fn count(&self, search: Search) -> Result<CountResponse> {
        self.on_latest_indices(search, |search| self.count_once(search)).await
    }

    async fn on_latest_indices<T, F>(&self, search: Search, run: impl Fn(Search) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        // A search of one index ends with that index, so it needs no copy of its body.
        if self.metadata.snapshot().indices.contains_key(&*search.scope.indices) {
            return run(search).await;
        }
        self.despite_deletions(|| run(search.clone())).await
    }

    async fn search_once(&self, search: Search, start: Instant) -> Result<SearchResponse> {
        if let Some((response, _)) = self.try_shortcut(&search).await? {
            return Ok(response);
        }
        if let Some(keep_alive) = search.scroll {
            return self.open_scroll(search, keep_alive, start).await;
        }
        let render = search.render;
        let (mut session, request) = self.prepare(self.resolve(&search.scope)?, search).await?;
        Ok(self.answer(&mut session, request, render, start).await?.0)
    }

    async fn count_once(&self, search: Search) -> Result<CountResponse> {
        if let Some((response, count)) = self.try_shortcut(&search).await? {
            return Ok(CountResponse { count, shards: response.shards });
        }
        self.count_in(self.resolve(&search.scope)?, search).await
    }

    async fn count_in(&self, indices: Vec<Target>, mut search: Search) -> Result<CountResponse> {
        let start = Instant::now();
        search.body.extend([("size".to_owned(), 0.into()), ("track_total_hits".to_owned(), true.into())]);
        let (mut session, request) = self.prepare(indices, search).await?;
        let gathered = Rounds::new(&mut session, request, Arc::clone(&self.memory), start).gather().await?;
        Ok(CountResponse { count: gathered.reduction.total_hits(), shards: session.report()? })
    }

    fn resolve(&self, scope: &Scope) -> Result<Vec<Target>> {
        self.metadata.snapshot().resolve(&scope.indices, &scope.options)
    }

    /// Also gives the place of the last hit, from which a next page would go on.
    async fn answer(
        &self,
        session: &mut Session,
        request: Arc<SearchRequest>,
        options: RenderOptions,
        start: Instant,
    ) -> Result<(SearchResponse, Option<Cursor>)> {
        let mut rounds = Rounds::new(session, request, Arc::clone(&self.memory), start);
        let Gathered { reduction, hits, mut memory } = rounds.gather().await?;
        let last_hit = reduction.last_hit();
        let render = move || reduction.render(hit::members_of_all(hits, &mut memory)?, options);
        let rendered = rounds.compute(render).await?;
        let is_large = rounds.is_large() || rendered.is_large();
        drop(rounds);
        let shards = session.report()?;
        let (took, timed_out) = (start.elapsed().as_millis(), shards.timed_out());
        Ok((SearchResponse { scroll_id: None, took, timed_out, shards, rendered, is_large }, last_hit))
    }
}
