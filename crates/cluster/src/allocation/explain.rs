//! Why a shard lacks a copy.

use std::fmt;
use std::time::Duration;

use shardfold_model::date::now_millis;

use super::Clock;
use crate::{Failure, IndexMetadata, Member, Metadata, NodeId, Presence, ShardCopies};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(5);

/// What keeps a node from taking a copy of a shard.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Obstacle<'a> {
    NoShardRole,
    NotRunning,
    Draining,
    HoldsCopy,
    Failed(&'a Failure),
}

impl Metadata {
    /// Why the shard has no primary or too few replicas, if it does.
    pub fn why_unassigned(&self, index: &IndexMetadata, shard: u32) -> Option<String> {
        let copies = index.copies.get(shard as usize)?;
        let (live, gone): (Vec<_>, Vec<_>) = copies.assigned.keys().partition(|node| self.live_member(node).is_some());
        if copies.primary.is_none() && !copies.is_new() {
            return Some(self.why_red(copies));
        }
        if copies.primary.is_some() && live.len() > index.settings.replicas() as usize {
            return None;
        }
        if !gone.is_empty() {
            let (names, delay) = (self.names(gone), index.settings.rebuild_delay().as_secs());
            return Some(format!(
                "the copy on [{names}] is missing since that node left; after {delay}s it is rebuilt on another node, if \
                 there is one"
            ));
        }
        if !self.settings.allocates_replicas() {
            return Some("[cluster.routing.allocation.enable] forbids further copies; set it to all".to_owned());
        }
        let obstacles = self
            .live_members()
            .filter_map(|member| Obstacle::now(member, copies).map(|obstacle| format!("[{}] {obstacle}", member.name)));
        Some(format!("no node can take another copy: {}", obstacles.collect::<Vec<_>>().join("; ")))
    }

    /// Why no in-sync copy can be the primary.
    pub fn why_red(&self, copies: &ShardCopies) -> String {
        let mut live = copies.in_sync.iter().filter(|node| self.live_member(node).is_some());
        match live.find_map(|node| Some((self.node_name(node), copies.failures.get(node)?))) {
            Some((name, failure)) => {
                format!("the last in-sync copy is on [{name}], which {}", Obstacle::Failed(failure))
            }
            None => format!(
                "no in-sync copy is on a live node; start [{}] again with its data, or accept the loss of data with \
                 allocate_stale_primary or allocate_empty_primary in POST /_cluster/reroute",
                self.names(&copies.in_sync)
            ),
        }
    }

    fn names<'a>(&self, nodes: impl IntoIterator<Item = &'a NodeId>) -> String {
        nodes.into_iter().map(|node| self.node_name(node).to_owned()).collect::<Vec<_>>().join(", ")
    }
}

impl<'a> Obstacle<'a> {
    pub fn now(member: &Member, copies: &'a ShardCopies) -> Option<Self> {
        Self::find(member, copies, &mut Clock { now_millis: now_millis(), next_millis: None })
    }

    /// What OpenSearch calls the rule.
    pub fn decider(self) -> &'static str {
        match self {
            Self::NoShardRole => "node_role",
            Self::NotRunning => "node_shutdown",
            Self::Draining => "filter",
            Self::HoldsCopy => "same_shard",
            Self::Failed(_) => "max_retry",
        }
    }

    pub(super) fn find(member: &Member, copies: &'a ShardCopies, clock: &mut Clock) -> Option<Self> {
        if !member.roles.shard {
            Some(Self::NoShardRole)
        } else if member.presence != Presence::Live {
            Some(Self::NotRunning)
        } else if copies.assigned.contains_key(&member.id) {
            Some(Self::HoldsCopy)
        } else if member.draining {
            Some(Self::Draining)
        } else {
            copies.failures.get(&member.id).filter(|failure| !failure.is_over(clock)).map(Self::Failed)
        }
    }
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoShardRole => write!(formatter, "lacks the shard role"),
            Self::NotRunning => write!(formatter, "is stopping or has left"),
            Self::Draining => write!(formatter, "is excluded by [cluster.routing.allocation.exclude._name]"),
            Self::HoldsCopy => write!(formatter, "already holds a copy of this shard"),
            Self::Failed(failure) => write!(formatter, "will try again after its copy failed: {}", failure.reason),
        }
    }
}

impl Failure {
    /// The pause doubles with every failure.
    pub(super) fn is_over(&self, clock: &mut Clock) -> bool {
        let pause = FIRST_RETRY.saturating_mul(2u32.saturating_pow(self.count.saturating_sub(1)));
        clock.has_passed(self.at_millis, pause.min(LONGEST_RETRY))
    }
}
