//! This node's standing in its cluster.

use std::sync::Arc;
use std::time::Duration;

use crate::{Member, MetadataStore, NodeId};

/// How long a node counts as live after it last reached etcd.
pub const LEASE: Duration = Duration::from_secs(3);

/// Clones share everything. A single node is always current, and always the controller.
#[derive(Clone)]
pub struct Membership {
    pub(crate) own: Arc<Member>,
    pub(crate) metadata: MetadataStore,
}

impl Membership {
    /// As it started; the metadata has its presence.
    pub fn own(&self) -> &Member {
        &self.own
    }

    pub fn id(&self) -> &NodeId {
        &self.own.id
    }

    pub fn metadata(&self) -> &MetadataStore {
        &self.metadata
    }

    /// Whether this node has renewed its lease, and read the metadata, so recently that no other can have found it gone.
    pub fn is_current(&self) -> bool {
        true
    }

    pub fn controller(&self) -> Option<NodeId> {
        self.metadata.snapshot().controller.clone()
    }
}
