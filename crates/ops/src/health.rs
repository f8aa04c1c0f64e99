//! Green, yellow or red, and why.

use std::iter::Sum;

use shardfold_cluster::IndexMetadata;

use crate::survey::Absence;
use crate::{Ops, ShardCopy, State, Survey};

/// The worst ones are kept.
const MAX_REASONS: usize = 20;

/// From best to worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    #[default]
    Green,
    /// Every shard serves, but a further failure may be one too many.
    Yellow,
    /// A shard has no working primary.
    Red,
}

/// Of a shard, an index or several.
#[derive(Debug, Clone, Default)]
pub struct Health {
    pub status: Status,
    pub active_primaries: u64,
    /// Includes those that are relocating.
    pub active: u64,
    pub relocating: u64,
    pub initializing: u64,
    pub unassigned: u64,
    /// Of the unassigned, those that wait for their node to come back.
    pub delayed: u64,
    reasons: Vec<(Status, String)>,
}

impl Survey {
    pub fn health(&self, index: &IndexMetadata) -> Health {
        self.copies(index).iter().map(|copies| Health::of_shard(index, copies)).sum()
    }
}

impl Ops {
    /// What is wrong apart from any shard.
    pub fn control_health(&self) -> Health {
        if self.membership.is_current() {
            return Health::default();
        }
        let reason = "this node cannot reach etcd: it reports the nodes and shards that it last knew of, and neither \
                      failover nor a change of the metadata is possible through it";
        Health::troubled(Status::Yellow, reason.to_owned())
    }
}

impl Health {
    pub fn troubled(status: Status, reason: String) -> Self {
        Self { status, reasons: vec![(status, reason)], ..Self::default() }
    }

    pub fn of_shard(index: &IndexMetadata, copies: &[ShardCopy]) -> Self {
        let of_copy = |copy: &ShardCopy| {
            // A shard that is being created has nothing to lose.
            let is_being_created = copy.state == State::Initializing && index.copies[copy.shard as usize].is_new();
            let status = if copy.is_primary && !is_being_created { Status::Red } else { Status::Yellow };
            let role = if copy.is_primary { "the primary" } else { "a replica" };
            let explain = |why| format!("{role} of shard [{}] of [{}] is not active: {why}", copy.shard, index.name());
            Self {
                active_primaries: (copy.is_primary && copy.is_active()).into(),
                active: copy.is_active().into(),
                relocating: (copy.state == State::Relocating).into(),
                initializing: (copy.state == State::Initializing).into(),
                unassigned: if copy.state == State::Unassigned { copy.count } else { 0 },
                delayed: (copy.absence == Some(Absence::NodeLeft)).into(),
                ..copy.problem.as_ref().map_or_else(Self::default, |why| Self::troubled(status, explain(why)))
            }
        };
        copies.iter().map(of_copy).sum()
    }

    pub fn reasons(&self) -> Vec<&str> {
        self.reasons.iter().map(|(_, reason)| reason.as_str()).collect()
    }

    pub fn active_percent(&self) -> f64 {
        match self.active + self.initializing + self.unassigned {
            0 => 100.0,
            all => 100.0 * self.active as f64 / all as f64,
        }
    }
}

impl Status {
    pub const NAMED: [(&str, Self); 3] = [("green", Self::Green), ("yellow", Self::Yellow), ("red", Self::Red)];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }
}

impl Sum for Health {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        for part in parts {
            sum.status = sum.status.max(part.status);
            sum.active_primaries += part.active_primaries;
            sum.active += part.active;
            sum.relocating += part.relocating;
            sum.initializing += part.initializing;
            sum.unassigned += part.unassigned;
            sum.delayed += part.delayed;
            sum.reasons.extend(part.reasons);
        }
        sum.reasons.dedup();
        sum.reasons.sort_by_key(|(status, _)| std::cmp::Reverse(*status));
        sum.reasons.truncate(MAX_REASONS);
        sum
    }
}
