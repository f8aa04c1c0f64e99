//! Runs all timed work. Each job runs on one node at a time, and moves when that node fails.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::FutureExt;
use futures::future::join_all;
use serde_json::Value;
use shardfold_metrics::{Counter, Gauge, register};
use shardfold_model::{Error, Result};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::xxh3_64;

use crate::membership::RETIRED;
use crate::{Definition, Membership, Metadata, NodeId, Presence, keep_running};

const ERROR_PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_mins(1)).without_max_times();

static JOBS: LazyLock<Gauge> =
    LazyLock::new(|| register("jobs", "Scheduled jobs that this node owns", Gauge::default()));
static RUNS: LazyLock<Counter> = LazyLock::new(|| register("job_runs", "Runs of scheduled jobs", Counter::default()));
static FAILURES: LazyLock<Counter> =
    LazyLock::new(|| register("job_failures", "Runs of scheduled jobs that failed", Counter::default()));

/// A feature's timed work.
#[async_trait]
pub trait JobSource: Send + Sync + 'static {
    /// Called for every version of the metadata, so it must be quick.
    fn jobs(&self, metadata: &Metadata) -> Vec<Job>;

    /// Returns the pause before the next run, or `None` to wait until the job changes. An error or a panic is logged,
    /// and the job runs again after a pause that grows from a second to a minute.
    ///
    /// The future is dropped when the job goes or moves. Its new owner runs it at once, so a run must be safe to
    /// interrupt, to repeat and to start early.
    async fn run(&self, name: &str) -> Result<Option<Duration>>;
}

pub struct Job {
    pub name: String,
    /// When this changes, the job runs at once, or as soon as its current run ends.
    pub definition: Arc<Value>,
}

/// Clones share everything.
#[derive(Clone)]
pub struct Scheduler {
    /// `None` once it has been stopped.
    sources: watch::Sender<Option<Sources>>,
}

type Sources = Vec<(&'static str, Arc<dyn JobSource>)>;

struct RunningJob {
    definition: watch::Sender<Arc<Value>>,
    task: AbortOnDropHandle<()>,
}

impl Job {
    /// One job for each definition of a kind.
    pub fn for_each<D: Definition>(metadata: &Metadata) -> Vec<Self> {
        let named = metadata.definitions.0.get(D::KIND).into_iter().flat_map(|named| named.iter());
        named.map(|(name, definition)| Self { name: name.clone(), definition: definition.clone() }).collect()
    }
}

impl Scheduler {
    /// Every node registers every source, under the same `kind`.
    pub fn register(&self, kind: &'static str, source: Arc<dyn JobSource>) {
        self.sources.send_modify(|sources| sources.iter_mut().for_each(|sources| sources.push((kind, source.clone()))));
    }

    pub(crate) fn start(membership: Membership) -> Self {
        let (sources, changes) = watch::channel(Some(Vec::new()));
        tokio::spawn(keep_running(move || supervise(membership.clone(), changes.clone())));
        Self { sources }
    }

    /// Returns once no job is running.
    pub(crate) async fn stop(&self) {
        self.sources.send_replace(None);
        self.sources.closed().await;
    }
}

/// Keeps a task for each job that this node owns. When the roster changes, every node first stops the jobs that it has
/// lost and says so, and none starts a job before all have.
async fn supervise(membership: Membership, mut sources: watch::Receiver<Option<Sources>>) {
    let (mut versions, mut standing) = (membership.metadata().watch(), membership.changes());
    let mut running = HashMap::<String, RunningJob>::new();
    loop {
        let (metadata, registered) = (versions.borrow_and_update().clone(), sources.borrow_and_update().clone());
        let mut owned = HashMap::new();
        for (kind, source) in registered.iter().flatten().filter(|_| membership.is_current()) {
            let jobs = source.jobs(&metadata).into_iter().map(|job| (format!("{kind}/{}", job.name), (source, job)));
            owned.extend(jobs.filter(|(key, _)| owner(&metadata, key) == Some(membership.id())));
        }
        let lost: Vec<_> = running.extract_if(|key, _| !owned.contains_key(key)).map(|(_, job)| job.task).collect();
        lost.iter().for_each(AbortOnDropHandle::abort);
        join_all(lost).await;
        if registered.is_none() {
            // It will never start another job, whatever the roster.
            membership.obey(RETIRED);
            return;
        }

        let may_start = membership.obey(metadata.roster);
        for (key, (source, Job { name, definition })) in owned {
            if let Some(job) = running.get(&key) {
                job.definition.send_if_modified(|known| std::mem::replace(known, definition) != *known);
            } else if may_start {
                let (definition, changes) = watch::channel(definition);
                let task = AbortOnDropHandle::new(tokio::spawn(repeat(key.clone(), source.clone(), name, changes)));
                running.insert(key, RunningJob { definition, task });
            }
        }
        JOBS.set(running.len() as i64);
        tokio::select! {
            _ = versions.changed() => {}
            () = standing.next() => {}
            change = sources.changed() => if change.is_err() { return },
        }
    }
}

/// The best score wins, so a node that comes or goes moves only its own share of the jobs.
fn owner<'a>(metadata: &'a Metadata, key: &str) -> Option<&'a NodeId> {
    let candidates = metadata.members.values().filter(|member| member.presence == Presence::Live);
    let score = |id: &NodeId| xxh3_64(format!("{id}/{key}").as_bytes());
    candidates.max_by_key(|member| (member.roles.coordinator, score(&member.id))).map(|member| &member.id)
}

async fn repeat(key: String, source: Arc<dyn JobSource>, name: String, mut changes: watch::Receiver<Arc<Value>>) {
    let mut error_pauses = ERROR_PAUSES.build();
    loop {
        changes.mark_unchanged();
        let outcome = AssertUnwindSafe(source.run(&name)).catch_unwind().await;
        RUNS.inc();
        let pause = match outcome.unwrap_or_else(|_| Err(Error::panicked())) {
            Ok(pause) => {
                error_pauses = ERROR_PAUSES.build();
                pause
            }
            Err(error) => {
                FAILURES.inc();
                tracing::warn!(job = key, %error, "a job failed, and will run again");
                error_pauses.next()
            }
        };
        if let Ok(Err(_)) = tokio::time::timeout(pause.unwrap_or(Duration::MAX), changes.changed()).await {
            return;
        }
    }
}
