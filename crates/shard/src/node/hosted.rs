//! A shard as asynchronous callers see it: its work runs on the shared lanes.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Maintenance, RefreshPolicy, StoredDocument, WriteBatch, Written};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::workers::{Workers, internal};
use crate::shard::{Chore, Shard};
use crate::write::Batch;

/// `refresh=wait_for` forces a refresh rather than wait longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(5);

type Answer = Result<Vec<Result<Written>>>;

pub(super) struct Hosted {
    pub shard: Shard,
    workers: Arc<Workers>,
    /// The batches that arrived during a commit, and will share the next.
    waiting: Mutex<Vec<(Batch, oneshot::Sender<Answer>)>>,
    committing: tokio::sync::Mutex<()>,
    running: Mutex<Vec<Chore>>,
}

impl Hosted {
    pub fn new(shard: Shard, workers: Arc<Workers>) -> Arc<Self> {
        Arc::new(Self {
            shard,
            workers,
            waiting: Mutex::default(),
            committing: Default::default(),
            running: Mutex::default(),
        })
    }

    pub async fn write(self: Arc<Self>, WriteBatch { operations, refresh, .. }: WriteBatch) -> Answer {
        let estimate = Batch::estimate_bytes(&operations);
        let mut memory = self.workers.memory.reserve(estimate).await?;
        let definition = self.shard.definition();
        let interval = definition.refresh_interval_millis.map(Duration::from_millis);
        let mut batch = self.workers.parsing.run(move || Ok(Batch::parse(definition, &operations))).await?;
        if batch.heap_bytes() > estimate {
            // Waiting for more while holding some could leave every writer waiting.
            drop(memory);
            memory = self.workers.memory.reserve(batch.heap_bytes()).await?;
        }
        batch.memory = Some(memory);

        let (reply, answer) = oneshot::channel();
        self.waiting.lock().push((batch, reply));
        // A task of its own, since the others in its group must not depend on this caller staying.
        tokio::spawn(self.clone().commit_waiting());
        let answer = answer.await.map_err(internal)??;

        if let Some(last) = answer.iter().flatten().last().filter(|_| refresh != RefreshPolicy::None) {
            let may_wait =
                refresh == RefreshPolicy::WaitFor && interval.is_some_and(|interval| interval < LONGEST_WAIT);
            if !may_wait || timeout(LONGEST_WAIT, self.shard.searchable(last.seq_no)).await.is_err() {
                self.run(Chore::Refresh).await.map_err(|error| Error {
                    reason: format!("the writes are stored, but the refresh failed: {error}"),
                    ..error
                })?;
            }
        }
        Ok(answer)
    }

    pub async fn get(self: Arc<Self>, ids: Vec<String>) -> Result<Vec<Option<StoredDocument>>> {
        self.workers.clone().disk.run(move || ids.iter().map(|id| self.shard.get(id)).collect()).await
    }

    pub async fn maintain(self: Arc<Self>, task: Maintenance) -> Result<()> {
        match task {
            Maintenance::Refresh => self.run(Chore::Refresh).await,
            Maintenance::Flush => self.run(Chore::Flush).await,
            Maintenance::ForceMerge { max_segments } => {
                self.workers.clone().merging.run(move || self.shard.force_merge(max_segments)).await
            }
        }
    }

    /// Starts `chore` in the background, unless the timer already has.
    pub fn start(self: &Arc<Self>, chore: Chore) {
        let mut running = self.running.lock();
        if running.contains(&chore) {
            return;
        }
        running.push(chore);
        let this = self.clone();
        tokio::spawn(async move {
            if let Some(error) = this.run(chore).await.err().filter(|error| error.kind != ErrorKind::ShardUnavailable) {
                tracing::error!(index = this.shard.definition().name, ?chore, %error, "upkeep failed, and will be retried");
                sleep(RETRY_AFTER).await;
            }
            this.running.lock().retain(|other| *other != chore);
        });
    }

    async fn run(self: &Arc<Self>, chore: Chore) -> Result<()> {
        let lane = match chore {
            Chore::Seal | Chore::Refresh => &self.workers.sealing,
            Chore::Flush => &self.workers.flushing,
            Chore::Merge => &self.workers.merging,
        };
        let this = self.clone();
        lane.run(move || this.shard.run(chore)).await
    }

    async fn commit_waiting(self: Arc<Self>) {
        let _turn = self.committing.lock().await;
        let (batches, replies): (Vec<_>, Vec<_>) = mem::take(&mut *self.waiting.lock()).into_iter().unzip();
        if batches.is_empty() {
            return;
        }
        let this = self.clone();
        let answers = match self.workers.disk.run(move || this.shard.commit(batches)).await {
            Ok(answers) => answers.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error); replies.len()],
        };
        for (reply, answer) in replies.into_iter().zip(answers) {
            // The caller may have gone away.
            let _ = reply.send(answer);
        }
    }
}
