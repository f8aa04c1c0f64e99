//! Keeps the logs of a primary's followers equal to its own, and drops the followers for which that fails.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all};
use shardfold_cluster::{CopyEvent, NodeId};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{CopyTask, Maintenance, Message, Order, ShardId, run_uncancelled};
use tokio::time::{sleep, timeout_at};

use super::followers::{Contact, Departure, Followers, Link};
use super::{Hosted, Place, ShardCopy, Turn, fence};

const CATCH_UP_PAUSE: Duration = Duration::from_millis(50);

/// A primary at a moment when its whole log was committed.
pub(super) struct Settled {
    pub followers: Arc<Followers>,
    pub hosted: Arc<Hosted>,
    pub links: Vec<Link>,
    pub next_seq_no: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Something is about to be acknowledged, for which every follower counts.
    Acknowledge,
    /// A follower whose node is away stays in sync, since it misses nothing.
    Upkeep,
}

impl ShardCopy {
    /// Has every in-sync copy do `task`, after all the writes that were decided before. Returns their number.
    pub async fn maintain(self: &Arc<Self>, id: &ShardId, task: Maintenance) -> Result<u32> {
        self.cluster.disk_reserve().make_room(&id.index);
        self.open_as_primary(id).await?;
        self.announce(Purpose::Acknowledge, Some(CopyTask::Maintain(task))).await
    }

    /// For a replica that has restarted.
    pub fn reattach(self: &Arc<Self>, node: &NodeId) {
        self.followers.lock().iter().for_each(|followers| followers.set_contact(node, Contact::Detached));
        self.wake();
    }

    /// Tells the followers what is committed.
    pub(super) async fn announce(self: &Arc<Self>, purpose: Purpose, task: Option<CopyTask>) -> Result<u32> {
        let mut is_last_chance = false;
        loop {
            let Settled { followers, hosted, links, next_seq_no } = self.settled(purpose).await?;
            if task.is_none() && followers.has_announced(next_seq_no) {
                return Ok(links.len() as u32 + 1);
            }
            let others = self.order_all(&followers, &links, Order::Confirm { next_seq_no, task }, is_last_chance);
            let (own, is_everywhere) = join(hosted.perform(task), others).await;
            own.map_err(|error| self.blame(&hosted, error))?;
            if is_everywhere {
                followers.note_announced(next_seq_no);
                return Ok(links.len() as u32 + 1);
            }
            is_last_chance = true;
        }
    }

    pub(super) async fn settled(self: &Arc<Self>, purpose: Purpose) -> Result<Settled> {
        let this = self.clone();
        run_uncancelled(async move { this.settle(&*this.turn.lock().await, purpose).await }).await
    }

    /// Takes up the role if need be, and commits what an earlier primary or a failed write left in the log.
    pub(super) async fn settle(self: &Arc<Self>, turn: &Turn, purpose: Purpose) -> Result<Settled> {
        let mut place = self.place_as_primary()?;
        let (epoch, is_new) = (place.epoch, place.is_new());
        if let Some(assignment) = place.assignment(self.node()).filter(|_| is_new) {
            self.create(place.index.definition.clone()).await?;
            self.record(self.node(), CopyEvent::Joined { epoch, assignment }).await?;
            place = self.place_as_primary()?;
        }
        let hosted = self.open(&place).await?;
        let followers = {
            let mut known = self.followers.lock();
            known.take_if(|followers| followers.epoch != place.epoch);
            known.get_or_insert_with(|| Arc::new(Followers::new(&place, is_new))).clone()
        };
        let purpose = if hosted.shard.progress().has_uncommitted() { Purpose::Acknowledge } else { purpose };
        let links = self.level(turn, &followers, &hosted, purpose).await?;
        hosted.confirm().await.map_err(|error| self.blame(&hosted, error))?;
        Ok(Settled { next_seq_no: hosted.shard.progress().committed.next_seq_no, followers, hosted, links })
    }

    /// Returns once every follower holds the whole log, and no other copy can be serving.
    pub(super) async fn level(
        self: &Arc<Self>,
        _: &Turn,
        followers: &Followers,
        hosted: &Arc<Hosted>,
        purpose: Purpose,
    ) -> Result<Vec<Link>> {
        loop {
            let place = self.place_as_primary()?;
            fence::check(followers.epoch, &place)?;
            let mut unattached = followers.align(&place, self.node());
            unattached.retain(|(node, _)| purpose == Purpose::Acknowledge || place.is_live(node));
            if !unattached.is_empty() {
                let repairs =
                    unattached.into_iter().map(|(node, contact)| self.repair(followers, hosted, node, contact));
                join_all(repairs).await.into_iter().collect::<Result<()>>()?;
                continue;
            }
            // After the repairs, so that the departures which those cause share one wait with the others.
            let (departures, links) = (followers.take_departures(), followers.links());
            // A concurrent task may have broken a link since.
            if departures.is_empty() && (purpose == Purpose::Upkeep || links.len() == followers.nodes().len()) {
                return Ok(links);
            }
            join_all(departures.into_iter().map(|departure| self.outwait(departure))).await;
        }
    }

    /// Returns whether all obeyed. The links of the others are broken.
    pub(super) async fn order_all(
        &self,
        followers: &Followers,
        links: &[Link],
        order: Order,
        is_last_chance: bool,
    ) -> bool {
        let obeyed = links.iter().map(async |link| {
            let Err(error) = self.order(link, order.clone()).await else { return true };
            // A node that answers has probably restarted. One that does not has cost enough time.
            let is_lost = is_last_chance || error.kind == ErrorKind::NodeUnreachable;
            followers.break_link(link, if is_lost { Contact::Lost(error) } else { Contact::Detached });
            false
        });
        join_all(obeyed.collect::<Vec<_>>()).await.into_iter().all(|has_obeyed| has_obeyed)
    }

    pub(super) async fn open_as_primary(self: &Arc<Self>, id: &ShardId) -> Result<Arc<Hosted>> {
        let place = self.place_as_primary()?;
        let hosted =
            if place.is_new() { self.settled(Purpose::Upkeep).await?.hosted } else { self.open(&place).await? };
        hosted.shard.adopt(&id.index);
        Ok(hosted)
    }

    pub(super) fn place_as_primary(&self) -> Result<Place> {
        let place = self.place()?;
        if place.is_primary(self.node()) { Ok(place) } else { Err(self.unavailable("is not the primary")) }
    }

    /// Attaches the follower, or else takes it out of the in-sync set.
    async fn repair(
        self: &Arc<Self>,
        followers: &Followers,
        hosted: &Arc<Hosted>,
        node: NodeId,
        contact: Contact,
    ) -> Result<()> {
        let link = followers.new_link(&node, None);
        let outcome = match contact {
            Contact::Lost(error) => Err(error),
            _ => self.resynchronise(hosted, &link).await?,
        };
        followers.set_contact(&node, if outcome.is_ok() { Contact::Attached(link) } else { Contact::Detached });
        let Err(why) = outcome else { return Ok(()) };
        if why.kind == ErrorKind::StaleEpoch {
            return Err(why);
        }
        let name = self.cluster.metadata().node_name(&node).to_owned();
        self.record(&node, CopyEvent::Left { epoch: followers.epoch }).await.map_err(|error| match error.kind {
            ErrorKind::MetadataUnavailable | ErrorKind::MetadataConflict => self.unavailable(format_args!(
                "can neither write to its replica on node [{name}] ({why}) nor go on without it ({error})"
            )),
            _ => error,
        })?;
        tracing::warn!(index = self.key.index, shard = self.key.number, node = name, %why, "a copy left the in-sync set");
        Ok(())
    }

    /// The logs of in-sync copies differ by one frame at most. The inner error is the follower's fault.
    async fn resynchronise(self: &Arc<Self>, hosted: &Arc<Hosted>, link: &Link) -> Result<Result<()>> {
        let own = hosted.shard.progress();
        Ok(match self.attach(link, own.logged.next_seq_no).await {
            Ok(Some(theirs)) if theirs.logged == own.logged => Ok(()),
            Ok(Some(theirs)) if theirs.logged == own.committed => {
                let runs = hosted.on_disk(|shard| Ok(shard.tail())).await?;
                self.order(link, Order::Append { runs, is_committed: false }).await.map(drop)
            }
            Ok(Some(theirs)) if theirs.committed.next_seq_no > own.logged.next_seq_no => {
                let loss = Error::new(ErrorKind::Corrupt, "its log lacks operations that a replica has committed");
                return Err(self.blame(hosted, loss));
            }
            Ok(_) => Err(Error::new(ErrorKind::Corrupt, "it lacks committed operations")),
            Err(error) => Err(error),
        })
    }

    /// A copy that has left the in-sync set serves until it hears of that, or its read lease runs out. That its node has
    /// left the cluster proves neither.
    async fn outwait(&self, Departure { node, version, noticed }: Departure) {
        let lease = self.cluster.read_lease();
        let inform = async {
            while self.send(&node, version, Message::CatchUp, lease).await.is_err() {
                sleep(CATCH_UP_PAUSE).await;
            }
        };
        let _ = timeout_at(noticed + lease, inform).await;
    }
}
