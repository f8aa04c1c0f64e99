//! Listing and deleting snapshots.

use futures::{StreamExt, TryStreamExt, stream};
use shardfold_model::date::now_millis;
use shardfold_model::{Error, ErrorKind, Result};

use crate::repository::{Catalog, Entry, Record, Repository, Stage};
use crate::{Backups, Freed, RestoreRecord, SnapshotState, Summary};

const CONCURRENT_READS: usize = 16;

/// A running snapshot reports every few seconds.
const LONGEST_SILENCE_MILLIS: i64 = 120_000;
const ABANDONED: &str = "the node that ran the snapshot stopped, or lost the repository";

/// Some of a repository's snapshots.
pub struct Wanted<'a> {
    pub fits: &'a (dyn Fn(&str) -> bool + Sync),
    /// These have to exist.
    pub required: Vec<&'a str>,
    pub only_running: bool,
}

impl Backups {
    /// In the order in which they began.
    pub async fn snapshots(&self, repository: &str, wanted: &Wanted<'_>) -> Result<Vec<Summary>> {
        let repository = self.repository(repository).await?;
        let mut summaries = self.summaries(&repository, wanted.among(&repository).await?).await?;
        summaries.retain(|summary| !wanted.only_running || summary.state == SnapshotState::InProgress);
        Ok(summaries)
    }

    /// Stops those that are running.
    pub async fn delete_snapshots(&self, repository: &str, wanted: &Wanted<'_>) -> Result<()> {
        let repository = self.repository(repository).await?;
        let entries = wanted.among(&repository).await?;
        let restores = self.coordinator.metadata.catch_up().await?.definitions.all::<RestoreRecord>()?;
        if let Some(entry) = entries.iter().find(|entry| restores.iter().any(|restore| restore.reads(&entry.uuid))) {
            let reason = format!("the snapshot [{}] is being restored; delete it once that has ended", entry.name);
            return Err(Error::new(ErrorKind::ConcurrentSnapshot, reason));
        }
        self.delete_and_collect(&repository, &entries).await.map(drop)
    }

    /// Also gives up the snapshots that nobody runs any more, so that they hold no files.
    pub(crate) async fn delete_and_collect(&self, repository: &Repository, deleted: &[Entry]) -> Result<Freed> {
        let mut running = repository.catalog().await?.entries;
        running.retain(Entry::is_running);
        let mut abandoned = self.summaries(repository, running).await?;
        abandoned.retain(|summary| summary.state == SnapshotState::Failed);
        let change = |catalog: &mut Catalog| {
            for summary in &abandoned {
                // One that has ended after all stays as it is.
                let _ = catalog.end(&summary.uuid, &Stage::Failed { reason: ABANDONED.to_owned() });
            }
            deleted.iter().for_each(|entry| catalog.remove(&entry.uuid));
            Ok(())
        };
        repository.change_catalog(change).await?;
        repository.collect_garbage().await.map_err(|error| match deleted {
            [] => error,
            _ => Error::new(error.kind, format!("deleted, but files remain until the next _cleanup: {error}")),
        })
    }

    async fn summaries(&self, repository: &Repository, entries: Vec<Entry>) -> Result<Vec<Summary>> {
        stream::iter(entries)
            .map(|entry| self.summary(repository, entry))
            .buffered(CONCURRENT_READS)
            .try_collect()
            .await
    }

    /// Only the catalog can make a snapshot whole. A damaged one is listed as failed, so that it can be deleted.
    async fn summary(&self, repository: &Repository, entry: Entry) -> Result<Summary> {
        let records = match entry.stage {
            Stage::Stored => &[Record::Summary][..],
            // It may have ended, and lost its progress to a cleanup, since the catalog was read.
            Stage::Running { .. } => &[Record::Progress, Record::Summary],
            Stage::Failed { .. } => &[Record::Progress],
        };
        let mut found = Err("its summary is missing".to_owned());
        for &record in records {
            match repository.read_record::<Summary>(&entry.uuid, record).await {
                Ok(None) => continue,
                Ok(Some(summary)) => found = Ok(summary),
                Err(error) if error.kind == ErrorKind::Corrupt => found = Err(error.reason),
                Err(error) => return Err(error),
            }
            break;
        }
        let begun = Summary::begun(&entry);
        Ok(match &entry.stage {
            Stage::Stored => found.unwrap_or_else(|problem| begun.failed(problem)),
            Stage::Failed { reason } => found.unwrap_or(begun).failed(reason),
            Stage::Running { runner, .. } => {
                let summary = Summary { state: SnapshotState::InProgress, ..found.unwrap_or(begun) };
                let is_silent = now_millis().saturating_sub(summary.updated_millis) > LONGEST_SILENCE_MILLIS;
                if is_silent || self.runner.succeeds(runner) { summary.failed(ABANDONED) } else { summary }
            }
        })
    }
}

impl Wanted<'_> {
    async fn among(&self, repository: &Repository) -> Result<Vec<Entry>> {
        let mut entries = repository.catalog().await?.entries;
        if let Some(name) = self.required.iter().find(|name| !entries.iter().any(|entry| entry.name == **name)) {
            return Err(snapshot_missing(repository, name));
        }
        entries.retain(|entry| (self.fits)(&entry.name) && (!self.only_running || entry.is_running()));
        Ok(entries)
    }
}

pub(crate) fn snapshot_missing(repository: &Repository, name: &str) -> Error {
    Error::new(ErrorKind::SnapshotMissing, format!("[{}:{name}] is missing", repository.name()))
}
