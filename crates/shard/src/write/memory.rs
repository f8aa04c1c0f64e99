//! The memory that all shards' batches may hold between their arrival and their segment.

use std::sync::Arc;
use std::time::Duration;

use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::Usage;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// The bytes that one permit stands for.
const UNIT: usize = 1 << 10;
const LONGEST_STALL: Duration = Duration::from_secs(60);

pub(crate) struct IndexingMemory {
    free: Arc<Semaphore>,
    units: usize,
    /// Tells the timer to seal buffers now.
    pub pressure: Notify,
}

/// Given back when dropped.
pub(crate) struct Reserved(OwnedSemaphorePermit);

impl IndexingMemory {
    pub fn new(bytes: usize) -> Self {
        let units = (bytes / UNIT).clamp(4, u32::MAX as usize);
        Self { free: Arc::new(Semaphore::new(units)), units, pressure: Notify::new() }
    }

    /// Waits for room. A batch larger than half of the whole is charged that half, so that it can pass.
    pub async fn reserve(&self, bytes: usize) -> Result<Reserved> {
        let room = self.free.clone().acquire_many_owned(self.request(bytes));
        timeout(LONGEST_STALL, room).await.ok().and_then(Result::ok).map(Reserved).ok_or_else(|| {
            let reason = "the indexing buffers stay full; retry later, and check the log for a full or failing disk";
            Error::new(ErrorKind::MemoryBudget, reason)
        })
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<Reserved> {
        self.free.clone().try_acquire_many_owned(self.request(bytes)).ok().map(Reserved)
    }

    pub fn usage(&self) -> Usage {
        let [bytes, limit] =
            [self.units - self.free.available_permits(), self.units].map(|units| (units * UNIT) as u64);
        Usage { bytes, limit }
    }

    /// Whether to seal buffers that hold `buffered_bytes` in all. If they hold little, the rest is on its way into a
    /// buffer or out of one, and sealing would only make tiny segments.
    pub fn is_worth_sealing(&self, buffered_bytes: usize) -> bool {
        self.is_scarce() && buffered_bytes / UNIT >= self.units / 4
    }

    /// The units to take for `bytes`.
    fn request(&self, bytes: usize) -> u32 {
        if self.is_scarce() {
            self.pressure.notify_one();
        }
        bytes.div_ceil(UNIT).min(self.units / 2) as u32
    }

    fn is_scarce(&self) -> bool {
        self.free.available_permits() < self.units / 2
    }
}

impl Reserved {
    pub fn bytes(&self) -> usize {
        self.0.num_permits() * UNIT
    }
}
