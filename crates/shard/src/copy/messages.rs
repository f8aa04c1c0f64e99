//! Sends messages to the shard's other copies.

use std::time::Duration;

use shardfold_cluster::{Metadata, NodeId};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{CopyTask, Envelope, Maintenance, Message, Order, Progress, Receipt, ShardKey};
use tokio::time::timeout;

use super::ShardCopy;
use super::followers::Link;

/// For a node that answers pings while its disk hangs.
const LONGEST_WRITE: Duration = Duration::from_secs(20);
/// For work that grows with the size of a shard.
const LONGEST_TASK: Duration = Duration::from_secs(6 * 3600);

impl ShardCopy {
    pub(super) async fn order(&self, link: &Link, order: Order) -> Result<Receipt> {
        let patience = match order {
            Order::Offer(_) | Order::Install { .. } => LONGEST_TASK,
            Order::Confirm { task: Some(CopyTask::Maintain(Maintenance::ForceMerge { .. })), .. } => LONGEST_TASK,
            Order::Confirm { task: Some(_), .. } => 3 * LONGEST_WRITE,
            _ => LONGEST_WRITE,
        };
        self.send(&link.node, link.version, Message::Order(link.session, order), patience).await
    }

    /// How far the copy is once it has dropped an uncommitted tail that goes past `keep_before`.
    pub(super) async fn attach(&self, link: &Link, keep_before: u64) -> Result<Option<Progress>> {
        match self.order(link, Order::Attach { keep_before }).await? {
            Receipt::Attached(progress) => Ok(progress),
            other => Err(unexpected(&other)),
        }
    }

    /// Gives up as soon as the node has left the cluster, or an order's primary has been deposed.
    pub(super) async fn send(
        &self,
        to: &NodeId,
        version: u64,
        message: Message,
        patience: Duration,
    ) -> Result<Receipt> {
        let (mut changes, metadata) = (self.cluster.watch(), self.cluster.metadata());
        let unreachable =
            |why| Error::new(ErrorKind::NodeUnreachable, format!("node [{}] {why}", metadata.node_name(to)));
        let member = metadata.live_member(to).ok_or_else(|| unreachable("has left the cluster"))?;
        let epoch = if let Message::Order(session, _) = &message { session.epoch } else { u64::MAX };
        let ShardKey { index, uuid, number } = &self.key;
        let is_in_vain = |now: &Metadata| {
            now.live_member(to).is_none() || now.copies(index, uuid, *number).is_ok_and(|copies| copies.epoch > epoch)
        };
        let envelope = Envelope { shard: self.key.clone(), metadata_version: version, message };
        tokio::select! {
            biased;
            receipt = timeout(patience, self.cluster.deliver(member, envelope)) => {
                receipt.unwrap_or_else(|_| Err(unreachable("took too long to answer")))
            }
            () = async { drop(changes.wait_for(|now| is_in_vain(now)).await) } => {
                Err(unreachable("has left the cluster, or follows another primary"))
            }
        }
    }
}

pub(super) fn unexpected(receipt: &Receipt) -> Error {
    Error::internal(format!("another node gave the unexpected answer {receipt:?}"))
}
