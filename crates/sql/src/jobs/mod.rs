//! Stored queries that run on a schedule, with the rights that their authors have at the time.

mod definition;
mod message;
mod run;

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use shardfold_cluster::{Metadata, Right, Rights};
use shardfold_model::date::now_millis;
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_series::PATTERN;

use crate::runtime::compute;
use crate::{Sql, Stored};
use definition::{Definition, Spec};
pub use message::MessageRetention;
pub use run::Schedule;
use run::{PROGRESS, Progress};

/// Times are in epoch milliseconds.
#[derive(Debug, Serialize)]
pub struct JobStatus {
    name: String,
    #[serde(flatten)]
    spec: Spec,
    author: Option<String>,
    /// The `now` of the latest scheduled run that succeeded.
    last_run: Option<i64>,
    /// In the past while runs are being made up.
    next_run: Option<i64>,
    last_error: Option<String>,
}

impl Sql {
    /// Returns whether it is new. The runs that a job owes are kept, unless its schedule changes.
    pub async fn put_job(self: &Arc<Self>, name: &str, body: &Value, rights: &Rights) -> Result<bool> {
        rights.check(Right::Write, PATTERN)?;
        let new = Definition::new(name, Spec::parse(body)?, rights.identity().cloned(), now_millis())?;
        let (this, query, author) = (self.clone(), new.spec.store(None)?.query, rights.clone());
        match compute(async move { this.check_columns(&query, author).await }).await {
            // Its tables may be yet to come.
            Err(error) if error.kind == ErrorKind::IndexNotFound => {}
            outcome => outcome?,
        }
        let put = |metadata: &mut Metadata| {
            let old = metadata.definitions.get::<Definition>(name)?;
            if old.as_ref().is_some_and(|old| !old.is_open_to(rights)) {
                return Err(Error::new(
                    ErrorKind::Forbidden,
                    format!("the job [{name}] is somebody else's; choose another name"),
                ));
            }
            let since = old.as_ref().filter(|old| old.spec.has_times_of(&new.spec)).map_or(new.since, |old| old.since);
            metadata.definitions.put(name, &Definition { since, ..new.clone() }).map(|()| old.is_none())
        };
        self.backend.coordinator.metadata.update(put).await
    }

    pub async fn job(&self, name: &str, rights: &Rights) -> Result<JobStatus> {
        self.status(find(&self.backend.coordinator.metadata.snapshot(), name, rights)?).await
    }

    /// Those that the caller may see, in the order of their names.
    pub async fn job_list(&self, rights: &Rights) -> Result<Vec<JobStatus>> {
        let (all, mut statuses) =
            (self.backend.coordinator.metadata.snapshot().definitions.all::<Definition>()?, Vec::new());
        for definition in all.into_iter().filter(|definition| definition.is_open_to(rights)) {
            statuses.push(self.status(definition).await?);
        }
        Ok(statuses)
    }

    /// What it has stored stays.
    pub async fn delete_job(&self, name: &str, rights: &Rights) -> Result<()> {
        let remove = |metadata: &mut Metadata| {
            find(metadata, name, rights).map(|_| metadata.definitions.remove::<Definition>(name))
        };
        self.backend.coordinator.metadata.update(remove).await?;
        PROGRESS.delete(&self.backend.coordinator, name).await
    }

    /// One more run, which leaves the schedule as it is.
    pub async fn run_job(self: &Arc<Self>, name: &str, body: &Value, rights: &Rights) -> Result<Stored> {
        let mut options = Object::new("run", body)?;
        let now = options.optional("now")?;
        options.finish()?;
        let definition = find(&self.backend.coordinator.metadata.snapshot(), name, rights)?;
        self.run_once(&definition, definition.spec.store(now)?).await
    }

    async fn status(&self, definition: Definition) -> Result<JobStatus> {
        let progress = Progress::of(&definition, &self.backend).await?;
        let next_run = progress.next_run(&definition)?;
        let Definition { name, spec, author, .. } = definition;
        Ok(JobStatus {
            name,
            spec,
            author: author.map(|author| author.user),
            last_run: progress.last_run,
            next_run,
            last_error: progress.error,
        })
    }
}

/// To anybody but its author and administrators, a job does not exist.
fn find(metadata: &Metadata, name: &str, rights: &Rights) -> Result<Definition> {
    let found = metadata.definitions.get::<Definition>(name)?.filter(|definition| definition.is_open_to(rights));
    found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("no such job [{name}]")))
}
