//! Incremental backups to a folder or S3, and restores from them.

mod contents;
mod create;
mod global;
mod location;
mod mover;
mod repositories;
mod repository;
mod restore;
mod selection;
mod snapshots;
mod summary;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardfold_cluster::{NodeId, new_uuid};
use shardfold_coordinator::Coordinator;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::Peers;
use tokio::task::JoinHandle;

pub use create::SnapshotRequest;
pub use location::{Permits, Registration};
pub use mover::LocalMover;
use mover::{CONCURRENT_SHARDS, Mover, RemoteMover};
pub use repository::{Freed, check_repository};
pub use restore::{RestoreRecord, RestoreRequest, Restored};
pub use snapshots::Wanted;
pub use summary::{IndexSummary, ShardStage, ShardSummary, SnapshotState, Summary, Volume};

const MAX_NAME_BYTES: usize = 255;

/// Directs snapshots and restores. The nodes that hold the shards move the files.
pub struct Backups {
    coordinator: Arc<Coordinator>,
    local: Arc<LocalMover>,
    peers: Arc<Peers>,
    runner: Runner,
}

/// Work that goes on whether or not anyone waits for it.
pub struct Started<T>(JoinHandle<Result<T>>);

/// The process that directs a snapshot or a restore.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Runner {
    node: NodeId,
    process: String,
}

impl Backups {
    /// Call it inside a tokio runtime.
    pub fn start(coordinator: Arc<Coordinator>, node: NodeId, local: Arc<LocalMover>, peers: Arc<Peers>) -> Arc<Self> {
        let backups = Arc::new(Self { coordinator, local, peers, runner: Runner { node, process: new_uuid() } });
        let weak = Arc::downgrade(&backups);
        tokio::spawn(shardfold_cluster::keep_running(move || Self::keep_sweeping(weak.clone())));
        backups
    }

    fn mover(&self, node: &NodeId) -> Result<Arc<dyn Mover>> {
        if *node == self.runner.node {
            return Ok(self.local.clone());
        }
        let metadata = self.coordinator.metadata.snapshot();
        let gone = || Error::new(ErrorKind::NodeUnreachable, format!("node [{}] has left", metadata.node_name(node)));
        let member = metadata.live_member(node).ok_or_else(gone)?;
        Ok(Arc::new(RemoteMover(self.peers.channel(&member.addresses.grpc)?)))
    }

    /// How many shards to ask for at once, to keep every node busy.
    fn concurrency(&self) -> usize {
        self.coordinator.metadata.snapshot().live_members().count().max(1) * CONCURRENT_SHARDS
    }
}

impl<T: Send + 'static> Started<T> {
    pub async fn outcome(self) -> Result<T> {
        self.0.await.map_err(|error| Error::internal(error.to_string()))?
    }

    fn spawn(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Runner {
    /// Whether `earlier` was this node before a restart.
    fn succeeds(&self, earlier: &Self) -> bool {
        self.node == earlier.node && self.process != earlier.process
    }
}

/// Of a repository or a snapshot. The error says what the name must be.
fn check_name(name: &str) -> Result<(), &'static str> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.starts_with(['_', '-']) {
        Err("must have 1 to 255 bytes, and not start with '_' or '-'")
    } else if name.contains(|c: char| c.is_control() || r#"\/*?"<>| ,#"#.contains(c)) {
        Err(r#"must not contain spaces, control characters or any of \ / * ? " < > | , #"#)
    } else {
        Ok(())
    }
}
