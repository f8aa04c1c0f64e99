//! A restore as the metadata records it, so that any node can remove the shards of one that did not finish.

use std::collections::BTreeMap;
use std::sync::Weak;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shardfold_cluster::{Definition, Metadata};
use shardfold_model::Result;

use crate::{Backups, Runner};

const KEPT_FAILURES: usize = 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RestoreRecord {
    pub repository: String,
    pub snapshot: String,
    pub started_millis: i64,
    /// The new uuids by name.
    pub indices: BTreeMap<String, String>,
    /// `None` while it runs. A restore that succeeds leaves no record.
    pub failure: Option<String>,
    pub(super) id: String,
    pub(super) snapshot_uuid: String,
    pub(super) runner: Runner,
}

impl Definition for RestoreRecord {
    const KIND: &str = "restore";
}

impl RestoreRecord {
    pub(crate) fn reads(&self, snapshot_uuid: &str) -> bool {
        self.failure.is_none() && self.snapshot_uuid == snapshot_uuid
    }

    pub(super) fn is_running(&self, metadata: &Metadata) -> Result<bool> {
        Ok(metadata.definitions.get::<Self>(&self.id)?.is_some_and(|record| record.failure.is_none()))
    }

    /// Does nothing if the restore has ended, so it never removes an index that was published.
    pub(super) fn fail(&self, metadata: &mut Metadata, reason: &str) -> Result<()> {
        if !self.is_running(metadata)? {
            return Ok(());
        }
        metadata.tombstones.extend(self.indices.values().cloned());
        metadata.definitions.put(&self.id, &Self { failure: Some(reason.to_owned()), ..self.clone() })?;
        for old in Self::all(metadata)?.iter().rev().filter(|record| record.failure.is_some()).skip(KEPT_FAILURES) {
            metadata.definitions.remove::<Self>(&old.id);
        }
        Ok(())
    }

    fn all(metadata: &Metadata) -> Result<Vec<Self>> {
        let mut records = metadata.definitions.all::<Self>()?;
        records.sort_by_key(|record| record.started_millis);
        Ok(records)
    }
}

impl Backups {
    /// Those that are running and the last that failed, in the order in which they began.
    pub fn restores(&self) -> Result<Vec<RestoreRecord>> {
        RestoreRecord::all(&self.coordinator.metadata.snapshot())
    }

    pub(crate) async fn keep_sweeping(backups: Weak<Self>) {
        while let Some(backups) = backups.upgrade() {
            if let Err(error) = backups.sweep().await {
                tracing::warn!(%error, "cannot give up an interrupted restore yet");
            }
            drop(backups);
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn sweep(&self) -> Result<()> {
        let metadata = self.coordinator.metadata.snapshot();
        for record in RestoreRecord::all(&metadata)?.iter().filter(|record| record.failure.is_none()) {
            if self.runner.succeeds(&record.runner) || metadata.live_member(&record.runner.node).is_none() {
                self.abandon(record, "the node that ran the restore stopped").await?;
            }
        }
        Ok(())
    }

    pub(super) async fn abandon(&self, record: &RestoreRecord, reason: &str) -> Result<()> {
        self.coordinator.metadata.update(|metadata| record.fail(metadata, reason)).await
    }
}
