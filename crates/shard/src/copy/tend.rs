//! Makes the copy what the metadata says it should be. A task runs only while something is left to do.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use shardfold_cluster::{CopyEvent, keep_running};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::Message;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::files::Held;
use super::primary::Purpose;
use super::reads::LONGEST_WAIT;
use super::{Place, ShardCopy};

/// Between the attempts at anything that a copy does of its own accord.
pub(super) const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times()
    .with_jitter();

const REOPEN_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Tending {
    /// The wakes that the task has yet to answer. There is a task while there are any.
    wakes: AtomicUsize,
    /// Ends the task's pause.
    woken: Notify,
}

impl ShardCopy {
    pub fn wake(self: &Arc<Self>) {
        match self.tending.wakes.fetch_add(1, SeqCst) {
            0 => {
                let this = self.clone();
                tokio::spawn(keep_running(move || this.clone().tend()));
            }
            _ => self.tending.woken.notify_one(),
        }
    }

    async fn tend(self: Arc<Self>) {
        let mut pauses = PAUSES.build();
        loop {
            let wakes = self.tending.wakes.load(SeqCst);
            if let Err(error) = self.reconcile().await {
                tracing::debug!(index = self.key.index, shard = self.key.number, %error, "a copy is not settled yet");
                let _ = timeout(pauses.next().unwrap_or_default(), self.tending.woken.notified()).await;
            } else if self.tending.wakes.fetch_sub(wakes, SeqCst) == wakes {
                return;
            }
        }
    }

    async fn reconcile(self: &Arc<Self>) -> Result<()> {
        // Whoever deletes an index removes its copies.
        let Ok(place) = self.place() else { return Ok(()) };
        self.followers.lock().take_if(|followers| followers.epoch < place.epoch);
        self.hosted().inspect(|hosted| hosted.shard.adopt(&place.index.definition));
        if !self.is_usable(&place).await? {
            return Ok(());
        }
        if place.is_primary(self.node()) {
            self.announce(Purpose::Upkeep, None).await?;
            self.start_recoveries(&self.place_as_primary()?);
        } else if place.in_sync.contains(self.node())
            && self.open(&place).await?.shard.is_in_doubt()
            && let Some(primary) = &place.primary
        {
            let request = Message::Reattach { node: self.node().to_string() };
            self.send(primary, 0, request, LONGEST_WAIT).await?;
            return Err(self.unavailable("is waiting for its primary"));
        }
        Ok(())
    }

    /// Removes a copy that is not needed, and reports one that has failed.
    async fn is_usable(self: &Arc<Self>, place: &Place) -> Result<bool> {
        let failure = match &*self.held.read() {
            Held::Retired(_) => return Ok(false),
            Held::Failed { assignment, error } => Some((*assignment, error.clone())),
            _ => None,
        };
        let Some(assignment) = place.assignment(self.node()) else {
            let _turn = self.turn.lock().await;
            if self.place().is_ok_and(|place| place.may_discard(self.node())) {
                self.remove().await?;
            }
            return Ok(false);
        };
        let Some((failed_assignment, Error { kind, reason, .. })) = failure else { return Ok(true) };
        if failed_assignment == Some(assignment) {
            if place.metadata.is_clustered() {
                self.record(self.node(), CopyEvent::Failed { assignment, reason }).await?;
            } else if kind != ErrorKind::Corrupt {
                // A single node has no controller to try again once its disk has room, or works.
                sleep(REOPEN_PAUSE).await;
                return Ok(true);
            }
            return Ok(false);
        }
        // The last in-sync copy gets another try when the controller appoints it. Any other waits for new files.
        let mut held = self.held.write();
        if place.is_primary(self.node()) && matches!(*held, Held::Failed { .. }) {
            *held = Held::Closed;
        }
        Ok(place.is_primary(self.node()))
    }
}
