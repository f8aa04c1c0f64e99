//! Where the copies of a shard are, and the changes that they ask for themselves.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use shardfold_model::{Error, ErrorKind, Result};

use crate::metadata::index_not_found;
use crate::{Metadata, NodeId};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardCopies {
    /// Rises whenever a primary is appointed, which includes a primary's own restart.
    pub epoch: u64,
    /// An assigned copy on a live node, in sync unless the shard [is new](Self::is_new). `None` makes the shard red.
    pub primary: Option<NodeId>,
    /// The copies that hold every acknowledged write, live or not. All are assigned.
    pub in_sync: BTreeSet<NodeId>,
    /// The nodes that should hold a copy. One that is not in sync recovers from the primary.
    pub assigned: BTreeMap<NodeId, Assignment>,
    /// Recent failures, which delay the next attempt on their node.
    pub failures: BTreeMap<NodeId, Failure>,
    last_assignment: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    /// Changes whenever the copy must recover anew, so that a late report of an earlier attempt is refused.
    pub id: u64,
    /// The copy that is dropped once this one is in sync.
    pub replaces: Option<NodeId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: String,
    pub at_millis: i64,
    pub count: u32,
}

/// Something that has happened to the copy of a shard on `node`.
#[derive(Debug, Clone)]
pub struct CopyChange {
    pub index: String,
    pub uuid: String,
    pub shard: u32,
    pub node: NodeId,
    pub event: CopyEvent,
}

/// An old epoch is refused with [`ErrorKind::StaleEpoch`], and an old assignment with [`ErrorKind::ShardUnavailable`].
#[derive(Debug, Clone)]
pub enum CopyEvent {
    /// From the primary: the copy holds every acknowledged write, and is sent all later ones. The primary of a new
    /// shard says so of itself before its first write. After any other error the copy may still have joined.
    Joined { epoch: u64, assignment: u64 },
    /// From the primary, before it acknowledges a write without the copy. The copy stays assigned, and recovers.
    Left { epoch: u64 },
    /// From the copy itself, which cannot go on.
    Failed { assignment: u64, reason: String },
}

impl ShardCopies {
    /// A shard whose data is already on `node`.
    pub fn held_by(node: NodeId) -> Self {
        let mut copies = Self { in_sync: [node.clone()].into(), ..Self::default() };
        copies.assign(node.clone(), None);
        copies.appoint(node);
        copies
    }

    /// Whether the primary starts from nothing, discarding what it may have. No other copy is ever created empty.
    pub fn is_new(&self) -> bool {
        self.in_sync.is_empty()
    }

    pub fn is_primary(&self, node: &NodeId) -> bool {
        self.primary.as_ref() == Some(node)
    }

    /// The primary, if it has started.
    pub fn active_primary(&self) -> Option<&NodeId> {
        self.primary.as_ref().filter(|_| !self.is_new())
    }

    /// The node that the copy on `node` is moving to.
    pub fn replacement_of(&self, node: &NodeId) -> Option<&NodeId> {
        self.assigned.iter().find(|(_, assignment)| assignment.replaces.as_ref() == Some(node)).map(|(heir, _)| heir)
    }

    /// Whether `node` may delete what it holds of the shard. A stale copy is kept while it could be the last resort.
    pub fn may_discard(&self, node: &NodeId) -> bool {
        !self.assigned.contains_key(node) && self.active_primary().is_some()
    }

    pub(crate) fn assign(&mut self, node: NodeId, replaces: Option<NodeId>) {
        self.last_assignment += 1;
        self.assigned.insert(node, Assignment { id: self.last_assignment, replaces });
    }

    pub(crate) fn unassign(&mut self, node: &NodeId) {
        self.assigned.remove(node);
        self.in_sync.remove(node);
        self.primary.take_if(|primary| primary == node);
        for assignment in self.assigned.values_mut() {
            assignment.replaces.take_if(|replaced| replaced == node);
        }
    }

    pub(crate) fn appoint(&mut self, node: NodeId) {
        self.epoch += 1;
        self.primary = Some(node);
    }

    /// Changes nothing if it fails.
    pub(crate) fn record(&mut self, node: &NodeId, event: &CopyEvent, now_millis: i64) -> Result<()> {
        match event {
            CopyEvent::Joined { epoch, assignment } => {
                self.check_epoch(*epoch)?;
                self.check_assignment(node, *assignment)?;
                if self.is_new() && !self.is_primary(node) {
                    return Err(Error::internal("a replica cannot be in sync before its primary"));
                }
                self.in_sync.insert(node.clone());
            }
            CopyEvent::Left { epoch } => {
                self.check_epoch(*epoch)?;
                if self.is_primary(node) {
                    return Err(Error::internal("a primary cannot leave the in-sync set"));
                }
                self.in_sync.remove(node);
                if let Some(Assignment { replaces, .. }) = self.assigned.remove(node) {
                    self.assign(node.clone(), replaces);
                }
            }
            CopyEvent::Failed { assignment, reason } => {
                self.check_assignment(node, *assignment)?;
                let count = self.failures.get(node).map_or(0, |failure| failure.count).saturating_add(1);
                self.failures.insert(node.clone(), Failure { reason: reason.clone(), at_millis: now_millis, count });
                let is_last = self.in_sync.iter().eq([node]);
                self.unassign(node);
                // An empty set would let a new shard take the place of the data.
                if is_last {
                    self.assign(node.clone(), None);
                    self.in_sync.insert(node.clone());
                }
            }
        }
        Ok(())
    }

    fn check_epoch(&self, epoch: u64) -> Result<()> {
        if epoch == self.epoch && self.primary.is_some() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::StaleEpoch, format!("the primary of epoch {epoch} has been deposed")))
    }

    fn check_assignment(&self, node: &NodeId, id: u64) -> Result<()> {
        if self.assigned.get(node).is_some_and(|assignment| assignment.id == id) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::ShardUnavailable, format!("the copy on node [{node}] has been assigned anew")))
    }
}

impl Metadata {
    /// Fails if the index has gone, even if another has taken its name.
    pub fn copies(&self, index: &str, uuid: &str, shard: u32) -> Result<&ShardCopies> {
        let found = self.indices.get(index).filter(|found| found.definition.uuid == uuid);
        found.and_then(|found| found.copies.get(shard as usize)).ok_or_else(|| index_not_found(index))
    }

    /// Returns the copies as they are afterwards. Changes nothing if it fails.
    pub fn record(&mut self, change: &CopyChange, now_millis: i64) -> Result<ShardCopies> {
        let mut copies = self.copies(&change.index, &change.uuid, change.shard)?.clone();
        copies.record(&change.node, &change.event, now_millis).map_err(|error| error.in_index(&change.index))?;
        self.index_mut(&change.index)?.copies[change.shard as usize] = copies.clone();
        Ok(copies)
    }
}
