//! What the copies of a shard say to each other.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardfold_model::Result;

use crate::Maintenance;

/// A node that holds copies, in this process or behind a socket.
#[async_trait]
pub trait Replication: Send + Sync {
    async fn deliver(&self, envelope: Envelope) -> Result<Receipt>;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Envelope {
    pub shard: ShardKey,
    /// The receiver first catches up with this version of the metadata.
    pub metadata_version: u64,
    pub message: Message,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardKey {
    pub index: String,
    pub uuid: String,
    pub number: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Message {
    /// From the primary.
    Order(Session, Order),
    /// Only has the receiver catch up, so that it knows if its copy has left the in-sync set.
    CatchUp,
    /// From a copy that has lost etcd. Fails unless the receiver too takes `node` to be in sync in `epoch`, and knows
    /// of no copy outside `copies` that is.
    Vouch { node: String, epoch: u64, copies: BTreeSet<String> },
    /// To the primary, from a replica that has restarted and must learn what became of its last operations.
    Reattach { node: String },
}

/// One attachment of a replica to a primary. A later one voids the orders of this one that are still on their way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Session {
    pub epoch: u64,
    pub number: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Order {
    /// Starts the session. The copy drops its uncommitted operations if they go past `keep_before`.
    Attach {
        keep_before: u64,
    },
    /// Continues the log, all of which is committed by now.
    Append {
        runs: Vec<Run>,
        is_committed: bool,
    },
    /// The operations before `next_seq_no` are committed. The task follows.
    Confirm {
        next_seq_no: u64,
        task: Option<CopyTask>,
    },
    /// Starts to replace the copy with these files.
    Offer(Vec<CommitFile>),
    Chunk {
        file: String,
        offset: u64,
        data: Bytes,
    },
    Install {
        manifest: Bytes,
        files: Vec<CommitFile>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum CopyTask {
    Maintain(Maintenance),
    /// Waits for a refresh that shows this operation.
    AwaitRefresh {
        seq_no: u64,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Receipt {
    Done,
    /// `None` if the node has no usable copy.
    Attached(Option<Progress>),
    /// The offered files that the node does not have.
    Lacks(Vec<CommitFile>),
}

/// The end of a stretch of the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// That of the last operation, since a new primary reuses sequence numbers.
    pub epoch: u64,
    pub next_seq_no: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// What the copy knows every in-sync copy to hold.
    pub committed: Position,
    pub logged: Position,
}

/// Consecutive operations with their outcomes, as a log stores them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub epoch: u64,
    pub seq_nos: Range<u64>,
    pub arrivals: RangeInclusive<u64>,
    /// The JSON of the index's definition that accepted them. A later mapping might refuse them.
    pub definition: Bytes,
    pub records: Bytes,
}

/// A file of a copy that never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitFile {
    pub name: String,
    pub bytes: u64,
    /// XXH3-128 of the content.
    pub checksum: u128,
}

/// Copies with the same `next_seq_no` must have the same `docs` and `hash`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    pub next_seq_no: u64,
    pub docs: u64,
    /// Of each document's id, version, position and arrival.
    pub hash: u64,
}

impl Progress {
    pub fn has_uncommitted(&self) -> bool {
        self.logged != self.committed
    }
}

impl Run {
    pub fn end(&self) -> Position {
        Position { epoch: self.epoch, next_seq_no: self.seq_nos.end }
    }
}
