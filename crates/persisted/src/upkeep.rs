//! When runs happen by themselves: on schedule, and before an index is deleted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use shardfold_cluster::{IndexMetadata, Job, JobSource, Metadata};
use shardfold_coordinator::IndexHook;
use shardfold_model::date::now_millis;
use shardfold_model::{Error, ErrorKind, Result};

use crate::definition::Definition;
use crate::run::Goal;
use crate::store::{Record, StoreReader};
use crate::{Persisted, source, version};

const MIN_PAUSE: Duration = Duration::from_secs(1);
/// How soon a run looks for late documents, if no interval falls due before.
const USUAL_PAUSE: Duration = Duration::from_secs(10);
const MAX_PAUSE: Duration = Duration::from_mins(10);
/// Runs pause for this many times as long as they took, which bounds what they cost ingest. Reads do not wait for them.
const REST_PER_WORK: u32 = 50;

#[async_trait]
impl JobSource for Persisted {
    fn jobs(&self, metadata: &Metadata) -> Vec<Job> {
        Job::for_each::<Definition>(metadata)
    }

    async fn run(&self, name: &str) -> Result<Option<Duration>> {
        let Some(definition) = self.catalog.all(&self.coordinator.metadata.snapshot())?.get(name).cloned() else {
            return Ok(None);
        };
        let start = Instant::now();
        self.run_for(&definition.name, Goal::Due).await?;
        let next_due = definition.interval() - (now_millis() - definition.delay()).rem_euclid(definition.interval());
        let pause = Duration::from_millis(next_due.unsigned_abs()).clamp(MIN_PAUSE, USUAL_PAUSE);
        Ok(Some(pause.max(start.elapsed() * REST_PER_WORK).min(MAX_PAUSE)))
    }
}

#[async_trait]
impl IndexHook for Persisted {
    fn is_interested(&self, metadata: &Metadata, index: &IndexMetadata) -> bool {
        self.covering(metadata, index).map_or(true, |definitions| !definitions.is_empty())
    }

    async fn before_delete(&self, index: &Arc<IndexMetadata>) -> Result<()> {
        let mut outcome = Ok(());
        for definition in self.covering(&self.coordinator.metadata.snapshot(), index)? {
            outcome = outcome.and(self.freeze(&definition, index).await);
        }
        outcome
    }

    async fn record_gap(&self, index: &Arc<IndexMetadata>, reason: &Error) -> Result<()> {
        for definition in self.covering(&self.coordinator.metadata.snapshot(), index)? {
            let (metadata, uuid) = (self.coordinator.metadata.snapshot(), &index.definition.uuid);
            let records = StoreReader::open(&self.coordinator, &metadata, &definition.store, Some(uuid)).await;
            let is_final = |record: &Record| {
                record.frozen.as_ref().is_some_and(|frozen| frozen.version >= version::first(&index.definition))
            };
            if !records.is_ok_and(|(_, records)| records.iter().any(is_final)) {
                self.note_gap(&definition, index.name(), &reason.reason).await?;
            }
        }
        Ok(())
    }

    fn check_name(&self, metadata: &Metadata, name: &str) -> Result<()> {
        let Some(definition) = self.catalog.all(metadata)?.get(name).cloned() else { return Ok(()) };
        let reason = format!("[{name}] is the read-only index of the persisted aggregation [{}]", definition.name);
        Err(Error::new(ErrorKind::Blocked, reason).in_index(name))
    }
}

impl Persisted {
    fn covering(&self, metadata: &Metadata, index: &IndexMetadata) -> Result<Vec<Arc<Definition>>> {
        let mut covering = Vec::new();
        for definition in self.catalog.all(metadata)?.values() {
            if source::live(metadata, &definition.spec)?.iter().any(|target| target.index.name() == index.name()) {
                covering.push(definition.clone());
            }
        }
        Ok(covering)
    }

    async fn freeze(&self, definition: &Definition, index: &IndexMetadata) -> Result<()> {
        let freeze = async {
            self.ensure_store(definition).await?;
            let goal = Goal::Freeze { version: version::first(&index.definition) };
            self.store_index(&definition.name, &index.definition.uuid, goal).await
        };
        match freeze.await {
            Err(error) if error.kind != ErrorKind::NotFound => {
                let reason =
                    format!("the persisted aggregation [{}] cannot be brought up to date: {error}", definition.name);
                Err(Error { reason, ..error })
            }
            _ => Ok(()),
        }
    }
}
