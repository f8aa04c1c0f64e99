//! Runs each job for every time of its schedule, in order, however late that is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use shardfold_cluster::{Job, JobSource, Metadata, Rights};
use shardfold_model::date::now_millis;
use shardfold_model::{Error, ErrorKind, Result};

use super::definition::Definition;
use super::message;
use crate::documents::Documents;
use crate::runtime::Backend;
use crate::{Sql, Store, Stored};

pub const PROGRESS: Documents = Documents(".shardfold-sql-jobs");

/// The clock may be set, or the machine may sleep, during a long pause.
const MAX_PAUSE: Duration = Duration::from_mins(1);

pub struct Schedule(pub Arc<Sql>);

/// It is saved after a run, so one that was cut short is repeated, and overwrites its own samples.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// That of the definition that it belongs to.
    since: i64,
    pub last_run: Option<i64>,
    pub error: Option<String>,
}

impl Progress {
    pub async fn of(definition: &Definition, backend: &Backend) -> Result<Self> {
        let saved =
            PROGRESS.get::<Self>(backend, &definition.name).await?.filter(|saved| saved.since == definition.since);
        Ok(saved.unwrap_or(Self { since: definition.since, ..Self::default() }))
    }

    pub fn next_run(&self, definition: &Definition) -> Result<Option<i64>> {
        definition.spec.run_after(self.last_run.unwrap_or(self.since))
    }
}

#[async_trait]
impl JobSource for Schedule {
    fn jobs(&self, metadata: &Metadata) -> Vec<Job> {
        Job::for_each::<Definition>(metadata)
    }

    async fn run(&self, name: &str) -> Result<Option<Duration>> {
        let (sql, coordinator) = (&self.0, &self.0.backend.coordinator);
        let Some(definition) = coordinator.metadata.snapshot().definitions.get::<Definition>(name)? else {
            return Ok(None);
        };
        let mut progress = Progress::of(&definition, &sql.backend).await?;
        let Some(due) = progress.next_run(&definition)? else { return Ok(None) };
        if let Ok(wait @ 1..) = u64::try_from(due - now_millis()) {
            return Ok(Some(Duration::from_millis(wait).min(MAX_PAUSE)));
        }
        let outcome = sql.run_once(&definition, definition.spec.store(Some(&due.into()))?).await.map(drop);
        progress.error = outcome.as_ref().err().map(Error::to_string);
        progress.last_run = if outcome.is_ok() { Some(due) } else { progress.last_run };
        PROGRESS.merge(coordinator, vec![(name, progress)]).await?;
        outcome.map(|()| Some(Duration::ZERO))
    }
}

impl Sql {
    pub(super) async fn run_once(self: &Arc<Self>, definition: &Definition, store: Store) -> Result<Stored> {
        let (start, now) = (Instant::now(), store.query.clock.now);
        let outcome = async { self.store(store, &self.rights_of(definition)?).await }.await;
        // The run stands even if its message cannot be written.
        if let Err(error) =
            message::write(&self.backend.coordinator, &definition.name, now, start.elapsed(), &outcome).await
        {
            tracing::warn!(job = definition.name, %error, "cannot write the message of a run");
        }
        outcome
    }

    fn rights_of(&self, definition: &Definition) -> Result<Rights> {
        let Some(author) = &definition.author else { return Ok(Rights::default()) };
        shardfold_security::current_rights(&self.backend.coordinator.metadata.snapshot(), author)?.ok_or_else(|| {
            Error::new(
                ErrorKind::Forbidden,
                format!("{author}, who made the job, is gone or has expired; PUT the job again"),
            )
        })
    }
}
