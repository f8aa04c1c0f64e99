//! The coordinator's side of a search, without any I/O.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use serde_json::value::RawValue;
use shardfold_model::{Error, Result};

use super::{Page, Refinement, Rendered, Scan, SearchRequest, ShardAnswer, Tabular, Wanted};
use crate::data::Digests;
use crate::hits::{Cursor, DocAddress, FetchOptions, HitKey, HitsRequest, TopHits, hit_key};
use crate::limits::{Limits, Reservation};
use crate::output::Renderer;
use crate::rank::{Ask, Backgrounds, absorb_answers, next_asks};
use crate::request::{Level, Shape};
use crate::state::{Bucket, State};

/// Freeing more states than this would hold up the answer.
const SLOW_DROP_BYTES: usize = 256 << 10;

pub struct Reduction {
    request: Arc<SearchRequest>,
    merged: ShardAnswer,
    /// A later round's question, and the answers to it so far.
    round: Option<(Vec<Ask>, ShardAnswer)>,
    backgrounds: Backgrounds,
    memory: Reservation,
}

/// The JSON members of a hit, such as `_index`, `_id` and `_source`.
pub type FetchedHit = Vec<(&'static str, Box<RawValue>)>;

#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct RenderOptions {
    pub typed_keys: bool,
    pub total_hits_as_int: bool,
}

impl Reduction {
    pub fn new(request: Arc<SearchRequest>, limits: Limits) -> Self {
        let backgrounds = Backgrounds::new(request.backgrounds.len());
        Self { request, merged: ShardAnswer::default(), round: None, backgrounds, memory: limits.reservation() }
    }

    /// Merges one shard's answer to the current round, in any order.
    pub fn add(&mut self, answer: ShardAnswer) -> Result<()> {
        self.memory.limits().check()?;
        let bytes = answer.heap_bytes();
        // Merging frees most of what it is given, so measure again before giving up.
        self.memory.add(bytes).or_else(|_| self.memory.set(self.held_bytes() + bytes))?;
        self.round.as_mut().map_or(&mut self.merged, |(_, answers)| answers).merge(answer, &self.request)
    }

    /// Ends a round. Returns the question for every shard that answered the first one, or `None` when settled.
    pub fn next_round(&mut self) -> Result<Option<Refinement>> {
        self.memory.limits().check()?;
        let (level, states) = (&self.request.aggregations, &mut self.merged.aggregations);
        self.backgrounds.absorb(states, level.nodes.len());
        if let Some((asks, mut answers)) = self.round.take() {
            self.backgrounds.absorb(&mut answers.aggregations, level.nodes.len());
            absorb_answers(level, states, &asks, answers.aggregations)?;
            self.merged.profile.add(answers.profile);
        }
        self.merged.profile.end_round();
        let Some(mut asks) = next_asks(level, states, &mut self.backgrounds) else { return Ok(None) };
        self.memory.set(self.held_bytes())?;
        asks.extend(self.backgrounds.take_asks());
        self.round = Some((asks.clone(), ShardAnswer::default()));
        Ok(Some(Refinement(Wanted::States(asks))))
    }

    pub fn total_hits(&self) -> u64 {
        match &self.merged.hits {
            State::Hits(hits) => hits.total,
            _ => 0,
        }
    }

    /// Where the next page of hits starts.
    pub fn last_hit(&self) -> Option<Cursor> {
        self.request.hits.shown(&self.merged.hits).next_back().cloned()
    }

    /// The hits, top-level and in aggregations, that the settled answer shows.
    pub fn wanted_hits(&self) -> Vec<(DocAddress, Arc<FetchOptions>)> {
        if let (Some(Tabular::Rows(Scan { fetches: true, .. })), Some(page)) =
            (&self.request.tabular, &self.merged.page)
        {
            let address = |&doc| DocAddress { shard: 0, segment: page.segment, doc };
            return page.docs.iter().map(|doc| (address(doc), self.request.hits.fetch.clone())).collect();
        }
        let mut wanted = Vec::new();
        let mut want = |request: &HitsRequest, state: &State| {
            wanted.extend(request.to_fetch(state).map(|address| (address, request.fetch.clone())));
        };
        want(&self.request.hits, &self.merged.hits);
        visit_hits(&self.request.aggregations, &self.merged.aggregations, &mut want);
        wanted.into_iter().unique_by(|(address, options)| hit_key(*address, options)).collect()
    }

    /// `fetched` holds the members of each of [`Self::wanted_hits`]; `_score` and `sort` are added here.
    pub fn render(self, fetched: Vec<FetchedHit>, options: RenderOptions) -> Result<Rendered> {
        let fetched = self.by_hit(fetched);
        let request = &self.request;
        let mut renderer = Renderer {
            typed_keys: options.typed_keys,
            total_hits_as_int: options.total_hits_as_int,
            has_null_sums: request.tabular.is_some(),
            fetched,
            max_buckets: request.options.max_buckets,
            buckets: 0,
            uncharged: 0,
            is_in_gap: false,
            period_start: 0,
            profile: request.is_profiled.then_some(self.merged.profile),
            backgrounds: self.backgrounds,
            memory: self.memory.limits().reservation(),
        };
        let hits = request.hits.render(&self.merged.hits, request.total_limit, &mut renderer)?;
        let mut aggregations = renderer.level(&request.aggregations, &self.merged.aggregations)?;
        request.aggregations.pipelines.apply_beside(&mut aggregations, &mut renderer)?;
        if self.memory.bytes() > SLOW_DROP_BYTES {
            let unwanted = (self.merged.aggregations, self.memory);
            rayon::spawn(|| drop(unwanted));
        }
        Ok(Rendered {
            hits,
            aggregations: (!aggregations.0.is_empty()).then_some(aggregations),
            profile: renderer.profile.map(|profile| profile.render(&request.aggregations)),
            memory: renderer.memory,
        })
    }

    /// The answer of the one shard that was asked [`SearchRequest::for_digests`].
    pub fn into_digests(self) -> Digests {
        self.merged.digests.map(|digests| *digests).unwrap_or_default()
    }

    /// The answer of the one shard that is scanned, for which `memory` pays from now on.
    pub fn into_page(self, memory: &mut Reservation) -> Result<Page> {
        let page = self.merged.page.map(|page| *page).unwrap_or_default();
        memory.add(page.heap_bytes()).map(|()| page)
    }

    /// The terms that the first aggregation found, in ascending order.
    pub fn terms(&self) -> impl Iterator<Item = &str> {
        self.merged.aggregations.iter().take(1).flat_map(State::buckets).filter_map(|bucket| bucket.key.as_text())
    }

    /// Settles states in which no list is truncated, and so no shard need be asked.
    pub(crate) fn of_whole_states(request: Arc<SearchRequest>, all: Bucket, memory: Reservation) -> Result<Self> {
        let hits = State::Hits(TopHits::counted(all.doc_count).into());
        let merged = ShardAnswer { hits, aggregations: all.subs, ..ShardAnswer::default() };
        let mut reduction = Self { request, merged, round: None, backgrounds: Backgrounds::new(0), memory };
        match reduction.next_round()? {
            None => Ok(reduction),
            Some(_) => Err(Error::internal("whole states did not settle")),
        }
    }

    /// The settled states, with `fetched` inside their hits, and the memory that pays for them.
    pub(crate) fn into_states(mut self, fetched: Vec<FetchedHit>) -> Result<(Vec<State>, Reservation)> {
        if !fetched.is_empty() {
            let fetched = self.by_hit(fetched);
            embed_hits(&self.request.aggregations, &mut self.merged.aggregations, &fetched)?;
            self.memory.set(self.held_bytes())?;
        }
        Ok((self.merged.aggregations, self.memory))
    }

    fn by_hit(&self, fetched: Vec<FetchedHit>) -> HashMap<HitKey, FetchedHit> {
        let wanted = if fetched.is_empty() { Vec::new() } else { self.wanted_hits() };
        wanted.iter().map(|(address, options)| hit_key(*address, options)).zip(fetched).collect()
    }

    fn held_bytes(&self) -> usize {
        self.merged.heap_bytes()
            + self.backgrounds.heap_bytes()
            + self.round.as_ref().map_or(0, |(_, answers)| answers.heap_bytes())
    }
}

fn visit_hits(level: &Level, states: &[State], visit: &mut impl FnMut(&HitsRequest, &State)) {
    for (node, state) in level.nodes.iter().zip(states) {
        match node.aggregation.shape() {
            Shape::Hits(request) => visit(request, state),
            _ => state.buckets().iter().for_each(|bucket| visit_hits(&node.children, &bucket.subs, visit)),
        }
    }
}

fn embed_hits(level: &Level, states: &mut [State], fetched: &HashMap<HitKey, FetchedHit>) -> Result<()> {
    level.nodes.iter().zip(states).try_for_each(|(node, state)| match (node.aggregation.shape(), state) {
        (Shape::Hits(request), State::Hits(hits)) => request.embed(hits, fetched),
        (_, State::Buckets(buckets)) => {
            buckets.entries.iter_mut().try_for_each(|bucket| embed_hits(&node.children, &mut bucket.subs, fetched))
        }
        _ => Ok(()),
    })
}
