//! This node's standing in its cluster.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::{DiskReserve, Member, MetadataStore, NodeId};

/// How long a node counts as live after it last reached etcd.
pub const LEASE: Duration = Duration::from_secs(3);

/// How long a copy may serve after its node last read the metadata, which it does twice a second. This does not rest on
/// the lease in etcd, which etcd can end early.
pub const READ_LEASE: Duration = Duration::from_millis(600);

/// The roster of a seat whose scheduler has stopped.
pub(crate) const RETIRED: u64 = u64::MAX;

/// Clones share everything. A single node is always current, and always the controller.
#[derive(Clone)]
pub struct Membership {
    pub(crate) own: Arc<Member>,
    pub(crate) metadata: MetadataStore,
    pub(crate) reserve: Arc<DiskReserve>,
    /// A single node has none.
    pub(crate) standing: Option<Arc<Standing>>,
}

/// What this node knows of the leases.
pub(crate) struct Standing {
    /// This node runs no job that this roster gives to another.
    pub obeyed_roster: watch::Sender<u64>,
    seats: watch::Receiver<Vec<Seat>>,
    /// Wakes its receivers only when that makes this node current, or no longer so.
    current_until: watch::Sender<Instant>,
    current_since: Mutex<Instant>,
}

/// A node that holds a lease.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub node: NodeId,
    pub roster: u64,
}

/// Tells when the seats change, or this node ceases to be current or becomes so again.
pub(crate) struct StandingChanges(Option<(watch::Receiver<Vec<Seat>>, watch::Receiver<Instant>, bool)>);

impl Membership {
    /// As it started; the metadata has its presence.
    pub fn own(&self) -> &Member {
        &self.own
    }

    pub fn id(&self) -> &NodeId {
        &self.own.id
    }

    pub fn metadata(&self) -> &MetadataStore {
        &self.metadata
    }

    pub fn disk_reserve(&self) -> &DiskReserve {
        &self.reserve
    }

    /// Whether this node has renewed its lease, and read the metadata, so recently that no other can have found it gone.
    pub fn is_current(&self) -> bool {
        self.standing.as_ref().is_none_or(|standing| Instant::now() < *standing.current_until.borrow())
    }

    pub fn controller(&self) -> Option<NodeId> {
        self.metadata.snapshot().controller.clone()
    }

    /// How long ago its last lapse ended.
    pub(crate) fn current_for(&self) -> Duration {
        self.standing.as_ref().map_or(Duration::MAX, |standing| standing.current_since.lock().elapsed())
    }

    /// The nodes that hold a lease, oldest first. The oldest is the controller.
    pub(crate) fn seated(&self) -> Vec<NodeId> {
        match &self.standing {
            Some(standing) => standing.seats.borrow().iter().map(|seat| seat.node.clone()).collect(),
            None => vec![self.id().clone()],
        }
    }

    /// Announces that this node obeys the roster, and tells whether every node does.
    pub(crate) fn obey(&self, roster: u64) -> bool {
        let Some(standing) = &self.standing else { return true };
        standing.obeyed_roster.send_if_modified(|obeyed| std::mem::replace(obeyed, roster) != roster);
        standing.seats.borrow().iter().all(|seat| seat.roster == roster || seat.roster == RETIRED)
    }

    pub(crate) fn changes(&self) -> StandingChanges {
        let subscribe = |standing: &Arc<Standing>| (standing.seats.clone(), standing.current_until.subscribe(), true);
        StandingChanges(self.standing.as_ref().map(subscribe))
    }
}

impl Standing {
    pub fn new(seats: watch::Receiver<Vec<Seat>>) -> Self {
        let (current_until, current_since) = (watch::Sender::new(Instant::now()), Mutex::new(Instant::now()));
        Self { obeyed_roster: watch::Sender::new(0), seats, current_until, current_since }
    }

    pub fn extend(&self, until: Instant) {
        self.current_until.send_if_modified(|known| {
            let now = Instant::now();
            if *known <= now {
                *self.current_since.lock() = now;
            }
            (std::mem::replace(known, until) > now) != (until > now)
        });
    }
}

impl StandingChanges {
    pub async fn next(&mut self) {
        let Some((seats, current_until, was_current)) = &mut self.0 else { return std::future::pending().await };
        loop {
            let until = *current_until.borrow();
            if std::mem::replace(was_current, until > Instant::now()) != *was_current {
                return;
            }
            tokio::select! {
                Ok(()) = seats.changed() => return,
                Ok(()) = current_until.changed() => return,
                () = sleep_until(until), if *was_current => {}
                else => std::future::pending().await,
            }
        }
    }
}
