//! Takes a snapshot: enters it in the catalog, has the primaries copy their files, and only then calls it stored.

mod copy;
mod shared;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use shardfold_cluster::IndexMetadata;
use shardfold_model::date::now_millis;
use shardfold_model::index::is_system_name;
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::run_uncancelled;

use crate::contents::Contents;
use crate::global::GlobalState;
use crate::repository::{Catalog, Entry, Record, Repository, Stage};
use crate::selection::Selection;
use crate::{Backups, ShardStage, SnapshotState, Started, Summary, check_name, new_uuid};

const REPORT_INTERVAL: Duration = Duration::from_secs(2);
const MAX_METADATA_BYTES: usize = 1024;

pub struct SnapshotRequest {
    selection: Selection,
    include_global_state: bool,
    /// Keep the snapshot even if some shards cannot be copied.
    partial: bool,
    metadata: Option<Value>,
}

struct Run {
    backups: Arc<Backups>,
    repository: Repository,
    request: SnapshotRequest,
    uuid: String,
    /// As it was when the snapshot began. Files may be shared only with the snapshots in it.
    catalog: Catalog,
    progress: Mutex<Summary>,
}

impl SnapshotRequest {
    pub fn parse(json: &Value) -> Result<Self> {
        let mut body = Object::new("snapshot", json)?;
        let request = Self {
            selection: Selection::parse(&mut body)?,
            include_global_state: body.or("include_global_state", true)?,
            partial: body.or("partial", false)?,
            metadata: body.optional::<&Map<_, _>>("metadata")?.cloned().map(Value::Object),
        };
        body.finish()?;
        if request.metadata.as_ref().is_some_and(|notes| notes.to_string().len() > MAX_METADATA_BYTES) {
            return Err(Error::new(ErrorKind::Validation, format!("[metadata] exceeds {MAX_METADATA_BYTES} bytes")));
        }
        Ok(request)
    }
}

impl Backups {
    /// Returns once the snapshot is listed. It goes on whether or not the caller waits.
    pub async fn create_snapshot(
        self: &Arc<Self>,
        repository: &str,
        name: &str,
        request: SnapshotRequest,
    ) -> Result<Started<Summary>> {
        check_name(name).map_err(|fault| {
            Error::new(ErrorKind::InvalidSnapshotName, format!("Invalid snapshot name [{name}], it {fault}"))
        })?;
        let repository = self.repository(repository).await?;
        let indices = request.selection.resolve(&*self.coordinator.metadata.catch_up().await?)?;
        let stage = Stage::Running { runner: self.runner.clone(), borrowed: Vec::new() };
        let entry = Entry { name: name.to_owned(), uuid: new_uuid(), started_millis: now_millis(), stage };
        let backups = self.clone();
        let begin = async move {
            let (catalog, ()) = repository.change_catalog(|catalog| catalog.begin(&entry)).await?;
            let SnapshotRequest { include_global_state, ref metadata, .. } = request;
            let progress = Summary { include_global_state, metadata: metadata.clone(), ..Summary::begun(&entry) };
            let run = Run { backups, repository, request, uuid: entry.uuid, catalog, progress: progress.into() };
            run.expect(&indices);
            run.report().await;
            Ok(Started::spawn(run.complete(indices)))
        };
        run_uncancelled(begin).await
    }
}

impl Run {
    async fn complete(self, indices: Vec<Arc<IndexMetadata>>) -> Result<Summary> {
        let copied = tokio::select! {
            copied = self.copy_everything(indices) => copied,
            Err(error) = self.keep_reporting() => Err(error),
        };
        let outcome = async { self.store(copied?).await }.await;
        let (repository, snapshot) = (self.repository.name(), self.progress.lock().name.clone());
        match &outcome {
            Ok(summary) => tracing::info!(repository, snapshot, state = ?summary.state, "took a snapshot"),
            Err(error) => {
                tracing::warn!(repository, snapshot, %error, "a snapshot failed");
                self.give_up(error).await;
            }
        }
        outcome.map_err(|error| Error::new(ErrorKind::Snapshot, format!("[{repository}:{snapshot}] failed: {error}")))
    }

    /// System indices come last, so that an index which is deleted meanwhile is in the snapshot either itself or
    /// as the history that its deletion stored. The definitions are then at least as new as their stores.
    async fn copy_everything(&self, indices: Vec<Arc<IndexMetadata>>) -> Result<Contents> {
        let mut contents = Contents { indices: self.copy_indices(&indices).await?, global: None };
        while self.request.include_global_state && contents.global.is_none() {
            let metadata = self.backups.coordinator.metadata.catch_up().await?;
            let is_due = |index: &&Arc<IndexMetadata>| {
                let uuid = contents.indices.get(index.name()).map(|copied| &copied.metadata.definition.uuid);
                index.definition.is_system() && uuid != Some(&index.definition.uuid)
            };
            let stores: Vec<_> = metadata.indices.values().filter(is_due).cloned().collect();
            if stores.is_empty() {
                let is_gone = |name: &String| is_system_name(name) && !metadata.indices.contains_key(name);
                contents.indices.retain(|name, _| !is_gone(name));
                self.progress.lock().indices.retain(|name, _| !is_gone(name));
                contents.global = Some(GlobalState::of(&metadata));
            }
            self.expect(&stores);
            contents.indices.extend(self.copy_indices(&stores).await?);
        }
        Ok(contents)
    }

    async fn store(&self, contents: Contents) -> Result<Summary> {
        let mut summary = Summary { updated_millis: now_millis(), ..self.progress.lock().clone() };
        let is_whole = summary.count(ShardStage::Failure) == 0;
        summary.state = if is_whole { SnapshotState::Success } else { SnapshotState::Partial };
        self.repository.write_record(&self.uuid, Record::Contents, &contents).await?;
        self.repository.write_record(&self.uuid, Record::Summary, &summary).await?;
        let (_, had_borrowed) =
            self.repository.change_catalog(|catalog| catalog.end(&self.uuid, &Stage::Stored)).await?;
        self.warn_of(self.repository.remove_record(&self.uuid, Record::Progress).await);
        if had_borrowed {
            self.warn_of(self.repository.collect_garbage().await);
        }
        Ok(summary)
    }

    async fn give_up(&self, error: &Error) {
        self.report().await;
        let failed = Stage::Failed { reason: error.reason.clone() };
        // It may have been deleted.
        let end = |catalog: &mut Catalog| Ok(catalog.end(&self.uuid, &failed).is_ok());
        self.warn_of(self.repository.change_catalog(end).await);
        self.warn_of(self.repository.collect_garbage().await);
    }

    /// Ends only if the snapshot is deleted or given up.
    async fn keep_reporting(&self) -> Result<Infallible> {
        loop {
            tokio::time::sleep(REPORT_INTERVAL).await;
            match self.repository.catalog().await {
                Ok(catalog) => catalog.check_running(&self.uuid)?,
                unread => self.warn_of(unread),
            }
            self.report().await;
        }
    }

    async fn report(&self) {
        let progress = Summary { updated_millis: now_millis(), ..self.progress.lock().clone() };
        self.warn_of(self.repository.write_record(&self.uuid, Record::Progress, &progress).await);
    }

    /// For steps that a snapshot can do without.
    fn warn_of<T>(&self, outcome: Result<T>) {
        if let Err(error) = outcome {
            tracing::warn!(repository = self.repository.name(), %error, "skipping a step of a snapshot");
        }
    }
}
