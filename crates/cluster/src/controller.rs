//! Every node runs this loop. The one with the oldest lease records who has left, and allocates the shards.

use std::time::Duration;

use shardfold_model::Result;
use shardfold_model::date::now_millis;
use tokio::time::sleep;

use crate::{Membership, Metadata, Presence};

/// When etcd stalls, all leases can end at once. The first node back gives the others this long to take new ones.
const RETURN_TIME: Duration = Duration::from_millis(1500);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(crate) async fn run(membership: Membership) {
    let (mut versions, mut standing) = (membership.metadata.watch(), membership.changes());
    let mut logged = membership.metadata.snapshot();
    loop {
        let metadata = versions.borrow_and_update().clone();
        log_changes(&logged, &metadata);
        logged = metadata.clone();
        let pause = step(&membership, &metadata).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot bring the cluster's state up to date");
            RETRY_PAUSE
        });
        tokio::select! {
            _ = versions.changed() => {}
            () = standing.next() => {}
            () = sleep(pause) => {}
        }
    }
}

/// Returns how long it takes for time alone to change the plan.
async fn step(membership: &Membership, known: &Metadata) -> Result<Duration> {
    let govern = |metadata: &mut Metadata| {
        let (seated, now) = (membership.seated(), now_millis());
        if !membership.is_current() || !seated.contains(membership.id()) {
            return Ok(None);
        }
        if metadata.live_member(membership.id()).is_none() {
            metadata.enrol(membership.own())?;
        }
        if seated.first() != Some(membership.id()) {
            return Ok(None);
        }
        let is_anyone_missing = metadata.live_members().any(|member| !seated.contains(&member.id));
        if let Some(wait) = RETURN_TIME.checked_sub(membership.current_for()).filter(|_| is_anyone_missing) {
            return Ok(Some(now + wait.as_millis() as i64));
        }
        metadata.observe_leases(&seated, now);
        Ok(metadata.allocate(now))
    };
    let mut draft = known.clone();
    let mut due_millis = govern(&mut draft)?;
    if draft != *known {
        due_millis = membership.metadata.update(govern).await?;
    }
    Ok(due_millis.map_or(Duration::MAX, |due| Duration::from_millis(due.saturating_sub(now_millis()).max(1) as u64)))
}

fn log_changes(old: &Metadata, new: &Metadata) {
    for member in new.members.values() {
        if old.members.get(&member.id).is_some_and(|was| was.presence == member.presence) {
            continue;
        }
        match member.presence {
            Presence::Live => tracing::info!(node = member.name, "a node has joined"),
            Presence::Stopping => tracing::info!(node = member.name, "a node is stopping"),
            Presence::Left { .. } => tracing::info!(node = member.name, "a node has left"),
        }
    }
    if let Some(controller) = new.controller.as_ref().filter(|_| old.controller != new.controller) {
        tracing::info!(node = new.node_name(controller), "a node has become the controller");
    }
}
