//! Restores a snapshot. Nodes install its shards under new uuids, and one change of the metadata then shows them all.

mod plan;
mod record;
mod request;

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::{StreamExt, TryStreamExt, stream};
use shardfold_cluster::Metadata;
use shardfold_model::date::now_millis;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::run_uncancelled;

use crate::mover::Download;
use crate::repository::{Record, Repository, Stage};
use crate::snapshots::snapshot_missing;
use crate::{Backups, Started, new_uuid};
use plan::Plan;
pub use record::RestoreRecord;
pub use request::RestoreRequest;

const ABANDON_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Restored {
    pub indices: Vec<String>,
    pub shards: usize,
    /// Of those, the ones that the snapshot lacked.
    pub empty_shards: usize,
    /// Each as `kind:name`.
    pub definitions: Vec<String>,
    pub skipped_definitions: Vec<String>,
}

impl Backups {
    /// Returns once the restore is known to fit the cluster. It goes on whether or not the caller waits.
    pub async fn restore(
        self: &Arc<Self>,
        repository: &str,
        snapshot: &str,
        request: &RestoreRequest,
    ) -> Result<Started<Restored>> {
        let repository = self.repository(repository).await?;
        let entry = repository.catalog().await?.entries.into_iter().find(|entry| entry.name == snapshot);
        let entry = entry.ok_or_else(|| snapshot_missing(&repository, snapshot))?;
        if entry.stage != Stage::Stored {
            let reason = format!("the snapshot [{snapshot}] has failed or is still running; restore another");
            return Err(Error::new(ErrorKind::SnapshotRestore, reason));
        }
        let contents = repository.read_record(&entry.uuid, Record::Contents).await?;
        let contents = contents.ok_or_else(|| snapshot_missing(&repository, snapshot))?;
        let plan = Plan::new(contents, request, &*self.coordinator.metadata.catch_up().await?, &self.coordinator)?;
        let definitions = plan.indices.iter().map(|planned| &planned.index.definition);
        let record = RestoreRecord {
            repository: repository.name().to_owned(),
            snapshot: entry.name,
            started_millis: now_millis(),
            indices: definitions.map(|index| (index.name.clone(), index.uuid.clone())).collect(),
            failure: None,
            id: new_uuid(),
            snapshot_uuid: entry.uuid,
            runner: self.runner.clone(),
        };
        let this = self.clone();
        let begin = async move {
            this.coordinator.metadata.update(|metadata| metadata.definitions.put(&record.id, &record)).await?;
            Ok(Started::spawn(this.complete_restore(repository, plan, record)))
        };
        run_uncancelled(begin).await
    }

    async fn complete_restore(
        self: Arc<Self>,
        repository: Repository,
        plan: Plan,
        record: RestoreRecord,
    ) -> Result<Restored> {
        let outcome = async {
            self.install(&repository, &plan).await?;
            self.publish(&plan, &record).await
        };
        let (outcome, repository, snapshot) = (outcome.await, repository.name(), &record.snapshot);
        match &outcome {
            Ok(restored) => {
                tracing::info!(repository, snapshot, indices = restored.indices.len(), "restored a snapshot");
            }
            Err(error) => {
                tracing::error!(repository, snapshot, %error, "a restore failed");
                // No other node gives up a restore whose runner lives, so this outlasts an outage of etcd.
                let (this, record, reason) = (self.clone(), record.clone(), error.reason.clone());
                let pauses = ExponentialBuilder::new().without_max_times();
                let abandoning = tokio::spawn(async move { (|| this.abandon(&record, &reason)).retry(pauses).await });
                _ = tokio::time::timeout(ABANDON_WAIT, abandoning).await;
            }
        }
        outcome.map_err(|error| {
            let reason = format!("the restore of [{repository}:{snapshot}] failed: {error}");
            Error { kind: ErrorKind::SnapshotRestore, reason, ..error }
        })
    }

    async fn install(&self, repository: &Repository, plan: &Plan) -> Result<()> {
        let mut installs = Vec::new();
        for planned in &plan.indices {
            for (shard, (node, contents)) in (0..).zip(&planned.shards).filter_map(|(n, it)| Some((n, it.as_ref()?))) {
                let (repository, index) = (repository.registration.clone(), planned.index.definition.clone());
                let download = Download { repository, index, shard, contents: contents.clone() };
                installs.push(async move { self.mover(node)?.download(download).await });
            }
        }
        stream::iter(installs).buffer_unordered(self.concurrency()).try_collect().await
    }

    async fn publish(&self, plan: &Plan, record: &RestoreRecord) -> Result<Restored> {
        let publish = |metadata: &mut Metadata| {
            if !record.is_running(metadata)? {
                return Err(Error::new(ErrorKind::SnapshotRestore, "it was given up while this node was out of reach"));
            }
            let mut holders = plan.indices.iter().flat_map(|planned| planned.shards.iter().flatten());
            if let Some((node, _)) = holders.find(|(node, _)| metadata.live_member(node).is_none()) {
                let reason = format!("node [{}] left with some of its shards", metadata.node_name(node));
                return Err(Error::new(ErrorKind::SnapshotRestore, reason));
            }
            metadata.definitions.remove::<RestoreRecord>(&record.id);
            let restored = plan.apply(metadata, &self.coordinator)?;
            let unused: Vec<_> = plan.indices.iter().filter(|planned| !planned.is_in(metadata)).collect();
            metadata.tombstones.extend(unused.iter().map(|planned| planned.index.definition.uuid.clone()));
            Ok(restored)
        };
        self.coordinator.metadata.update(publish).await
    }
}
