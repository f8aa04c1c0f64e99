//! Persisted aggregations: states that are stored by interval and rolled up at read time.
//!
//! A [`definition`] says what to store. A [`run`] compares the digests of each [`source`] shard's [`cells`] with those
//! of the states in the [`store`], and replaces the states that differ. A [`reading`] makes the same comparison, and
//! collects what differs from the documents, so it is never stale. [`series`] and [`search`] are the two ways to ask.

mod cache;
mod catalog;
mod cells;
mod definition;
mod duration;
mod notes;
mod purge;
mod reading;
mod run;
mod search;
mod series;
mod source;
mod status;
mod store;
mod survey;
mod table;
mod upkeep;
mod version;

use std::sync::Arc;

use shardfold_cluster::Scheduler;
use shardfold_coordinator::Coordinator;
use shardfold_model::{ErrorKind, Result};

pub use definition::Name;
pub use purge::PurgeReport;
pub use run::RunReport;
pub use series::Series;
pub use status::Status;

pub struct Persisted {
    coordinator: Arc<Coordinator>,
    catalog: catalog::Catalog,
    cache: Arc<cache::PieceCache>,
    turns: run::Turns,
}

impl Persisted {
    /// Call before the node serves requests or deletes indices.
    pub fn start(coordinator: Arc<Coordinator>, scheduler: &Scheduler) -> Arc<Self> {
        let cache = cache::PieceCache::new(&coordinator.limits()).into();
        let persisted = Arc::new(Self { coordinator, cache, catalog: Default::default(), turns: Default::default() });
        persisted.coordinator.add_hook(persisted.clone());
        persisted.coordinator.set_shortcut(persisted.clone());
        scheduler.register("persisted", persisted.clone());
        persisted
    }

    /// Starts `work` again if a view that it pinned was lost, or its indices changed under it.
    async fn persistently<T, F: Future<Output = Result<T>>>(&self, work: impl Fn() -> F) -> Result<T> {
        const RETRIES: usize = 4;
        let mut failures = 0;
        loop {
            let version = self.coordinator.metadata.snapshot().version;
            let error = match work().await {
                Err(error) if error.kind.http_status() != 400 && error.kind != ErrorKind::TooManyBuckets => error,
                outcome => return outcome,
            };
            // Not a failure: each repeat has a newer mapping, and a mapping grows only so far.
            if error.kind == ErrorKind::MappingOutdated && self.coordinator.metadata.catch_up().await?.version > version
            {
                continue;
            }
            if error.kind == ErrorKind::IndexNotFound {
                // The shard's node may have heard of the deletion first.
                _ = self.coordinator.metadata.catch_up().await;
            }
            let has_changed = self.coordinator.metadata.snapshot().version != version;
            let is_lost = matches!(error.kind, ErrorKind::SearchContextMissing | ErrorKind::VersionConflict);
            failures += 1;
            if failures > RETRIES || !(has_changed || is_lost || error.kind.is_transient()) {
                return Err(error);
            }
        }
    }
}
