//! A node's lease and its seat in etcd. All calls on etcd run on a thread of their own, which requests cannot starve.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::Duration;

use bytes::Bytes;
use shardfold_model::{Error, Result};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::proto::{Condition, Operation, Range, TxnRequest};
use super::{EtcdOptions, Journal};
use crate::membership::{Seat, Standing};
use crate::{LEASE, NodeId, file, keep_running};

const RENEWAL_PAUSE: Duration = Duration::from_millis(500);
/// A node stops counting on its lease this much early, in case etcd's clock runs faster.
const LEASE_MARGIN: Duration = Duration::from_millis(200);
/// How long a starting node waits for the lease of its own previous process to run out.
const SEAT_PATIENCE: Duration = Duration::from_secs(8);
/// How much of its history etcd keeps, at least.
const HISTORY: Duration = Duration::from_mins(10);

/// Dropping it ends all contact with etcd.
pub(crate) struct Session {
    pub journal: Journal,
    lease: Arc<AtomicI64>,
    _thread: DropGuard,
}

struct Tenant {
    journal: Journal,
    node: NodeId,
    name: String,
    lease: Arc<AtomicI64>,
    standing: Arc<Standing>,
    /// When the lease was last renewed.
    renewed: watch::Sender<Option<Instant>>,
    /// It has lost a seat, so the controller may be about to record that it has left.
    needs_fence: AtomicBool,
}

impl Session {
    pub fn open(options: &EtcdOptions) -> Result<Self> {
        let (runtime, stop) =
            (tokio::runtime::Builder::new_current_thread().enable_all().build()?, CancellationToken::new());
        let (handle, stopped) = (runtime.handle().clone(), stop.clone().cancelled_owned());
        std::thread::Builder::new().name("etcd".to_owned()).spawn(move || runtime.block_on(stopped))?;
        let _thread = stop.drop_guard();
        Ok(Self { journal: Journal::new(options, handle)?, lease: Arc::default(), _thread })
    }

    pub fn is_cut_off(&self) -> bool {
        self.journal.client.check_reachable().is_err()
    }

    /// Takes a seat under a new lease, and keeps it and the metadata fresh from then on.
    pub async fn sit(&self, node: NodeId, name: String) -> Result<Arc<Standing>> {
        let standing = Arc::new(Standing::new(self.journal.seats.subscribe()));
        let (lease, renewed, needs_fence) = (self.lease.clone(), watch::Sender::default(), AtomicBool::default());
        let tenant = Tenant {
            journal: self.journal.clone(),
            node,
            name,
            lease,
            standing: standing.clone(),
            renewed,
            needs_fence,
        };
        let sit = async move {
            let deadline = Instant::now() + SEAT_PATIENCE;
            while !tenant.take_seat().await? {
                if Instant::now() > deadline {
                    return Err(tenant.duplicate());
                }
                sleep(RENEWAL_PAUSE / 2).await;
            }
            tenant.refresh().await?;
            tokio::spawn(async move { keep_running(|| tenant.stay()).await });
            Ok(())
        };
        self.journal.run(|_| sit).await.map(|()| standing)
    }

    pub async fn leave(self) -> Result<()> {
        self.journal.client.check_reachable()?;
        let lease = self.lease.swap(0, Relaxed);
        self.journal.run(|journal| async move { journal.client.revoke(lease).await }).await
    }
}

impl Tenant {
    async fn stay(&self) {
        let changed = Notify::new();
        let watch = self.journal.client.watch(Range::under(&self.journal.prefix), &changed);
        tokio::join!(watch, self.keep_lease(&changed), self.follow(&changed), self.report_roster(), self.compact());
    }

    /// False if a live node has this one's name or id.
    async fn take_seat(&self) -> Result<bool> {
        let (client, began) = (&self.journal.client, Instant::now());
        let lease = client.grant(LEASE).await?;
        let (keys, seat) = ([self.seat_key(), self.journal.key(&format!("names/{}", self.name))], self.seat(0)?);
        let request = TxnRequest {
            conditions: keys.clone().map(Condition::absent).into(),
            success: keys.map(|key| Operation::put_leased(key, seat.clone(), lease)).into(),
            failure: vec![Operation::get(Range::one(self.seat_key()))],
        };
        let response = client.txn(request).await?;
        let is_seated = response.succeeded || response.found(0).iter().any(|seat| seat.lease == lease);
        if is_seated {
            self.needs_fence.store(self.lease.swap(lease, Relaxed) != 0, Relaxed);
            self.renewed.send_replace(Some(began));
        }
        Ok(is_seated)
    }

    async fn keep_lease(&self, changed: &Notify) {
        let mut trouble = Trouble::default();
        loop {
            let next = Instant::now() + RENEWAL_PAUSE;
            // A node that cannot follow the metadata must not stay the controller.
            if self.journal.is_estranged() {
                trouble.note("reaching etcd", self.journal.is_empty().await.map(drop));
            } else {
                trouble.note("renewing the lease", self.renew().await);
            }
            changed.notify_one();
            sleep_until(next).await;
        }
    }

    async fn renew(&self) -> Result<()> {
        if let Some(sent) = self.journal.client.renew(self.lease.load(Relaxed)).await? {
            self.renewed.send_replace(Some(sent));
        } else if self.lease.load(Relaxed) != 0 {
            self.renewed.send_replace(None);
            self.standing.extend(Instant::now());
            self.journal.read().await?;
            self.take_seat().await?.then_some(()).ok_or_else(|| self.duplicate())?;
            tracing::warn!("the lease had run out, and is now renewed");
        }
        Ok(())
    }

    async fn follow(&self, changed: &Notify) {
        let mut trouble = Trouble::default();
        loop {
            changed.notified().await;
            trouble.note("reading the metadata", self.refresh().await);
        }
    }

    /// A renewal only counts once the metadata has been read after it.
    async fn refresh(&self) -> Result<()> {
        let renewed = *self.renewed.borrow();
        if self.needs_fence.swap(false, Relaxed) {
            self.journal.fence().await.inspect_err(|_| self.needs_fence.store(true, Relaxed))?;
        }
        self.journal.read().await?;
        // An etcd leader that wakes from a pause can end leases early.
        let is_seated = self.journal.seats.borrow().iter().any(|seat| seat.node == self.node);
        let renewed = renewed.filter(|_| is_seated && !self.needs_fence.load(Relaxed));
        self.standing.extend(renewed.map_or_else(Instant::now, |sent| sent + LEASE - LEASE_MARGIN));
        Ok(())
    }

    /// Shows the other nodes which roster this one's scheduler obeys.
    async fn report_roster(&self) {
        let (mut obeyed, mut seats) = (self.standing.obeyed_roster.subscribe(), self.journal.seats.subscribe());
        loop {
            let roster = *obeyed.borrow_and_update();
            let is_outdated =
                seats.borrow_and_update().iter().any(|seat| seat.node == self.node && seat.roster != roster);
            if is_outdated && self.put_seat(roster).await.is_err() {
                sleep(RENEWAL_PAUSE).await;
                continue;
            }
            tokio::select! {
                _ = obeyed.changed() => {}
                _ = seats.changed() => {}
            }
        }
    }

    async fn put_seat(&self, roster: u64) -> Result<()> {
        let lease = self.lease.load(Relaxed);
        let put = TxnRequest::always([Operation::put_leased(self.seat_key(), self.seat(roster)?, lease)]);
        let conditions = vec![Condition::leased(self.seat_key(), lease)];
        // A key that is absent has the lease zero.
        if lease != 0 {
            self.journal.client.txn(TxnRequest { conditions, ..put }).await?;
        }
        Ok(())
    }

    /// etcd keeps every revision until it is told otherwise, and stops taking writes at its quota.
    async fn compact(&self) {
        let probe = TxnRequest::always([Operation::get(Range::one(self.seat_key()))]);
        loop {
            let header = self.journal.client.txn(probe.clone()).await.ok().and_then(|response| response.header);
            sleep(HISTORY).await;
            if let Some(header) = header
                && let Err(error) = self.journal.client.compact(header.revision).await
            {
                tracing::debug!(%error, "etcd was not compacted; another node may have done it");
            }
        }
    }

    fn seat_key(&self) -> String {
        self.journal.key(&format!("nodes/{}", self.node))
    }

    fn seat(&self, roster: u64) -> Result<Bytes> {
        file::encode(&Seat { node: self.node.clone(), roster }).map(Bytes::from)
    }

    fn duplicate(&self) -> Error {
        Error::illegal_argument(format!(
            "a running node already has the name [{}], or a copy of this data directory; \
             give each node a --node and a --data of its own",
            self.name
        ))
    }
}

/// Logs when something starts to fail, and when it works again.
#[derive(Default)]
struct Trouble(Option<Instant>);

impl Trouble {
    const REMINDER: Duration = Duration::from_secs(30);

    fn note(&mut self, activity: &str, outcome: Result<()>) {
        match outcome {
            Err(error) if self.0.is_none_or(|logged| logged.elapsed() > Self::REMINDER) => {
                tracing::warn!(%error, "{activity} fails");
                self.0 = Some(Instant::now());
            }
            Ok(()) if self.0.take().is_some() => tracing::info!("{activity} works again"),
            _ => {}
        }
    }
}
