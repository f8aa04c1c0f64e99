//! The shards of one search, the contexts that they hold for it, and which of them were lost.

use std::sync::Arc;
use std::time::Duration;

use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{ContextId, ShardId, ShardNode, Visible};
use uuid::Uuid;

use super::response::{ShardFailure, ShardReport};

/// One shard to search.
pub struct ShardTarget {
    pub node: Arc<dyn ShardNode>,
    pub shard: ShardId,
    pub visible: Option<Arc<Visible>>,
}

/// Dropping a session releases its contexts, however the search ended.
pub struct Session {
    id: Uuid,
    shards: Vec<Shard>,
    /// The distinct nodes, each with how many of the shards it holds.
    nodes: Vec<(Arc<dyn ShardNode>, u32)>,
    pub allow_partial: bool,
    /// How long a context may lie unused.
    pub keep_alive: Duration,
    /// Set once the shards hold the views that later pages must use.
    pub pinned: bool,
}

struct Shard {
    target: ShardTarget,
    node: usize,
    state: State,
}

enum State {
    Active,
    Skipped,
    Lost(Error),
}

impl Session {
    pub fn new(targets: Vec<ShardTarget>, allow_partial: bool, keep_alive: Duration) -> Self {
        let mut nodes: Vec<(Arc<dyn ShardNode>, u32)> = Vec::new();
        let mut shards = Vec::with_capacity(targets.len());
        for target in targets {
            let known = nodes.iter().position(|(node, _)| Arc::ptr_eq(node, &target.node));
            let node = known.unwrap_or_else(|| {
                nodes.push((Arc::clone(&target.node), 0));
                nodes.len() - 1
            });
            nodes[node].1 += 1;
            shards.push(Shard { target, node, state: State::Active });
        }
        Self { id: Uuid::new_v4(), shards, nodes, allow_partial, keep_alive, pinned: false }
    }

    /// The places of the shards that are neither skipped nor lost.
    pub fn active(&self) -> Vec<u32> {
        (0..).zip(&self.shards).filter(|(_, shard)| matches!(shard.state, State::Active)).map(|(at, _)| at).collect()
    }

    pub fn target(&self, place: u32) -> &ShardTarget {
        &self.shards[place as usize].target
    }

    pub fn context(&self, place: u32) -> ContextId {
        ContextId { search: self.id.as_u128(), shard: place }
    }

    pub fn shards_on_node(&self, place: u32) -> u32 {
        self.nodes[self.shards[place as usize].node].1
    }

    pub fn skip(&mut self, place: u32) {
        self.shards[place as usize].state = State::Skipped;
    }

    /// Goes on without a shard if the request allows that. Otherwise, gives the error that ends the search.
    pub fn lose(&mut self, place: u32, error: Error) -> Result<()> {
        let shard = &mut self.shards[place as usize];
        let error = error.in_index(&shard.target.shard.index.name);
        if error.kind.http_status() == 400 || error.kind == ErrorKind::TooManyBuckets {
            // The request is at fault, not the shard.
            return Err(error);
        }
        if !self.allow_partial {
            return Err(naming_shard(error, &shard.target.shard));
        }
        shard.state = State::Lost(error);
        Ok(())
    }

    /// Fails if no shard is left to give even a partial answer, unless time ran out for them.
    pub fn report(&self) -> Result<ShardReport> {
        let mut report = ShardReport { total: self.shards.len(), ..ShardReport::default() };
        for Shard { target, state, .. } in &self.shards {
            match state {
                State::Active => {}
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
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut held = vec![Vec::new(); self.nodes.len()];
        for (place, shard) in (0..).zip(&self.shards).filter(|(_, shard)| !matches!(shard.state, State::Skipped)) {
            held[shard.node].push(self.context(place));
        }
        for ((node, _), contexts) in self.nodes.iter().zip(held).filter(|(_, contexts)| !contexts.is_empty()) {
            node.release(contexts);
        }
    }
}

fn naming_shard(error: Error, shard: &ShardId) -> Error {
    let reason = format!("shard [{}] of index [{}] failed: {error}", shard.number, shard.index.name);
    Error { reason, ..error }
}
