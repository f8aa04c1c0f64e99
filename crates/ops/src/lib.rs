//! What operators ask of a cluster: its health, its figures and its running tasks.

mod ask;
mod checksums;
mod health;
mod host;
mod prometheus;
mod report;
mod select;
mod survey;
mod tasks;

use std::path::Path;
use std::sync::Arc;

use shardfold_agg_core::limits::MemoryPool;
use shardfold_cluster::{Member, Membership, MetadataStore, NodeId};
use shardfold_model::Result;
use shardfold_wire::{Peers, ReportsShards};

pub use ask::Reply;
pub use health::{Health, Status};
pub use host::{HostReport, Space};
pub use report::{Holdings, NodeReport};
pub use select::roles;
pub use survey::{ShardCopy, State, Survey};
pub use tasks::{Running, TaskFilter, TaskInfo, Tasks, Work};

pub struct Ops {
    pub metadata: MetadataStore,
    pub membership: Membership,
    pub tasks: Tasks,
    peers: Arc<Peers>,
    shards: Arc<dyn ReportsShards>,
    request_memory: Arc<MemoryPool>,
    host: Arc<host::Host>,
}

impl Ops {
    pub fn new(
        membership: Membership,
        peers: Arc<Peers>,
        shards: Arc<dyn ReportsShards>,
        request_memory: Arc<MemoryPool>,
        data: &Path,
    ) -> Result<Arc<Self>> {
        let (metadata, host) = (membership.metadata().clone(), Arc::new(host::Host::new(data)?));
        Ok(Arc::new(Self { metadata, membership, tasks: Tasks::default(), peers, shards, request_memory, host }))
    }

    /// `None` also while this node cannot tell.
    pub fn controller(&self) -> Option<Arc<Member>> {
        let id = self.membership.controller().filter(|_| self.membership.is_current())?;
        self.metadata.snapshot().live_member(&id).cloned()
    }

    fn id(&self) -> &NodeId {
        self.membership.id()
    }
}
