//! The threads and the indexing memory that all shards share.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use shardfold_model::{Error, ErrorKind, Result};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

const LONGEST_STALL: Duration = Duration::from_secs(60);

pub(super) struct Workers {
    pub parsing: Lane,
    pub sealing: Lane,
    pub merging: Lane,
    /// For work that mostly waits for the disk, and that someone is waiting for.
    pub disk: Lane,
    pub flushing: Lane,
    pub memory: IndexingMemory,
}

/// Runs a bounded number of jobs at once on the runtime's blocking threads, so one kind of work cannot hold up another.
pub(super) struct Lane(Arc<Semaphore>);

/// What batches may hold between their arrival and their segment, counted in kibibytes.
pub(super) struct IndexingMemory {
    free: Arc<Semaphore>,
    capacity: u32,
    /// Tells the timer to seal buffers now.
    pub pressure: Notify,
}

impl Workers {
    pub fn new(indexing_bytes: usize) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let lane = |width| Lane(Arc::new(Semaphore::new(width)));
        let capacity = u32::try_from(indexing_bytes >> 10).unwrap_or(u32::MAX).max(4);
        Self {
            parsing: lane(cores),
            sealing: lane(cores),
            merging: lane(cores.div_ceil(2)),
            disk: lane(64),
            flushing: lane(cores.max(4)),
            memory: IndexingMemory {
                free: Arc::new(Semaphore::new(capacity as usize)),
                capacity,
                pressure: Notify::new(),
            },
        }
    }
}

impl Lane {
    /// A job that has started runs to its end, even if the future is dropped. A panic becomes an error.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let turn = self.0.clone().acquire_owned().await.map_err(internal)?;
        let job = move || {
            let _turn = turn;
            job()
        };
        tokio::task::spawn_blocking(job).await.map_err(internal)?
    }
}

impl IndexingMemory {
    /// Waits for room. A batch larger than half of the whole is charged that half, so that it can pass.
    pub async fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        let wanted = bytes.div_ceil(1 << 10).min(self.capacity as usize / 2);
        if self.is_scarce() {
            self.pressure.notify_one();
        }
        let room = timeout(LONGEST_STALL, self.free.clone().acquire_many_owned(wanted as u32)).await.map_err(|_| {
            let reason = "the indexing buffers stay full; retry later, and check the log for a full or failing disk";
            Error::new(ErrorKind::MemoryBudget, reason)
        })?;
        room.map_err(internal)
    }

    pub fn is_scarce(&self) -> bool {
        self.free.available_permits() < self.capacity as usize / 2
    }
}

pub(super) fn internal(error: impl std::fmt::Display) -> Error {
    Error::internal(format!("a storage job failed: {error}"))
}
