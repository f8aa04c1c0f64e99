//! This node's copy of a shard, in whichever role the metadata gives it. `docs/replication.md` has the protocol.

mod fence;
mod files;
mod followers;
mod hosted;
mod messages;
mod primary;
mod reads;
mod recovery;
mod replica;
mod scrub;
mod tend;
mod writes;

use std::collections::VecDeque;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use shardfold_cluster::{CopyChange, CopyEvent, IndexMetadata, Metadata, NodeId, ShardCopies};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Session, ShardKey};

use crate::Cluster;
use crate::workers::Workers;
use files::Held;
use followers::Followers;
pub(crate) use hosted::Hosted;

pub(crate) struct ShardCopy {
    pub key: ShardKey,
    folder: PathBuf,
    cluster: Arc<dyn Cluster>,
    workers: Arc<Workers>,
    /// Held throughout every change to the log, and only by tasks that nothing cancels.
    turn: tokio::sync::Mutex<Turn>,
    /// Held while the folder is opened, replaced or removed.
    folder_lock: Mutex<()>,
    held: RwLock<Held>,
    /// While it is the primary.
    followers: Mutex<Option<Arc<Followers>>>,
    /// The batches that arrived during a commit, and will share the next.
    waiting: Mutex<VecDeque<writes::Waiting>>,
    tending: tend::Tending,
}

#[derive(Default)]
struct Turn {
    /// The only one whose orders it obeys.
    session: Option<Session>,
}

/// What one version of the metadata says of the shard.
struct Place {
    metadata: Arc<Metadata>,
    index: Arc<IndexMetadata>,
    number: usize,
}

impl ShardCopy {
    pub fn new(key: ShardKey, folder: PathBuf, cluster: Arc<dyn Cluster>, workers: Arc<Workers>) -> Arc<Self> {
        Arc::new(Self {
            key,
            folder,
            cluster,
            workers,
            turn: Default::default(),
            folder_lock: Mutex::default(),
            held: RwLock::new(Held::Closed),
            followers: Mutex::default(),
            waiting: Mutex::default(),
            tending: tend::Tending::default(),
        })
    }

    fn node(&self) -> &NodeId {
        self.cluster.id()
    }

    fn place(&self) -> Result<Place> {
        let (metadata, ShardKey { index, uuid, number }) = (self.cluster.metadata(), &self.key);
        metadata.copies(index, uuid, *number)?;
        Ok(Place { index: metadata.index(index)?.clone(), metadata, number: *number as usize })
    }

    /// Records in the metadata what has happened to the copy on `node`.
    async fn record(&self, node: &NodeId, event: CopyEvent) -> Result<()> {
        let ShardKey { index, uuid, number: shard } = self.key.clone();
        self.cluster.change_copies(CopyChange { index, uuid, shard, node: node.clone(), event }).await
    }

    /// An error that has the caller ask again, perhaps elsewhere. `problem` continues "the copy".
    fn unavailable(&self, problem: impl std::fmt::Display) -> Error {
        let (metadata, ShardKey { index, number, .. }) = (self.cluster.metadata(), &self.key);
        let reason = format!("the copy of [{index}][{number}] on node [{}] {problem}", metadata.node_name(self.node()));
        Error::new(ErrorKind::ShardUnavailable, reason).in_index(index)
    }
}

impl Place {
    fn assignment(&self, node: &NodeId) -> Option<u64> {
        self.assigned.get(node).map(|assignment| assignment.id)
    }

    fn is_live(&self, node: &NodeId) -> bool {
        self.metadata.live_member(node).is_some()
    }
}

impl Deref for Place {
    type Target = ShardCopies;

    fn deref(&self) -> &ShardCopies {
        &self.index.copies[self.number]
    }
}
