//! An open shard as asynchronous callers see it: its work runs on the shared lanes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{CopyTask, Maintenance};
use tokio::time::{sleep, timeout};

use crate::shard::{Chore, Shard};
use crate::workers::{Lane, Workers};

/// `refresh=wait_for` forces a refresh rather than wait longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub(crate) struct Hosted {
    pub shard: Shard,
    workers: Arc<Workers>,
    running: Mutex<Vec<Chore>>,
    is_torn: AtomicBool,
}

impl Hosted {
    pub(super) fn new(shard: Shard, workers: Arc<Workers>) -> Arc<Self> {
        Arc::new(Self { shard, workers, running: Mutex::default(), is_torn: false.into() })
    }

    /// True once after a panic has left the log ahead of the memory. The shard has stopped, and must be opened again.
    pub fn take_tear(&self) -> bool {
        self.is_torn.swap(false, SeqCst)
    }

    /// Runs a job that someone is waiting for.
    pub async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Shard) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.on(&self.workers.disk, job).await
    }

    /// Commits the tail, if there is one.
    pub(super) async fn confirm(self: &Arc<Self>) -> Result<()> {
        if !self.shard.progress().has_uncommitted() && !self.shard.is_in_doubt() {
            return Ok(());
        }
        let workers = self.workers.clone();
        self.on_disk(move |shard| shard.confirm(&workers.memory)).await
    }

    pub(super) async fn perform(self: &Arc<Self>, task: Option<CopyTask>) -> Result<()> {
        match task {
            None => Ok(()),
            Some(CopyTask::Maintain(Maintenance::Refresh)) => self.run(Chore::Refresh).await,
            Some(CopyTask::Maintain(Maintenance::Flush)) => self.run(Chore::Flush).await,
            Some(CopyTask::Maintain(Maintenance::ForceMerge { max_segments })) => {
                self.on(&self.workers.merging, move |shard| shard.force_merge(max_segments)).await
            }
            Some(CopyTask::AwaitRefresh { seq_no }) => {
                let interval = self.shard.definition().refresh_interval_millis.map(Duration::from_millis);
                let may_wait = interval.is_some_and(|interval| interval < LONGEST_WAIT);
                if may_wait && timeout(LONGEST_WAIT, self.shard.searchable(seq_no)).await.is_ok() {
                    return Ok(());
                }
                self.run(Chore::Refresh).await
            }
        }
    }

    /// Starts `chore` in the background, unless it is running.
    pub(super) fn start(self: &Arc<Self>, chore: Chore, on_failure: impl FnOnce(&Error) + Send + 'static) {
        let mut running = self.running.lock();
        if running.contains(&chore) {
            return;
        }
        running.push(chore);
        let this = self.clone();
        tokio::spawn(async move {
            if let Some(error) = this.run(chore).await.err().filter(|error| error.kind != ErrorKind::ShardUnavailable) {
                tracing::error!(index = this.shard.definition().name, ?chore, %error, "upkeep failed");
                on_failure(&error);
                sleep(RETRY_AFTER).await;
            }
            this.running.lock().retain(|other| *other != chore);
        });
    }

    async fn run(self: &Arc<Self>, chore: Chore) -> Result<()> {
        let lane = match chore {
            Chore::Seal | Chore::Refresh => &self.workers.sealing,
            Chore::Flush => &self.workers.flushing,
            Chore::Merge => &self.workers.merging,
        };
        self.on(lane, move |shard| shard.run(chore)).await
    }

    async fn on<T: Send + 'static>(
        self: &Arc<Self>,
        lane: &Lane,
        job: impl FnOnce(&Shard) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        let guarded = move || {
            catch_unwind(AssertUnwindSafe(|| job(&this.shard))).unwrap_or_else(|_| {
                if this.shard.progress().has_uncommitted() {
                    this.shard.stop();
                    this.is_torn.store(true, SeqCst);
                }
                Err(Error::panicked())
            })
        };
        lane.run(guarded).await
    }
}
