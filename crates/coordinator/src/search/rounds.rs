//! Scatter and gather: the first round, the refinement rounds, and the fetch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use shardfold_agg_core::limits::{Limits, MemoryPool, Reservation};
use shardfold_agg_core::search::{Reduction, Refinement, ScanPosition, SearchRequest, ShardAnswer};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{SearchStarted, StartSearch, run_blocking};

use super::hit::Hit;
use super::node_call::NodeCall;
use super::session::Session;

/// How many shards one search fetches from at once.
const CONCURRENT_FETCHES: usize = 64;

/// After a timeout, a search that may be partial gets as long again, and at least this, to finish its answer.
const MIN_GRACE: Duration = Duration::from_secs(1);

/// Building the hits of more source than this would hold up other requests.
const LARGE_FETCH_BYTES: usize = 32 << 10;

/// One run of a request on the shards of a session. Dropping it stops the work that it gave to other threads.
pub struct Rounds<'a> {
    session: &'a mut Session,
    request: Arc<SearchRequest>,
    limits: Limits,
    /// When to stop waiting for first answers, and go on with those that came.
    cutoff: Option<Instant>,
    deadline: Option<Instant>,
    is_large: bool,
}

/// A settled answer and the documents that it shows.
pub struct Gathered {
    pub reduction: Reduction,
    /// In the order of [`Reduction::wanted_hits`].
    pub hits: Vec<Hit>,
    pub memory: Reservation,
}

impl<'a> Rounds<'a> {
    pub fn new(session: &'a mut Session, request: Arc<SearchRequest>, pool: Arc<MemoryPool>, start: Instant) -> Self {
        let expiry = request.timeout.and_then(|timeout| start.checked_add(timeout));
        let (cutoff, deadline) = match (expiry, request.timeout) {
            (Some(expiry), Some(timeout)) if session.allow_partial => {
                (Some(expiry), expiry.checked_add(timeout.max(MIN_GRACE)))
            }
            _ => (None, expiry),
        };
        let is_large = request.renders_with_scripts;
        Self { session, request, limits: Limits::new(pool, deadline), cutoff, deadline, is_large }
    }

    pub async fn gather(&mut self) -> Result<Gathered> {
        let deadline = self.deadline;
        let attempts = async {
            // What a failed copy added cannot be taken back, so the search starts again, on another copy or without it.
            loop {
                if let Some(gathered) = self.attempt().await? {
                    return Ok(gathered);
                }
            }
        };
        until(deadline, attempts).await
    }

    /// A later page of a scan, whose session is pinned.
    pub async fn page_at(&mut self, position: ScanPosition) -> Result<Gathered> {
        let reduction = Reduction::new(Arc::clone(&self.request), self.limits.clone());
        let reduction = self.later_round(reduction, Refinement::page_at(position).into()).await?;
        let mut memory = self.limits.reservation();
        let hits = self.fetch(&reduction, &mut memory).await?;
        Ok(Gathered { reduction, hits, memory })
    }

    pub fn is_large(&self) -> bool {
        self.is_large
    }

    /// Runs `work` in place for a small search, which a trip to another thread would slow down.
    pub async fn compute<T: Send + 'static>(&mut self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        if self.is_large { run_blocking(work).await } else { work() }
    }

    /// `None` if a copy failed after its first answer.
    async fn attempt(&mut self) -> Result<Option<Gathered>> {
        let mut reduction = self.first_round().await?;
        let failures = self.session.failures();
        loop {
            let refinement;
            (refinement, reduction) = self.compute(move || Ok((reduction.next_round()?, reduction))).await?;
            let Some(refinement) = refinement else { break };
            reduction = self.later_round(reduction, Arc::new(refinement)).await?;
            if self.session.failures() != failures {
                return Ok(None);
            }
        }
        let mut memory = self.limits.reservation();
        let hits = self.fetch(&reduction, &mut memory).await?;
        Ok((self.session.failures() == failures).then_some(Gathered { reduction, hits, memory }))
    }

    /// Asks other copies for the shards that fail, until each has answered or is lost.
    async fn first_round(&mut self) -> Result<Reduction> {
        let cutoff = self.cutoff.take();
        let mut reduction = Reduction::new(Arc::clone(&self.request), self.limits.clone());
        let mut unanswered = BTreeSet::from_iter(self.session.active());
        while !unanswered.is_empty() {
            self.session.place().await?;
            let time_left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let nodes = self.session.by_node(unanswered.iter().copied());
            let calls = nodes.iter().map(|(link, contexts)| {
                let neighbours = nodes.iter().filter(|(other, _)| other.host() == link.host());
                let shards_on_node = neighbours.map(|(_, contexts)| contexts.len() as u32).sum();
                let searches = contexts.iter().map(|&context| {
                    let target = self.session.target(context.shard);
                    let search = StartSearch {
                        context,
                        request: Arc::clone(&self.request),
                        visible: target.visible.clone(),
                        shards_on_node,
                        time_left,
                        keep_alive: self.session.keep_alive,
                        resume: self.session.pinned,
                    };
                    (target.shard.clone(), search)
                });
                let answers = link.node.clone().search_all(searches.collect());
                NodeCall::new(link.clone(), contexts, answers).until(cutoff).timed().into_stream()
            });
            let mut answers = stream::select_all(calls);
            while let Some((place, started)) = answers.next().await {
                match started {
                    Ok(SearchStarted::Answered(answer)) => {
                        unanswered.remove(&place);
                        reduction = self.reduce(reduction, answer).await?;
                    }
                    Ok(SearchStarted::Skipped) => self.session.skip(place),
                    Err(error) => self.session.fail(place, error)?,
                }
            }
            unanswered.retain(|place| self.session.is_active(*place));
        }
        Ok(reduction)
    }

    async fn later_round(&mut self, mut reduction: Reduction, refinement: Arc<Refinement>) -> Result<Reduction> {
        let calls = self.session.by_node(self.session.active()).into_iter().map(|(link, contexts)| {
            let answers = link.node.clone().refine_all(contexts.clone(), Arc::clone(&refinement));
            NodeCall::new(link, &contexts, answers).into_stream()
        });
        let mut answers = stream::select_all(calls);
        while let Some((place, answer)) = answers.next().await {
            match answer {
                Ok(answer) => reduction = self.reduce(reduction, answer).await?,
                Err(error) => self.session.fail(place, error)?,
            }
        }
        Ok(reduction)
    }

    async fn reduce(&mut self, mut reduction: Reduction, answer: ShardAnswer) -> Result<Reduction> {
        self.is_large |= answer.is_large();
        self.compute(move || reduction.add(answer).map(|()| reduction)).await
    }

    /// Leaves out the hits of copies that fail on the way.
    fn fetch(&mut self, reduction: &Reduction, memory: &mut Reservation) -> impl Future<Output = Result<Vec<Hit>>> {
        let wanted = reduction.wanted_hits();
        async move {
            let mut slots_by_shard: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
            for (slot, (address, _)) in wanted.iter().enumerate() {
                slots_by_shard.entry(address.shard).or_default().push(slot);
            }
            let calls = slots_by_shard.into_iter().filter_map(|(place, mut slots)| {
                // Neighbours share a block of the document store.
                slots.sort_unstable_by_key(|&slot| wanted[slot].0);
                let docs = slots.iter().map(|&slot| (wanted[slot].0.segment, wanted[slot].0.doc)).collect();
                let (link, context) = self.session.copy(place)?;
                let link = link.clone();
                Some(async move { (place, slots, link.call(1, link.node.fetch(context, docs)).await) })
            });
            let mut answers = stream::iter(calls.collect::<Vec<_>>()).buffer_unordered(CONCURRENT_FETCHES);
            let mut documents = vec![None; wanted.len()];
            while let Some((place, slots, answer)) = answers.next().await {
                match answer {
                    Ok(answer) if answer.len() != slots.len() => {
                        return Err(Error::internal("a shard fetched other documents than it was asked for"));
                    }
                    Ok(answer) => {
                        memory.add(answer.iter().map(|document| document.source.len()).sum())?;
                        slots.into_iter().zip(answer).for_each(|(slot, document)| documents[slot] = Some(document));
                    }
                    Err(error) => self.session.fail(place, error)?,
                }
            }
            // A query with many patterns makes highlighting slow even for a few short hits.
            let highlights = wanted.iter().any(|(_, options)| !options.highlight.is_empty());
            self.is_large |= highlights || memory.bytes() > LARGE_FETCH_BYTES;
            let hits = wanted.into_iter().zip(documents).filter_map(|((address, options), document)| {
                let index = Arc::clone(&self.session.target(address.shard).shard.index);
                Some(Hit { index, options, request: Arc::clone(&self.request), document: document? })
            });
            Ok(hits.collect())
        }
    }
}

impl Drop for Rounds<'_> {
    fn drop(&mut self) {
        self.limits.cancel();
    }
}

/// Drops `call`, which cancels its work, if `deadline` comes first.
pub async fn until<T>(deadline: Option<Instant>, call: impl Future<Output = Result<T>>) -> Result<T> {
    let Some(deadline) = deadline else { return call.await };
    let late = || Error::new(ErrorKind::Timeout, "the search passed its [timeout]; raise it or ask for less");
    if Instant::now() >= deadline {
        return Err(late());
    }
    tokio::time::timeout_at(deadline.into(), call).await.unwrap_or_else(|_| Err(late()))
}
