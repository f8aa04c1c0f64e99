//! Gives one shard a primary and the right number of copies.

use std::time::Duration;

use super::Planner;
use super::explain::Obstacle;
use super::load::Load;
use crate::{NodeId, Presence, ShardCopies};

/// After this long, a node's failures with a shard no longer count against it.
const MEMORY_OF_FAILURES: Duration = Duration::from_mins(15);

pub(super) struct ShardPlan<'a, 'm> {
    pub planner: &'a mut Planner<'m>,
    pub index_load: &'a Load,
    pub copies: &'a mut ShardCopies,
    /// The primary included.
    pub wanted: usize,
    /// How long a copy waits for its node to come back.
    pub grace: Duration,
}

/// What a copy costs on a node: the shard's other copies in its zone, the index's on it, and all on it.
pub(super) type Cost = (usize, i64, i64);

impl ShardPlan<'_, '_> {
    pub fn repair(&mut self) {
        let (metadata, clock) = (self.planner.metadata, &mut self.planner.clock);
        self.copies.failures.retain(|_, failure| !clock.has_passed(failure.at_millis, MEMORY_OF_FAILURES));
        self.copies.primary.take_if(|primary| metadata.live_member(primary).is_none());
        if self.copies.is_new() {
            return self.start();
        }
        if !self.copies.primary.as_ref().is_some_and(|primary| self.is_running(primary)) {
            self.appoint_among(self.sound(self.copies.in_sync.iter()));
        }
        // While the shard is red, every copy is kept where it is.
        if self.copies.primary.is_some() {
            self.drop_needless();
            self.add_missing();
        }
    }

    /// The nodes that could take a further copy.
    pub fn candidates(&mut self) -> Vec<NodeId> {
        let Planner { metadata, clock, .. } = &mut *self.planner;
        let free = metadata.members.values().filter(|member| Obstacle::find(member, self.copies, clock).is_none());
        free.map(|member| member.id.clone()).collect()
    }

    /// Of a copy on `node`, beside those on `others`.
    pub fn cost(&self, node: &NodeId, others: &[NodeId]) -> Cost {
        let zone = |node| self.planner.metadata.members.get(node).and_then(|member| member.zone.as_ref());
        let crowding =
            others.iter().filter(|other| *other != node && zone(other).is_some_and(|z| Some(z) == zone(node)));
        (crowding.count(), self.index_load.on(node).copies, self.planner.load.on(node).copies)
    }

    /// Those that are in sync on a node that is not stopping.
    pub fn sound<'n>(&self, nodes: impl Iterator<Item = &'n NodeId>) -> Vec<NodeId> {
        nodes.filter(|node| self.copies.in_sync.contains(node) && self.is_running(node)).cloned().collect()
    }

    /// The assigned nodes that are meant to keep their copy.
    pub fn staying(&mut self) -> Vec<NodeId> {
        let Planner { metadata, clock, .. } = &mut *self.planner;
        let stays = |node: &&NodeId| {
            let Some(member) = metadata.members.get(node) else { return false };
            let is_lost = match member.presence {
                Presence::Left { at_millis } => {
                    metadata.is_superseded(member) || clock.has_passed(at_millis, self.grace)
                }
                Presence::Live | Presence::Stopping => false,
            };
            member.roles.shard && !member.draining && !is_lost && self.copies.replacement_of(node).is_none()
        };
        self.copies.assigned.keys().filter(stays).cloned().collect()
    }

    fn is_running(&self, node: &NodeId) -> bool {
        self.planner.metadata.members.get(node).is_some_and(|member| member.presence == Presence::Live)
    }

    /// A new shard has nothing to lose, so it waits for no node.
    fn start(&mut self) {
        let staying = self.staying();
        let mut kept: Vec<_> = staying.into_iter().filter(|node| self.is_running(node)).collect();
        kept.sort_by_key(|node| !self.copies.is_primary(node));
        kept.truncate(self.wanted);
        for node in self.assigned_except(&kept) {
            self.copies.unassign(&node);
        }
        self.add_missing();
        if self.copies.primary.is_none() {
            self.appoint_among(self.assigned_except(&[]));
        }
    }

    fn appoint_among(&mut self, mut nodes: Vec<NodeId>) {
        // Only the last in-sync copy stays in sync after a failure. It is opened again after the usual pause.
        nodes.retain(|node| {
            self.copies.failures.get(node).is_none_or(|failure| failure.is_over(&mut self.planner.clock))
        });
        let staying = self.staying();
        let rank = |node: &NodeId| {
            (!staying.contains(node), self.index_load.on(node).primaries, self.planner.load.on(node).primaries)
        };
        if let Some(node) = nodes.into_iter().min_by_key(rank) {
            self.copies.appoint(node);
        }
    }

    fn drop_needless(&mut self) {
        // A move to a node that has gone is called off, and its source stays.
        let is_called_off = |node: &&NodeId| self.copies.assigned[node].replaces.is_some() && !self.is_running(node);
        for node in self.copies.assigned.keys().filter(is_called_off).cloned().collect::<Vec<_>>() {
            self.release(&node);
        }
        while let Some(node) = self.next_needless() {
            self.release(&node);
        }
    }

    fn next_needless(&mut self) -> Option<NodeId> {
        let staying = self.staying();
        let sound = self.sound(staying.iter());
        let is_replaced = |node: &NodeId| self.copies.replacement_of(node).is_some_and(|heir| sound.contains(heir));
        let is_needless =
            |node: &NodeId| !self.copies.in_sync.contains(node) || is_replaced(node) || sound.len() >= self.wanted;
        let leaving = self.assigned_except(&staying).into_iter().find(is_needless);
        let spare = staying.iter().filter(|node| staying.len() > self.wanted && !self.copies.is_primary(node));
        leaving.or_else(|| spare.max_by_key(|node| (!sound.contains(node), self.cost(node, &staying))).cloned())
    }

    /// A primary goes only if a sound copy can take over, and by choice the one that replaces it.
    fn release(&mut self, node: &NodeId) {
        if self.copies.is_primary(node) {
            let heirs = self.copies.replacement_of(node).into_iter().chain(&self.copies.in_sync);
            let Some(heir) = self.sound(heirs.filter(|heir| *heir != node)).into_iter().next() else { return };
            self.copies.appoint(heir);
        }
        self.copies.unassign(node);
    }

    fn add_missing(&mut self) {
        let metadata = self.planner.metadata;
        let settings = &metadata.settings;
        let allowed = if settings.allocates_replicas() {
            self.wanted
        } else {
            usize::from(self.copies.is_new() && settings.allocates_primaries())
        };
        let mut staying = self.staying();
        while staying.len() < allowed {
            let Some(node) = self.candidates().into_iter().min_by_key(|node| self.cost(node, &staying)) else { return };
            let mut leaving = self.assigned_except(&staying);
            leaving.retain(|old| self.copies.replacement_of(old).is_none());
            let (live, lost): (Vec<_>, Vec<_>) =
                leaving.into_iter().partition(|old| metadata.live_member(old).is_some());
            // A copy that is missing is rebuilt at once; one that only moves waits for its turn.
            let is_move = staying.len() + live.len() >= self.wanted;
            if is_move && self.planner.free_moves == 0 {
                return;
            }
            self.planner.free_moves -= usize::from(is_move);
            self.copies.assign(node.clone(), if is_move { live } else { lost }.pop());
            staying.push(node);
        }
    }

    fn assigned_except(&self, nodes: &[NodeId]) -> Vec<NodeId> {
        self.copies.assigned.keys().filter(|node| !nodes.contains(node)).cloned().collect()
    }
}
