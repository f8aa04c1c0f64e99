//! Which node a call goes to: the metadata says where the copies are, and recent calls say how the nodes are doing.

mod choice;
mod load;
mod preference;
mod primary;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shardfold_cluster::{Member, Membership, Metadata, MetadataStore, NodeId, ShardCopies};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{CoordinatorNode, Peers, RemoteCoordinator, ShardNode};

pub(crate) use choice::{Chooser, Setbacks};
use load::Load;
pub use preference::Preference;
pub use primary::ActiveShards;
pub(crate) use primary::{Attempt, Errand, active_copies};

pub struct Placement {
    membership: Membership,
    local: Arc<dyn ShardNode>,
    peers: Arc<Peers>,
    loads: Mutex<HashMap<NodeId, Arc<Load>>>,
}

/// The way to one node's shards.
#[derive(Clone)]
pub(crate) struct Link {
    pub node: Arc<dyn ShardNode>,
    member: Arc<Member>,
    load: Arc<Load>,
    /// `None` for this node itself, which answers whatever the metadata says of it.
    metadata: Option<MetadataStore>,
}

/// The growing pauses between the tries of a call.
pub(crate) struct Pauses(Duration);

impl Placement {
    /// `local` holds this node's own shards, whose calls are not serialised.
    pub fn new(membership: Membership, local: Arc<dyn ShardNode>, peers: Arc<Peers>) -> Self {
        Self { membership, local, peers, loads: Mutex::default() }
    }

    pub(crate) fn membership(&self) -> &Membership {
        &self.membership
    }

    pub(crate) fn metadata(&self) -> &MetadataStore {
        self.membership.metadata()
    }

    pub(crate) fn is_own(&self, id: &NodeId) -> bool {
        self.membership.id() == id
    }

    pub(crate) fn link(&self, member: &Arc<Member>) -> Result<Link> {
        let load = self.loads.lock().entry(member.id.clone()).or_insert_with(|| Arc::new(Load::new())).clone();
        let (node, metadata) = match self.is_own(&member.id) {
            true => (self.local.clone(), None),
            false => (self.peers.node(&member.addresses.grpc)? as Arc<dyn ShardNode>, Some(self.metadata().clone())),
        };
        Ok(Link { node, member: member.clone(), load, metadata })
    }

    /// Calls the coordinator of another node.
    pub(crate) async fn on_peer<T>(
        &self,
        member: &Arc<Member>,
        call: impl AsyncFnOnce(RemoteCoordinator) -> Result<T>,
    ) -> Result<T> {
        self.link(member)?.call(0, call(self.peer(member)?)).await
    }

    fn peer(&self, member: &Member) -> Result<RemoteCoordinator> {
        self.peers.channel(&member.addresses.grpc).map(RemoteCoordinator::new)
    }

    /// No search is risked on a silent node while it has a choice, so a call in the background finds out when it is back.
    fn probe_if_silent(&self, link: &Link) {
        if link.load.take_probe()
            && let Ok(peer) = self.peer(&link.member)
        {
            let link = link.clone();
            tokio::spawn(async move { link.call(0, peer.reach(0)).await });
        }
    }
}

impl Link {
    pub fn id(&self) -> &NodeId {
        &self.member.id
    }

    pub fn host(&self) -> &str {
        self.member.host()
    }

    /// Awaits a call that works on `shards` shards of this node, unless the node leaves the cluster first.
    pub async fn call<T>(&self, shards: u32, call: impl Future<Output = Result<T>>) -> Result<T> {
        let _flight = self.load.begin(shards);
        let outcome = tokio::select! {
            biased;
            outcome = call => outcome,
            error = self.departure() => Err(error),
        };
        self.load.set_silent(outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::NodeUnreachable));
        outcome
    }

    /// Tells later searches how busy the node is.
    pub fn record_latency(&self, per_shard: Duration) {
        self.load.record_latency(per_shard);
    }

    async fn departure(&self) -> Error {
        let Some(metadata) = &self.metadata else { return std::future::pending().await };
        _ = metadata.watch().wait_for(|metadata| metadata.live_member(self.id()).is_none()).await;
        Error::new(ErrorKind::NodeUnreachable, format!("node [{}] has left the cluster", self.member.name))
    }
}

impl Pauses {
    const FIRST: Duration = Duration::from_millis(10);
    const LONGEST: Duration = Duration::from_millis(250);

    pub fn new() -> Self {
        Self(Self::FIRST)
    }

    pub fn next(&mut self) -> Duration {
        let pause = self.0;
        self.0 = Self::LONGEST.min(pause * 2);
        pause
    }
}

/// Whether a shard's error may be gone in a moment.
fn is_passing(kind: ErrorKind) -> bool {
    kind.is_transient() || matches!(kind, ErrorKind::MetadataUnavailable | ErrorKind::MetadataConflict)
}

/// Why a shard has no primary that has started.
fn why_red(metadata: &Metadata, copies: &ShardCopies) -> String {
    match &copies.primary {
        Some(id) => format!("its primary on node [{}] has not started", metadata.node_name(id)),
        None if copies.is_new() => "no shard node has taken it; start one".to_owned(),
        None if is_awaiting_promotion(metadata, copies) => "a new primary has not been appointed yet".to_owned(),
        None => metadata.why_red(copies),
    }
}

fn is_awaiting_promotion(metadata: &Metadata, copies: &ShardCopies) -> bool {
    copies.in_sync.iter().any(|id| metadata.live_member(id).is_some() && !copies.failures.contains_key(id))
}
