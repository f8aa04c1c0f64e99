//! The threads and the indexing memory that all shards share.

use std::num::NonZero;
use std::sync::Arc;

use shardfold_model::{Error, Result};
use tokio::sync::Semaphore;

use crate::write::IndexingMemory;

pub(crate) struct Workers {
    pub parsing: Lane,
    pub sealing: Lane,
    pub merging: Lane,
    /// For work that mostly waits for the disk, and that someone is waiting for.
    pub disk: Lane,
    pub flushing: Lane,
    pub memory: IndexingMemory,
    /// For sending the files of a shard to another node.
    pub transfers: Semaphore,
}

/// Runs a bounded number of jobs at once on the runtime's blocking threads, so one kind of work cannot hold up another.
pub(crate) struct Lane(Arc<Semaphore>);

impl Workers {
    pub fn new(indexing_bytes: usize) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let lane = |width| Lane(Arc::new(Semaphore::new(width)));
        Self {
            parsing: lane(cores),
            sealing: lane(cores),
            merging: lane(cores.div_ceil(2)),
            disk: lane(64),
            flushing: lane(cores.max(4)),
            transfers: Semaphore::new(2),
            memory: IndexingMemory::new(indexing_bytes),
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

pub(crate) fn internal(error: impl std::fmt::Display) -> Error {
    Error::internal(format!("a storage job failed: {error}"))
}
