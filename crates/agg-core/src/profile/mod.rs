//! `"profile": true`: where the time and memory of each aggregation went.
//!
//! Figures add up over slices, shards and rounds, and each includes those of the sub-aggregations.

mod meter;

use std::time::Instant;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use shardfold_model::Result;

pub use meter::Meters;

use crate::engine::CollectMode;
use crate::output::{Json, Members};
use crate::request::{Level, Node};
use crate::state::State;

/// The costs of each aggregation, by [`Node::number`]. Empty unless the request asks for a profile.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Profile(Vec<Costs>);

#[derive(Debug, Clone, Copy)]
pub enum Phase {
    Build,
    Collect,
    States,
    Reduce,
    Render,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Costs {
    /// By [`Phase`].
    nanos: [u64; PHASE_NAMES.len()],
    bytes: u64,
    is_depth_first: bool,
    is_breadth_first: bool,
    /// Whether a shard was asked for its states in the current round.
    is_asked: bool,
    /// Counted by the coordinator.
    #[serde(skip)]
    rounds: u64,
}

const PHASE_NAMES: [&str; 5] = ["build", "collect", "states", "reduce", "render"];

impl Profile {
    pub fn add(&mut self, other: Self) {
        self.0.resize(self.0.len().max(other.0.len()), Costs::default());
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| ours.add(theirs));
    }

    pub fn end_round(&mut self) {
        self.0.iter_mut().for_each(|costs| costs.rounds += u64::from(std::mem::take(&mut costs.is_asked)));
    }

    pub fn spend(&mut self, node: &Node, phase: Phase, since: Instant) {
        self.0.resize(self.0.len().max(node.number + 1), Costs::default());
        self.0[node.number].spend(phase, since);
    }

    /// Like [`State::merge_all`], but merges the sub-aggregations of each bucket first, so that they can be timed.
    pub fn merge_timed(&mut self, level: &Level, ours: &mut Vec<State>, theirs: Vec<State>) -> Result<()> {
        if ours.is_empty() {
            return State::merge_all(ours, theirs);
        }
        for (place, (ours, mut theirs)) in ours.iter_mut().zip(theirs).enumerate() {
            let Some(node) = level.nodes.get(place) else {
                ours.merge(theirs)?;
                continue;
            };
            let start = Instant::now();
            if let (State::Buckets(ours), State::Buckets(theirs)) = (&mut *ours, &mut theirs) {
                for bucket in theirs.entries.iter_mut().filter(|bucket| !bucket.subs.is_empty()) {
                    if let Ok(place) = ours.entries.binary_search_by(|other| other.key.cmp(&bucket.key)) {
                        let subs = std::mem::take(&mut bucket.subs);
                        self.merge_timed(&node.children, &mut ours.entries[place].subs, subs)?;
                    }
                }
            }
            ours.merge(theirs)?;
            self.spend(node, Phase::Reduce, start);
        }
        Ok(())
    }

    /// The `profile` member of an answer. Clients require `shards`, the list of Lucene's timings.
    pub fn render(&self, level: &Level) -> Members {
        let rounds = self.0.iter().map(|costs| costs.rounds).fold(1, u64::max);
        let members = Members::default().with("rounds", rounds).with("aggregations", self.render_level(level));
        members.with("shards", Vec::new())
    }

    fn render_level(&self, level: &Level) -> Vec<Json> {
        let render = |node: &Node| {
            let costs = self.0.get(node.number).copied().unwrap_or_default();
            let phases = PHASE_NAMES.iter().zip(costs.nanos).map(|(&name, nanos)| (name.into(), nanos.into()));
            let mut members = Members::default()
                .with("name", node.name.clone())
                .with("type", node.aggregation.type_name())
                .with("time_in_nanos", costs.nanos.into_iter().fold(0, u64::saturating_add))
                .with("breakdown", Members(phases.collect()))
                .with("memory_in_bytes", costs.bytes)
                .with("rounds", costs.rounds);
            members.push_some("collect_mode", costs.collect_mode());
            members.push_some("children", Some(self.render_level(&node.children)).filter(|subs| !subs.is_empty()));
            members.into()
        };
        level.nodes.iter().map(|node| render(node)).collect_vec()
    }
}

impl Costs {
    fn add(&mut self, other: Self) {
        self.nanos.iter_mut().zip(other.nanos).for_each(|(ours, theirs)| *ours = ours.saturating_add(theirs));
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.is_depth_first |= other.is_depth_first;
        self.is_breadth_first |= other.is_breadth_first;
        self.is_asked |= other.is_asked;
    }

    fn spend(&mut self, phase: Phase, since: Instant) {
        let nanos = &mut self.nanos[phase as usize];
        *nanos = nanos.saturating_add(since.elapsed().as_nanos() as u64);
    }

    fn note(&mut self, mode: Option<CollectMode>) {
        self.is_depth_first |= mode == Some(CollectMode::DepthFirst);
        self.is_breadth_first |= mode == Some(CollectMode::BreadthFirst);
    }

    fn collect_mode(&self) -> Option<&'static str> {
        match (self.is_depth_first, self.is_breadth_first) {
            (true, true) => Some("mixed"),
            (true, false) => Some("depth_first"),
            (false, true) => Some("breadth_first"),
            (false, false) => None,
        }
    }
}
