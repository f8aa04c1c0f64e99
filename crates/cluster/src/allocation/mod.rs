//! Which nodes hold which shards. The plan is a pure function of the metadata and the time, so any node may apply it.

mod balance;
mod commands;
mod explain;
mod load;
mod shard;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

pub use commands::{Reroute, RerouteCommand};
pub use explain::Obstacle;
use load::Load;
use shard::ShardPlan;

use crate::{IndexMetadata, Member, Metadata, NodeId, Presence, ShardCopies};

/// How long a member that has left and holds no copy is remembered, so that it can still be told of deleted indices.
const MEMORY_OF_MEMBERS: Duration = Duration::from_hours(24);

/// One pass over the shards.
struct Planner<'a> {
    metadata: &'a Metadata,
    clock: Clock,
    /// Of all indices.
    load: Load,
    /// How many more copies may start to move.
    free_moves: usize,
}

/// Remembers the next moment at which an answer would differ.
struct Clock {
    now_millis: i64,
    next_millis: Option<i64>,
}

impl Metadata {
    /// Chooses nodes for the shards of an index that is about to be added.
    pub fn place(&self, index: &mut IndexMetadata) {
        self.settle_replicas(index);
        index.copies = Planner::new(self, index.created_millis).repair(index);
    }

    /// Takes every step that is due. Returns when the next falls due, if nothing else happens.
    pub(crate) fn allocate(&mut self, now_millis: i64) -> Option<i64> {
        let mut clock = Clock { now_millis, next_millis: None };
        self.review_members(&mut clock);
        let mut indices = std::mem::take(&mut self.indices);
        for index in indices.values_mut().filter(|index| self.due_replicas(index).is_some()) {
            self.settle_replicas(Arc::make_mut(index));
        }
        self.indices = indices.clone();

        let mut planner = Planner { clock, ..Planner::new(self, now_millis) };
        for pass in [Planner::repair, Planner::balance] {
            for index in indices.values_mut() {
                let copies = pass(&mut planner, index);
                if copies != index.copies {
                    Arc::make_mut(index).copies = copies;
                }
            }
        }
        let next_millis = planner.clock.next_millis;
        self.indices = indices;
        next_millis
    }

    fn review_members(&mut self, clock: &mut Clock) {
        for member in self.members.values_mut() {
            let draining = self.settings.excludes(&member.name);
            if member.draining != draining {
                Arc::make_mut(member).draining = draining;
            }
        }
        let holds_copies = |node: &NodeId| self.shards().any(|copies| copies.assigned.contains_key(node));
        let mut is_forgotten = |member: &Member| match member.presence {
            Presence::Left { at_millis } if !holds_copies(&member.id) => {
                self.is_superseded(member) || clock.has_passed(at_millis, MEMORY_OF_MEMBERS)
            }
            _ => false,
        };
        let kept = self.members.iter().filter(|(_, member)| !is_forgotten(member));
        self.members = kept.map(|(id, member)| (id.clone(), member.clone())).collect();
    }

    /// A node that has left is not waited for once another runs under its name.
    fn is_superseded(&self, left: &Member) -> bool {
        self.live_members().any(|live| live.name == left.name)
    }

    /// The number of replicas that the index should have and does not, if that follows from the cluster.
    fn due_replicas(&self, index: &IndexMetadata) -> Option<u32> {
        let others = self.members.values().filter(|member| member.roles.shard && !member.draining && member.is_live());
        index.settings.due_replicas(self.is_clustered(), (others.count() as u32).saturating_sub(1))
    }

    fn settle_replicas(&self, index: &mut IndexMetadata) {
        if let Some(replicas) = self.due_replicas(index) {
            index.settings.set_replicas(replicas);
        }
    }

    fn shards(&self) -> impl Iterator<Item = &ShardCopies> {
        self.indices.values().flat_map(|index| &index.copies)
    }
}

impl<'a> Planner<'a> {
    fn new(metadata: &'a Metadata, now_millis: i64) -> Self {
        let sources = metadata.shards().flat_map(|copies| copies.assigned.values().flat_map(|copy| &copy.replaces));
        let moves = sources.filter(|source| metadata.live_member(source).is_some()).count();
        Self {
            metadata,
            clock: Clock { now_millis, next_millis: None },
            load: Load::of(metadata.shards()),
            free_moves: metadata.settings.concurrent_moves().saturating_sub(moves),
        }
    }

    fn repair(&mut self, index: &IndexMetadata) -> Vec<ShardCopies> {
        self.each_shard(index, |shard| shard.repair())
    }

    fn balance(&mut self, index: &IndexMetadata) -> Vec<ShardCopies> {
        self.each_shard(index, |shard| shard.balance())
    }

    /// Neither load counts the shard while it is being planned.
    fn each_shard(&mut self, index: &IndexMetadata, plan: fn(&mut ShardPlan)) -> Vec<ShardCopies> {
        let (mut shards, mut index_load) = (index.copies.clone(), Load::of(&index.copies));
        let (wanted, grace) = (index.settings.replicas() as usize + 1, index.settings.rebuild_delay());
        for copies in &mut shards {
            index_load.add(copies, -1);
            self.load.add(copies, -1);
            plan(&mut ShardPlan { planner: self, index_load: &index_load, copies, wanted, grace });
            index_load.add(copies, 1);
            self.load.add(copies, 1);
        }
        shards
    }
}

impl Clock {
    fn has_passed(&mut self, since_millis: i64, pause: Duration) -> bool {
        let due = since_millis.saturating_add(pause.as_millis().try_into().unwrap_or(i64::MAX));
        if due > self.now_millis {
            self.next_millis = Some(self.next_millis.map_or(due, |next| next.min(due)));
        }
        due <= self.now_millis
    }
}
