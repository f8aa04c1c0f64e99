//! Removes the files of deleted indices. A tombstone stays until every shard node has done so, even one that is away.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use shardfold_cluster::{Member, Metadata, NodeId};
use tokio::sync::Mutex;

use crate::Coordinator;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// For each node, the tombstones that it has confirmed. The lock keeps two requests from deleting the same files.
#[derive(Default)]
pub(crate) struct Confirmations(Mutex<HashMap<NodeId, BTreeSet<String>>>);

impl Coordinator {
    /// What cannot be removed now is left to the controller.
    pub(crate) async fn clear_tombstones(&self) {
        if self.metadata.snapshot().tombstones.is_empty() {
            return;
        }
        let mut confirmed = self.confirmations.0.lock().await;
        let metadata = self.metadata.snapshot();
        let calls: Vec<_> = shard_nodes(&metadata)
            .map(|member| self.clear_on(member, &metadata.tombstones, confirmed.remove(&member.id).unwrap_or_default()))
            .collect();
        *confirmed = join_all(calls).await.into_iter().collect();
        let is_done = |metadata: &Metadata, uuid: &String| {
            shard_nodes(metadata).all(|member| confirmed.get(&member.id).is_some_and(|uuids| uuids.contains(uuid)))
        };
        let drop_done = |latest: &mut Metadata| {
            latest.tombstones = latest.tombstones.iter().filter(|uuid| !is_done(latest, uuid)).cloned().collect();
            Ok(())
        };
        if metadata.tombstones.iter().any(|uuid| is_done(&metadata, uuid))
            && let Err(error) = self.metadata.update(drop_done).await
        {
            tracing::warn!(%error, "cannot drop the tombstones of deleted indices yet");
        }
    }

    /// Returns the tombstones that the node has confirmed, now or before.
    async fn clear_on(
        &self,
        member: &Arc<Member>,
        tombstones: &BTreeSet<String>,
        mut confirmed: BTreeSet<String>,
    ) -> (NodeId, BTreeSet<String>) {
        confirmed.retain(|uuid| tombstones.contains(uuid));
        for uuid in (tombstones - &confirmed).into_iter().filter(|_| member.is_live()) {
            let delete = async {
                let link = self.placement.link(member)?;
                link.call(0, link.node.delete_index(uuid.clone())).await
            };
            match delete.await {
                Ok(()) => _ = confirmed.insert(uuid),
                Err(error) if error.kind.is_transient() => break,
                Err(error) => tracing::warn!(uuid, node = member.name, %error, "cannot remove a deleted index yet"),
            }
        }
        (member.id.clone(), confirmed)
    }
}

/// Finishes what a crash or an absent node left undone.
pub(crate) async fn sweep(coordinator: Weak<Coordinator>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(coordinator) = coordinator.upgrade() else { return };
        let membership = coordinator.placement.membership();
        if membership.controller().as_ref() == Some(membership.id()) {
            coordinator.clear_tombstones().await;
        }
    }
}

fn shard_nodes(metadata: &Metadata) -> impl Iterator<Item = &Arc<Member>> {
    metadata.members.values().filter(|member| member.roles.shard)
}
