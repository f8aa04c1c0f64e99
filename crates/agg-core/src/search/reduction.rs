//! The coordinator's side of a search, without any I/O.

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use serde_json::value::RawValue;
use shardfold_model::Result;

use super::{Refinement, SearchRequest, ShardAnswer};
use crate::hits::{Cursor, DocAddress, FetchOptions, HitsRequest, hit_key};
use crate::limits::{Limits, Reservation};
use crate::output::{Json, Outputs, Renderer};
use crate::rank::{Ask, Backgrounds, absorb_answers, next_asks};
use crate::request::{Level, Shape};
use crate::state::State;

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

#[derive(Debug, Clone, Copy, Default)]
pub struct RenderOptions {
    pub typed_keys: bool,
    pub total_hits_as_int: bool,
}

/// The members of the answer that come from the shards, for `#[serde(flatten)]`.
#[derive(Serialize)]
pub struct Rendered {
    hits: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    aggregations: Option<Outputs>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<Json>,
    #[serde(skip)]
    memory: Reservation,
}

impl Rendered {
    /// Whether writing it out takes long. Empty buckets can make a large answer of small states.
    pub fn is_large(&self) -> bool {
        self.memory.bytes() > 1 << 20
    }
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
        Ok(Some(Refinement(asks)))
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
        let mut wanted = Vec::new();
        let mut want = |request: &HitsRequest, state: &State| {
            wanted.extend(request.shown(state).map(|hit| (hit.address(), request.fetch.clone())));
        };
        want(&self.request.hits, &self.merged.hits);
        visit_hits(&self.request.aggregations, &self.merged.aggregations, &mut want);
        wanted.into_iter().unique_by(|(address, options)| hit_key(*address, options)).collect()
    }

    /// `fetched` holds the members of each of [`Self::wanted_hits`]; `_score` and `sort` are added here.
    pub fn render(self, fetched: Vec<FetchedHit>, options: RenderOptions) -> Result<Rendered> {
        let wanted = if fetched.is_empty() { Vec::new() } else { self.wanted_hits() };
        let request = &self.request;
        let mut renderer = Renderer {
            typed_keys: options.typed_keys,
            total_hits_as_int: options.total_hits_as_int,
            fetched: wanted.iter().map(|(address, options)| hit_key(*address, options)).zip(fetched).collect(),
            max_buckets: request.options.max_buckets,
            buckets: 0,
            uncharged: 0,
            is_in_gap: false,
            period_start: 0,
            profile: request.is_profiled.then_some(self.merged.profile),
            backgrounds: self.backgrounds,
            memory: self.memory.limits().reservation(),
        };
        let hits = request.hits.render(&self.merged.hits, request.total_limit, &mut renderer)?.into();
        let mut aggregations = renderer.level(&request.aggregations, &self.merged.aggregations)?;
        request.aggregations.pipelines.apply_beside(&mut aggregations, &mut renderer)?;
        Ok(Rendered {
            hits,
            aggregations: (!aggregations.0.is_empty()).then_some(aggregations),
            profile: renderer.profile.map(|profile| profile.render(&request.aggregations)),
            memory: renderer.memory,
        })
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
