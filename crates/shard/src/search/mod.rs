//! The read side of shards: search contexts, decoded columns, and query execution.

mod columns;
mod digests;
mod lanes;
mod plan;
mod run;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::Mutex;
use rayon::iter::Either;
use rayon::prelude::*;
use shardfold_agg_core::limits::{Limits, MemoryPool};
use shardfold_agg_core::search::{Matches, Refinement, SearchRequest, ShardAnswer, ShardSearch};
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{ContextId, SearchStarted, ShardId, ShardsReport, StartSearch, StoredDocument};

use crate::snapshot::Snapshot;
use columns::ColumnCache;
use digests::DigestCache;
use lanes::Lane;
use view::ShardView;

/// How long a release that overtook its search is remembered.
const EARLY_RELEASE_MEMORY: Duration = Duration::from_secs(10);
/// Freeing more than this takes long enough to hold up an async thread.
const SLOW_DROP_BYTES: usize = 4 << 20;
const MIN_FETCHES_PER_THREAD: usize = 32;
/// Loading a document unpacks a block of the store, which takes as long as collecting this many.
const WORK_PER_FETCH: usize = 1 << 14;

/// The searches that are open on a node.
pub struct Searches {
    cache: Arc<ColumnCache>,
    digests: Arc<DigestCache>,
    request_memory: Arc<MemoryPool>,
    contexts: Mutex<HashMap<ContextId, Entry>>,
}

enum Entry {
    Open(Arc<Context>),
    Released(Instant),
}

struct Context {
    search_id: u128,
    snapshot: Arc<Snapshot>,
    limits: Limits,
    keep_alive: Duration,
    last_used: Mutex<Instant>,
    /// Taken out while a round runs, because a thread that waits for rayon's work may pick up another call.
    search: Mutex<Option<(ShardSearch, Lane)>>,
}

impl Searches {
    pub fn new(cache_bytes: usize, request_memory: Arc<MemoryPool>) -> Self {
        let cache = Arc::new(ColumnCache::new(cache_bytes));
        Self { cache, digests: Arc::default(), request_memory, contexts: Mutex::default() }
    }

    /// Searches `latest`, unless the context exists and so has a view already.
    pub async fn start(&self, shard: ShardId, latest: Arc<Snapshot>, search: StartSearch) -> Result<SearchStarted> {
        let Some(context) = self.open(&shard.index, latest, &search)? else { return Ok(SearchStarted::Skipped) };
        let shards = search.shards_on_node.max(1) as usize;
        let threads = rayon::current_num_threads().div_ceil(shards);
        let collect = move |context: &Context, matches: Matches, lane| {
            let (state, answer) = matches.collect(threads)?;
            *context.search.lock() = Some((state, lane));
            Ok(SearchStarted::Answered(answer))
        };
        let (cache, digests) = (self.cache.clone(), self.digests.clone());
        let begin = move |context: &Context| {
            let columns = cache.for_search(&shard, context.snapshot.clone(), context.limits.clone());
            let view = ShardView::new(shard.index, columns, digests, search.visible, search.request.now, threads);
            let matches = Matches::find(&search.request, Arc::new(view), search.context.shard, context.limits.clone())?;
            match Lane::for_work(matches.work().saturating_mul(shards)) {
                Lane::Brief => collect(context, matches, Lane::Brief).map(Either::Left),
                Lane::Long => Ok(Either::Right(matches)),
            }
        };
        match context.clone().run(Lane::Brief, begin).await? {
            Either::Left(started) => Ok(started),
            Either::Right(matches) => {
                context.run(Lane::Long, move |context| collect(context, matches, Lane::Long)).await
            }
        }
    }

    /// The view of the context that `search` resumes, if it does.
    pub fn pinned_view(&self, search: &StartSearch) -> Option<Arc<Snapshot>> {
        Some(search.resume.then(|| self.find(search.context).ok())??.snapshot.clone())
    }

    pub async fn refine(&self, id: ContextId, refinement: Arc<Refinement>) -> Result<ShardAnswer> {
        let context = self.find(id)?;
        let (mut state, lane) = context.search.lock().take().ok_or_else(missing_context)?;
        let refine = move |context: &Context| {
            let answer = state.refine(&refinement)?;
            *context.search.lock() = Some((state, lane));
            Ok(answer)
        };
        context.run(lane, refine).await
    }

    pub async fn fetch(&self, id: ContextId, docs: Vec<(u32, u32)>) -> Result<Vec<StoredDocument>> {
        let lane = Lane::for_work(docs.len().saturating_mul(WORK_PER_FETCH));
        let fetch = move |context: &Context| {
            let memory = Mutex::new(context.limits.reservation());
            let read = |&(segment, doc): &(u32, u32)| {
                context.limits.check()?;
                let document = context.snapshot.document(segment, doc)?;
                memory.lock().add(document.source.len()).map(|()| document)
            };
            docs.par_iter().with_min_len(MIN_FETCHES_PER_THREAD).map(read).collect()
        };
        self.find(id)?.run(lane, fetch).await
    }

    pub fn release(&self, ids: Vec<ContextId>) {
        for id in ids {
            let mut contexts = self.contexts.lock();
            match contexts.remove(&id) {
                Some(Entry::Open(context)) => {
                    drop(contexts);
                    context.close();
                }
                _ => drop(contexts.insert(id, Entry::Released(Instant::now()))),
            }
        }
    }

    /// Frees the contexts that have lain unused for too long, and the columns of segments that are gone.
    pub fn expire(&self) {
        let has_expired = |_: &ContextId, entry: &mut Entry| match entry {
            Entry::Open(context) => {
                Arc::strong_count(context) == 1 && context.last_used.lock().elapsed() > context.keep_alive
            }
            Entry::Released(time) => time.elapsed() > EARLY_RELEASE_MEMORY,
        };
        let expired: Vec<_> = self.contexts.lock().extract_if(has_expired).collect();
        drop(expired);
        self.cache.drop_dead();
        self.digests.drop_dead();
    }

    /// Has the cache of columns leave `bytes` of its memory to others.
    pub fn withhold(&self, bytes: usize) {
        self.cache.withhold(bytes);
    }

    /// The part of the node's report that concerns searches.
    pub fn report(&self) -> ShardsReport {
        let open = self.contexts.lock().values().filter(|entry| matches!(entry, Entry::Open(_))).count();
        ShardsReport { column_cache: self.cache.usage(), search_contexts: open as u64, ..ShardsReport::default() }
    }

    /// `None` if the shard can be skipped.
    fn open(
        &self,
        index: &IndexDefinition,
        latest: Arc<Snapshot>,
        search: &StartSearch,
    ) -> Result<Option<Arc<Context>>> {
        let can_skip = !search.resume && misses_times(&search.request, index, &latest);
        let mut contexts = self.contexts.lock();
        let snapshot = match contexts.get(&search.context) {
            Some(Entry::Open(previous)) => previous.snapshot.clone(),
            Some(Entry::Released(_)) => return Err(missing_context()),
            None if search.resume => return Err(missing_context()),
            None if can_skip => return Ok(None),
            None => latest,
        };
        let deadline = search.time_left.and_then(|time_left| Instant::now().checked_add(time_left));
        let context = Arc::new(Context {
            search_id: search.context.search,
            snapshot,
            limits: Limits::new(self.request_memory.clone(), deadline),
            keep_alive: search.keep_alive,
            last_used: Mutex::new(Instant::now()),
            search: Mutex::new(None),
        });
        let previous = contexts.insert(search.context, Entry::Open(context.clone()));
        drop(contexts);
        if let Some(Entry::Open(previous)) = previous {
            previous.close();
        }
        Ok(Some(context))
    }

    fn find(&self, id: ContextId) -> Result<Arc<Context>> {
        match self.contexts.lock().get(&id) {
            Some(Entry::Open(context)) => Ok(context.clone()),
            _ => Err(missing_context()),
        }
    }
}

impl Context {
    async fn run<T: Send + 'static>(
        self: Arc<Self>,
        lane: Lane,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let context = self.clone();
        let job = move || {
            let outcome = context.limits.check().and_then(|()| work(&context));
            *context.last_used.lock() = Instant::now();
            outcome.map_err(|error| context.snapshot.explain(error))
        };
        let guard = self.limits.cancel_on_drop();
        let outcome = lane.run(self.search_id, &self.limits, job).await;
        guard.disarm();
        outcome.ok_or_else(Error::panicked)?
    }

    fn close(self: Arc<Self>) {
        self.limits.cancel();
        if self.limits.peak_bytes() > SLOW_DROP_BYTES {
            rayon::spawn(|| drop(self));
        }
    }
}

fn misses_times(request: &SearchRequest, index: &IndexDefinition, snapshot: &Snapshot) -> bool {
    let Some(field) = index.time_field.as_ref().and_then(|path| index.mapping.field(path)) else { return false };
    let wanted = request.query.time_bounds(field, request.now);
    let mut held = snapshot.segments.iter().filter_map(|view| view.segment.times());
    wanted != (i64::MIN..=i64::MAX)
        && !held.any(|times| times.start() <= wanted.end() && wanted.start() <= times.end())
        && request.may_skip_shards()
}

fn missing_context() -> Error {
    let reason = "the search context has expired or was released; search again, with a longer [scroll] if it is one";
    Error::new(ErrorKind::SearchContextMissing, reason)
}
