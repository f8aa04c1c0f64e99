//! When a copy may answer: only if no write can have been acknowledged without it.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Either, select, try_join_all};
use shardfold_agg_core::limits::Reservation;
use shardfold_cluster::NodeId;
use shardfold_model::Result;
use shardfold_wire::{Message, StoredDocument};
use tokio::time::timeout;

use super::primary::Purpose;
use super::{Hosted, Place, ShardCopy};
use crate::PinnedCommit;

/// After this, another copy or another attempt is likely to be quicker.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(2);

impl ShardCopy {
    /// The shard, which shows every write that was acknowledged and refreshed before this call.
    pub async fn serving(self: &Arc<Self>) -> Result<Arc<Hosted>> {
        self.open_to_serve().await?;
        self.prove_current().await
    }

    /// Sees every write that was acknowledged before this call. `memory` pays while the documents are read.
    pub async fn get(
        self: &Arc<Self>,
        ids: Vec<String>,
        mut memory: Reservation,
    ) -> Result<Vec<Option<StoredDocument>>> {
        let hosted = self.realtime().await?;
        let _timed = hosted.shard.meters.gets.start();
        let read_all = move |shard: &crate::shard::Shard| {
            let mut bytes = 0;
            let read = |id: &String| {
                let found = shard.get(id)?;
                bytes += found.as_ref().map_or(0, |document| document.source.len());
                memory.add_if_large(bytes - memory.bytes()).map(|()| found)
            };
            ids.iter().map(read).collect()
        };
        let found = hosted.on_disk(read_all).await;
        found.map_err(|error| self.blame(&hosted, error))
    }

    /// Holds every write that was acknowledged before this call.
    pub async fn pin(self: &Arc<Self>) -> Result<PinnedCommit> {
        let hosted = self.realtime().await?;
        hosted.on_disk(|shard| shard.pin(None)).await.map_err(|error| self.blame(&hosted, error))
    }

    /// Answers [`Message::Vouch`].
    pub fn vouch(&self, node: &NodeId, epoch: u64, copies: &BTreeSet<String>) -> Result<()> {
        let (place, circle) = self.circle()?;
        let is_known = circle.iter().all(|node| copies.contains(node.as_str()));
        match place.epoch == epoch && place.in_sync.contains(node) && is_known {
            true => Ok(()),
            false => Err(self.unavailable("knows of other in-sync copies")),
        }
    }

    async fn realtime(self: &Arc<Self>) -> Result<Arc<Hosted>> {
        let (place, hosted) = self.open_to_serve().await?;
        // Only the primary that made the tail knows that it has not been acknowledged.
        let is_own_tail = place.is_primary(self.node()) && hosted.shard.progress().logged.epoch == place.epoch;
        if !is_own_tail && timeout(LONGEST_WAIT, hosted.shard.tail_settled()).await.is_err() {
            return Err(self.unavailable("has not heard from its primary if the last write is committed"));
        }
        self.prove_current().await
    }

    async fn open_to_serve(self: &Arc<Self>) -> Result<(Place, Arc<Hosted>)> {
        let mut place = self.place()?;
        if place.is_primary(self.node()) && place.is_new() {
            self.settled(Purpose::Upkeep).await?;
            place = self.place()?;
        }
        self.check_in_sync(&place)?;
        let hosted = self.open(&place).await?;
        if hosted.shard.is_in_doubt() && place.is_primary(self.node()) {
            self.settled(Purpose::Upkeep).await?;
        }
        Ok((place, hosted))
    }

    /// A primary that drops a copy waits for that copy's read lease. Without one, etcd or the other copies must say so.
    async fn prove_current(self: &Arc<Self>) -> Result<Arc<Hosted>> {
        if !self.cluster.has_read_lease() {
            let from_etcd = timeout(LONGEST_WAIT, self.cluster.catch_up()).map(|read| matches!(read, Ok(Ok(()))));
            match select(pin!(self.ask_other_copies()), pin!(from_etcd)).await {
                Either::Left((Ok(()), _)) | Either::Right((true, _)) => {}
                Either::Left((Err(error), from_etcd)) => from_etcd.await.then_some(()).ok_or(error)?,
                Either::Right((false, from_copies)) => from_copies.await?,
            }
        }
        // Only now is the metadata as new as the proof says.
        self.check_in_sync(&self.place()?)?;
        let hosted = self.hosted().filter(|hosted| !hosted.shard.is_in_doubt());
        hosted.ok_or_else(|| self.unavailable("has restarted, and is waiting for its primary"))
    }

    /// Succeeds if none who could have dropped this copy has.
    async fn ask_other_copies(&self) -> Result<()> {
        let (place, circle) = self.circle()?;
        self.check_in_sync(&place)?;
        let (node, copies) = (self.node().to_string(), circle.iter().map(NodeId::to_string).collect());
        let question = Message::Vouch { node, epoch: place.epoch, copies };
        let others = circle.iter().filter(|&node| node != self.node());
        let answers: Vec<_> = others.map(|node| self.send(node, 0, question.clone(), LONGEST_WAIT)).collect();
        try_join_all(answers).await.map(drop).map_err(|error| {
            self.unavailable(format_args!("has lost etcd, and cannot prove that it is current: {error}"))
        })
    }

    /// The copies that are in sync or, for all that this node knows, may be.
    fn circle(&self) -> Result<(Place, BTreeSet<NodeId>)> {
        // In this order, a copy that has just joined is in one of the two.
        let followers = self.followers.lock().as_ref().map_or(Vec::new(), |followers| followers.nodes());
        let place = self.place()?;
        let assigned = followers.into_iter().filter(|node| place.assignment(node).is_some());
        let circle = place.in_sync.iter().cloned().chain(assigned).collect();
        Ok((place, circle))
    }

    fn check_in_sync(&self, place: &Place) -> Result<()> {
        if place.in_sync.contains(self.node()) { Ok(()) } else { Err(self.unavailable("is not in sync")) }
    }
}
