//! Routing of writes, and scatter and gather of searches.

mod deletion;
mod get;
mod hooks;
mod indices;
mod metrics;
mod overtaken;
mod peers;
mod placement;
mod retention;
mod routing;
mod search;
mod system;
mod tombstones;
mod write;

use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use shardfold_agg_core::limits::{Limits, MemoryPool};
use shardfold_cluster::{MetadataStore, keep_running};
use shardfold_model::Result;

pub use get::{Fetched, GetRequest};
pub use hooks::IndexHook;
pub use indices::CopyCount;
use peers::Spread;
pub use placement::{ActiveShards, Placement, Preference};
pub use routing::{shard_id, shard_number};
pub use search::*;
pub use shardfold_agg_core::limits::Reservation;
use tombstones::Confirmations;
pub use write::*;

pub struct Coordinator {
    pub metadata: MetadataStore,
    /// The memory that requests share.
    memory: Arc<MemoryPool>,
    placement: Arc<Placement>,
    arrivals: Arrivals,
    /// Held while a request grows mappings.
    growing: tokio::sync::Mutex<()>,
    spread: Spread,
    confirmations: Confirmations,
    scrolls: Scrolls,
    shortcut: OnceLock<Arc<dyn Shortcut>>,
    hooks: RwLock<Vec<Arc<dyn IndexHook>>>,
}

impl Coordinator {
    /// A single node also opens its shards, and finishes deletions that a crash interrupted.
    pub async fn start(placement: Placement, memory: Arc<MemoryPool>) -> Arc<Self> {
        let coordinator = Arc::new(Self {
            metadata: placement.metadata().clone(),
            memory,
            placement: Arc::new(placement),
            arrivals: Arrivals::new(),
            growing: Default::default(),
            spread: Spread::default(),
            confirmations: Confirmations::default(),
            scrolls: Scrolls::default(),
            hooks: RwLock::default(),
            shortcut: OnceLock::new(),
        });
        if !coordinator.metadata.snapshot().is_clustered() {
            coordinator.clear_tombstones().await;
            coordinator.open_shards().await;
        }
        let [for_tombstones, for_scrolls] = [(); 2].map(|()| Arc::downgrade(&coordinator));
        tokio::spawn(keep_running(move || tombstones::sweep(for_tombstones.clone())));
        tokio::spawn(keep_running(move || Scrolls::sweep(for_scrolls.clone())));
        coordinator
    }

    /// An empty share of the memory that requests have.
    pub fn reservation(&self) -> Reservation {
        self.memory.reservation()
    }

    /// For a request without a deadline.
    pub fn limits(&self) -> Limits {
        Limits::new(self.memory.clone(), None)
    }
}

/// Runs work that grows with `bytes` of input: in place if it is brief, and otherwise off tokio's workers.
pub async fn offload<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    const BRIEF_BYTES: usize = 64 << 10;
    if bytes <= BRIEF_BYTES {
        return work();
    }
    shardfold_wire::run_blocking(work).await
}
