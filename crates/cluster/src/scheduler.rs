//! Runs all timed work. Each job runs on one node at a time, and moves when that node fails.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::FutureExt;
use serde_json::Value;
use shardfold_model::{Error, Result};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Definition, Membership, Metadata, NodeId, Presence};

const ERROR_PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_mins(1)).without_max_times();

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
    membership: Membership,
    tasks: TaskTracker,
    stop: CancellationToken,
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
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(self.clone().supervise(kind, source)));
    }

    pub(crate) fn new(membership: Membership) -> Self {
        Self { membership, tasks: TaskTracker::new(), stop: CancellationToken::new() }
    }

    pub(crate) async fn stop(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Keeps a task for each job that this node owns. Dropping a job's sender ends its task.
    async fn supervise(self, kind: &'static str, source: Arc<dyn JobSource>) {
        let mut versions = self.membership.metadata().watch();
        let mut running = HashMap::<String, watch::Sender<Arc<Value>>>::new();
        loop {
            let metadata = versions.borrow_and_update().clone();
            let mut previous = std::mem::take(&mut running);
            for Job { name, definition } in source.jobs(&metadata) {
                let key = format!("{kind}/{name}");
                if owner(&metadata, &key) != Some(self.membership.id()) {
                    continue;
                }
                let sender = previous.remove(&name).unwrap_or_else(|| {
                    let (sender, changes) = watch::channel(definition.clone());
                    self.tasks.spawn(self.clone().own(key, source.clone(), name.clone(), changes));
                    sender
                });
                if *sender.borrow() != definition {
                    sender.send_replace(definition);
                }
                running.insert(name, sender);
            }
            drop(previous);
            if versions.changed().await.is_err() {
                return;
            }
        }
    }

    async fn own(self, key: String, source: Arc<dyn JobSource>, name: String, changes: watch::Receiver<Arc<Value>>) {
        let mut ending = changes.clone();
        tokio::select! {
            biased;
            _ = ending.wait_for(|_| false) => {}
            () = repeat(&key, &*source, &name, changes) => {}
        }
    }
}

/// The best score wins, so a node that comes or goes moves only its own share of the jobs.
fn owner<'a>(metadata: &'a Metadata, key: &str) -> Option<&'a NodeId> {
    let candidates = metadata.members.values().filter(|member| member.presence == Presence::Live);
    let score = |id: &NodeId| xxh3_64(format!("{id}/{key}").as_bytes());
    candidates.max_by_key(|member| (member.roles.coordinator, score(&member.id))).map(|member| &member.id)
}

async fn repeat(key: &str, source: &dyn JobSource, name: &str, mut changes: watch::Receiver<Arc<Value>>) {
    let mut error_pauses = ERROR_PAUSES.build();
    loop {
        changes.mark_unchanged();
        let outcome = AssertUnwindSafe(source.run(name)).catch_unwind().await;
        let pause = match outcome.unwrap_or_else(|_| Err(Error::internal("it panicked"))) {
            Ok(pause) => {
                error_pauses = ERROR_PAUSES.build();
                pause
            }
            Err(error) => {
                tracing::warn!(job = key, %error, "a job failed, and will run again");
                error_pauses.next()
            }
        };
        if let Ok(Err(_)) = tokio::time::timeout(pause.unwrap_or(Duration::MAX), changes.changed()).await {
            return;
        }
    }
}
