//! Watches the metadata, and wakes the copies that it concerns.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use shardfold_cluster::{IndexMetadata, Metadata};
use shardfold_wire::ShardKey;

use super::LocalNode;
use crate::Cluster;

/// Runs until the node is dropped. The `stored` shards may have moved away while the node was down.
pub(super) async fn run(node: Weak<LocalNode>, cluster: Arc<dyn Cluster>, mut before: Arc<Metadata>, stored: Stored) {
    let mut changes = cluster.watch();
    changes.mark_changed();
    while changes.changed().await.is_ok() {
        let (Some(node), now) = (node.upgrade(), changes.borrow_and_update().clone()) else { return };
        node.reconcile(&before, &now, &stored);
        before = now;
    }
}

/// Uuids and numbers.
pub(super) type Stored = HashSet<(String, u32)>;

impl LocalNode {
    pub(super) fn reconcile(self: &Arc<Self>, before: &Metadata, now: &Metadata, stored: &Stored) {
        let Ok(cluster) = self.cluster() else { return };
        let are_members_same = before.members == now.members;
        for (name, index) in &now.indices {
            if are_members_same && before.indices.get(name).is_some_and(|old| is_same_for_copies(old, index)) {
                continue;
            }
            for (number, copies) in (0..).zip(&index.copies) {
                let uuid = &index.definition.uuid;
                let is_wanted = copies.assigned.contains_key(cluster.id()) || stored.contains(&(uuid.clone(), number));
                let key = || ShardKey { index: name.clone(), uuid: uuid.clone(), number };
                let known = self.catalog.find(uuid, number);
                known.or_else(|| is_wanted.then(|| self.add_copy(key()).ok())?).inspect(|copy| copy.wake());
            }
        }
        for uuid in now.tombstones.difference(&before.tombstones) {
            let (this, uuid) = (self.clone(), uuid.clone());
            tokio::spawn(async move {
                if let Err(error) = this.on_catalog(move |catalog| catalog.delete_index(&uuid)).await {
                    tracing::warn!(%error, "cannot remove the copies of a deleted index");
                }
            });
        }
    }
}

fn is_same_for_copies(old: &Arc<IndexMetadata>, new: &Arc<IndexMetadata>) -> bool {
    let (before, now) = (&old.definition, &new.definition);
    Arc::ptr_eq(old, new) || (before.uuid == now.uuid && before.version == now.version && old.copies == new.copies)
}
