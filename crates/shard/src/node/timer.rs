//! The one timer that starts the upkeep of every shard.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use shardfold_model::Error;
use shardfold_wire::Usage;

use super::LocalNode;
use crate::shard::Chore;
use crate::workers::Workers;

const TICK: Duration = Duration::from_millis(100);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);
/// How long a page of a segment is read without being checked again.
const TRUST_TIME: Duration = Duration::from_mins(1);
/// With each tick, the room that is kept for indexing shrinks by one part in this many, unless it is needed.
const ROOM_DECAY: u64 = 64;

/// Runs until the node is dropped.
pub(super) async fn run(node: Weak<LocalNode>, workers: Arc<Workers>) {
    let (mut expired_at, mut distrusted_at, mut indexing_room) = (Instant::now(), Instant::now(), 0);
    loop {
        // Running out of time is the usual way to wake.
        let _ = tokio::time::timeout(TICK, workers.memory.pressure.notified()).await;
        let Some(node) = node.upgrade() else { return };
        start_chores(&node);
        // Twice what is in use leaves room to grow until the next tick.
        let Usage { bytes, limit } = workers.memory.usage();
        indexing_room = (2 * bytes).max(indexing_room - u64::div_ceil(indexing_room, ROOM_DECAY)).min(limit);
        node.searches.withhold(indexing_room as usize);
        if expired_at.elapsed() >= EXPIRY_INTERVAL {
            expired_at = Instant::now();
            let ends_trust = distrusted_at.elapsed() >= TRUST_TIME;
            if ends_trust {
                distrusted_at = expired_at;
            }
            tokio::task::spawn_blocking(move || {
                node.expire_searches();
                attend_to_damage(&node, ends_trust);
            });
        }
    }
}

fn attend_to_damage(node: &LocalNode, ends_trust: bool) {
    for (copy, hosted) in node.catalog.collect(|copy| Some((copy.clone(), copy.hosted()?))) {
        // Nobody is waiting for the error.
        let _ = copy.check_sound(&hosted);
        if ends_trust {
            hosted.shard.distrust();
        }
    }
}

fn start_chores(node: &LocalNode) {
    let now = Instant::now();
    let mut buffers = Vec::new();
    for (copy, hosted) in node.catalog.collect(|copy| Some((copy.clone(), copy.hosted()?))) {
        if hosted.take_tear() {
            copy.give_up(&hosted, Error::panicked());
        }
        let (chores, buffered_bytes) = hosted.shard.due_chores(now);
        chores.into_iter().for_each(|chore| copy.start_chore(&hosted, chore));
        if buffered_bytes > 0 {
            buffers.push((copy, hosted, buffered_bytes));
        }
    }
    let total: usize = buffers.iter().map(|(.., bytes)| bytes).sum();
    if node.workers.memory.is_worth_sealing(total) {
        // The larger buffers free the most, and make the better segments.
        buffers
            .iter()
            .filter(|(.., bytes)| bytes * buffers.len() >= total)
            .for_each(|(copy, hosted, _)| copy.start_chore(hosted, Chore::Seal));
    }
}
