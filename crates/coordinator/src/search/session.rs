//! The shards of one search: which copies serve them, the contexts that those hold, and which shards were lost.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{ContextId, ShardId, Visible};
use uuid::Uuid;

use super::response::{ShardFailure, ShardReport};
use crate::placement::{Chooser, Link, Pauses, Placement, Preference, Setbacks};

/// One shard to search.
pub struct ShardTarget {
    pub shard: ShardId,
    pub visible: Option<Arc<Visible>>,
}

/// Dropping a session releases its contexts, however the search ended.
pub struct Session {
    placement: Arc<Placement>,
    preference: Arc<Preference>,
    shards: Vec<Shard>,
    pauses: Pauses,
    /// How many times a copy has failed.
    failures: usize,
    pub allow_partial: bool,
    /// How long a context may lie unused.
    pub keep_alive: Duration,
    /// Set once the shards hold the views that later rounds must use. No other copy can then stand in for one that fails.
    pub pinned: bool,
}

struct Shard {
    target: ShardTarget,
    state: State,
    setbacks: Setbacks,
}

enum State {
    /// It needs a copy.
    Unplaced,
    /// Every try has a context of its own, so that a call which arrives late cannot disturb the next.
    Placed(Link, ContextId),
    Skipped,
    Lost(Error),
}

impl Session {
    pub fn new(
        placement: Arc<Placement>,
        preference: Arc<Preference>,
        targets: Vec<ShardTarget>,
        allow_partial: bool,
        keep_alive: Duration,
    ) -> Self {
        let shard = |target| Shard { target, state: State::Unplaced, setbacks: Setbacks::default() };
        Self {
            placement,
            preference,
            shards: targets.into_iter().map(shard).collect(),
            pauses: Pauses::new(),
            failures: 0,
            allow_partial,
            keep_alive,
            pinned: false,
        }
    }

    /// The places of the shards that are neither skipped nor lost.
    pub fn active(&self) -> Vec<u32> {
        (0..self.shards.len() as u32).filter(|place| self.is_active(*place)).collect()
    }

    pub fn is_active(&self, place: u32) -> bool {
        matches!(self.shards[place as usize].state, State::Unplaced | State::Placed(..))
    }

    pub fn target(&self, place: u32) -> &ShardTarget {
        &self.shards[place as usize].target
    }

    /// The node that serves a shard, and its context there.
    pub fn copy(&self, place: u32) -> Option<(&Link, ContextId)> {
        match &self.shards[place as usize].state {
            State::Placed(link, context) => Some((link, *context)),
            _ => None,
        }
    }

    /// Those of `places` that have a copy, by node.
    pub fn by_node(&self, places: impl IntoIterator<Item = u32>) -> Vec<(Link, Vec<ContextId>)> {
        let copies = places.into_iter().filter_map(|place| self.copy(place));
        let groups = copies.into_group_map_by(|(link, _)| link.id()).into_values();
        groups.map(|group| (group[0].0.clone(), group.iter().map(|(_, context)| *context).collect())).collect()
    }

    /// Rises whenever a shard loses its copy, and with it whatever that had collected.
    pub fn failures(&self) -> usize {
        self.failures
    }

    /// Gives a copy to every shard that needs one and can have one now. Pauses unless that is progress.
    pub async fn place(&mut self) -> Result<()> {
        let (metadata, search) = (self.placement.metadata().snapshot(), Uuid::new_v4().as_u128());
        let mut chooser = Chooser::new(&self.placement, &metadata, &self.preference);
        let (mut hopeless, mut must_wait) = (Vec::new(), false);
        for (place, shard) in (0..).zip(&mut self.shards).filter(|(_, shard)| matches!(shard.state, State::Unplaced)) {
            match chooser.choose(&shard.target.shard, &mut shard.setbacks) {
                Ok(Some(link)) => {
                    must_wait |= shard.setbacks.has_tried(link.id());
                    shard.state = State::Placed(link, ContextId { search, shard: place });
                }
                Ok(None) => must_wait = true,
                Err(error) => hopeless.push((place, error)),
            }
        }
        hopeless.into_iter().try_for_each(|(place, error)| self.lose(place, error))?;
        if must_wait {
            tokio::time::sleep(self.pauses.next()).await;
        }
        Ok(())
    }

    pub fn skip(&mut self, place: u32) {
        self.shards[place as usize].state = State::Skipped;
    }

    /// Leaves the shard to be placed again if another try could help, and otherwise [loses](Self::lose) it.
    pub fn fail(&mut self, place: u32, error: Error) -> Result<()> {
        self.failures += 1;
        if self.pinned || is_fault_of_request(&error) || error.kind == ErrorKind::Timeout {
            return self.lose(place, error);
        }
        let shard = &mut self.shards[place as usize];
        if let Some(link) = shard.leave(State::Unplaced) {
            shard.setbacks.record(link.id().clone(), error);
        }
        Ok(())
    }

    /// Fails if no shard is left to give even a partial answer, unless time ran out for them.
    pub fn report(&self) -> Result<ShardReport> {
        let mut report = ShardReport { total: self.shards.len(), ..ShardReport::default() };
        for Shard { target, state, .. } in &self.shards {
            match state {
                State::Unplaced | State::Placed(..) => {}
                State::Skipped => report.skipped += 1,
                State::Lost(error) => report.failures.push(ShardFailure::new(&target.shard, error.clone())),
            }
        }
        report.failed = report.failures.len();
        report.successful = report.total - report.failed;
        match report.failures.first() {
            Some(first) if report.successful == 0 && !report.timed_out() => {
                Err(naming_shard(first.reason.clone(), &self.target(0).shard))
            }
            _ => Ok(report),
        }
    }

    /// Goes on without a shard if the request allows that. Otherwise, gives the error that ends the search.
    fn lose(&mut self, place: u32, error: Error) -> Result<()> {
        let shard = &mut self.shards[place as usize];
        let error = error.in_index(&shard.target.shard.index.name);
        if is_fault_of_request(&error) {
            return Err(error);
        }
        if !self.allow_partial {
            return Err(naming_shard(error, &shard.target.shard));
        }
        shard.leave(State::Lost(error));
        Ok(())
    }
}

impl Shard {
    /// Releases the context, if there is one, and says where it was.
    fn leave(&mut self, next: State) -> Option<Link> {
        let State::Placed(link, context) = mem::replace(&mut self.state, next) else { return None };
        link.node.release(vec![context]);
        Some(link)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for (link, contexts) in self.by_node(self.active()) {
            link.node.release(contexts);
        }
    }
}

fn is_fault_of_request(error: &Error) -> bool {
    error.kind.http_status() == 400 || error.kind == ErrorKind::TooManyBuckets
}

fn naming_shard(error: Error, shard: &ShardId) -> Error {
    let reason = format!("shard [{}] of index [{}] failed: {error}", shard.number, shard.index.name);
    Error { reason, ..error }
}
