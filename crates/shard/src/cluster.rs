//! What copies need of their cluster.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use shardfold_cluster::{CopyChange, DiskReserve, Member, Membership, Metadata, NodeId, READ_LEASE};
use shardfold_model::Result;
use shardfold_wire::{Envelope, Peers, Receipt, Replication};
use tokio::sync::watch;

/// A node stops counting on its read lease this much early, in case another's clock runs faster.
const CLOCK_MARGIN: Duration = Duration::from_millis(30);

#[async_trait]
pub trait Cluster: Send + Sync {
    fn id(&self) -> &NodeId;

    fn metadata(&self) -> Arc<Metadata>;

    fn watch(&self) -> watch::Receiver<Arc<Metadata>>;

    /// Whether the metadata has every change that is older than [`Self::read_lease`].
    fn has_read_lease(&self) -> bool;

    fn read_lease(&self) -> Duration;

    fn disk_reserve(&self) -> &DiskReserve;

    /// Brings the metadata up to date.
    async fn catch_up(&self) -> Result<()>;

    /// On success the metadata shows the change.
    async fn change_copies(&self, change: CopyChange) -> Result<()>;

    async fn deliver(&self, to: &Member, envelope: Envelope) -> Result<Receipt>;
}

/// The cluster that this process is a member of, which may be a cluster of one.
pub struct OwnCluster {
    pub membership: Membership,
    pub peers: Arc<Peers>,
}

#[async_trait]
impl Cluster for OwnCluster {
    fn id(&self) -> &NodeId {
        self.membership.id()
    }

    fn metadata(&self) -> Arc<Metadata> {
        self.membership.metadata().snapshot()
    }

    fn watch(&self) -> watch::Receiver<Arc<Metadata>> {
        self.membership.metadata().watch()
    }

    fn has_read_lease(&self) -> bool {
        self.membership.metadata().is_fresher_than(READ_LEASE - CLOCK_MARGIN)
    }

    fn read_lease(&self) -> Duration {
        READ_LEASE
    }

    fn disk_reserve(&self) -> &DiskReserve {
        self.membership.disk_reserve()
    }

    async fn catch_up(&self) -> Result<()> {
        self.membership.metadata().catch_up().await.map(drop)
    }

    async fn change_copies(&self, change: CopyChange) -> Result<()> {
        self.membership.metadata().change_copies(change).await.map(drop)
    }

    async fn deliver(&self, to: &Member, envelope: Envelope) -> Result<Receipt> {
        self.peers.channel(&to.addresses.grpc)?.deliver(envelope).await
    }
}
