//! Has each primary copy its shard.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::{StreamExt, TryStreamExt, stream};
use shardfold_cluster::{IndexMetadata, SavedIndex};
use shardfold_model::date::now_millis;
use shardfold_model::{Error, ErrorKind, Result};

use super::Run;
use super::shared::Shared;
use crate::contents::IndexContents;
use crate::mover::{Upload, Uploaded};
use crate::repository::StoredFile;
use crate::{IndexSummary, ShardStage, ShardSummary, Volume};

/// Long enough for a replica to take over.
const FAILOVER_PAUSES: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_secs(1)).with_max_times(15);

impl Run {
    /// Shows these indices in the progress.
    pub(super) fn expect(&self, indices: &[Arc<IndexMetadata>]) {
        let summaries = indices.iter().map(|index| {
            let shards = vec![ShardSummary::default(); index.definition.shards as usize];
            (index.name().to_owned(), IndexSummary { source: index.source.clone(), shards })
        });
        self.progress.lock().indices.extend(summaries);
    }

    /// Leaves out an index that is deleted before it is copied.
    pub(super) async fn copy_indices(&self, indices: &[Arc<IndexMetadata>]) -> Result<BTreeMap<String, IndexContents>> {
        let shared = self.shared_files(indices).await;
        let shards = indices.iter().flat_map(|index| (0..index.definition.shards).map(move |number| (index, number)));
        let copies: Vec<_> = shards.map(|(index, number)| self.copy_shard(index, number, &shared)).collect();
        let mut copied: Vec<_> =
            stream::iter(copies).buffer_unordered(self.backups.concurrency()).try_collect().await?;
        copied.sort_by_key(|&(name, number, _)| (name, number));

        let mut contents: BTreeMap<_, _> = indices
            .iter()
            .map(|index| (index.name().to_owned(), IndexContents { metadata: SavedIndex::of(index), shards: vec![] }))
            .collect();
        for (name, _, outcome) in copied {
            let Some(index) = contents.get_mut(name) else { continue };
            match outcome {
                Ok(Uploaded { definition, contents }) => {
                    // The mapping may have grown since the snapshot began.
                    if definition.version > index.metadata.definition.version {
                        index.metadata.definition = definition;
                    }
                    index.shards.push(Some(contents));
                }
                Err(error) if error.kind == ErrorKind::IndexNotFound => _ = contents.remove(name),
                Err(_) => index.shards.push(None),
            }
        }
        Ok(contents)
    }

    /// The outer error ends the snapshot.
    async fn copy_shard<'a>(
        &self,
        index: &'a IndexMetadata,
        number: u32,
        shared: &Shared,
    ) -> Result<(&'a str, u32, Result<Uploaded>)> {
        let mut summary =
            ShardSummary { stage: ShardStage::Started, started_millis: now_millis(), ..Default::default() };
        self.note(index, number, &summary);
        let stored = shared.get(&(index.source.clone(), number)).map_or(&[][..], Vec::as_slice);
        let attempt = || self.ask_primary(index, number, stored);
        let outcome = attempt.retry(FAILOVER_PAUSES).when(|error: &Error| error.kind.is_transient()).await;
        summary.took_millis = now_millis() - summary.started_millis;
        match &outcome {
            Ok(Uploaded { contents, .. }) => {
                let volume = |file: &StoredFile| Volume::of_file(file.bytes);
                summary.stage = ShardStage::Done;
                summary.total = contents.files().map(volume).sum();
                summary.incremental = contents.files().filter(|file| file.is_from(&self.uuid)).map(volume).sum();
            }
            Err(error) => (summary.stage, summary.reason) = (ShardStage::Failure, Some(error.reason.clone())),
        }
        self.note(index, number, &summary);
        match outcome {
            Err(error) if !self.request.partial && error.kind != ErrorKind::IndexNotFound => {
                let name = index.name();
                Err(Error::new(error.kind, format!("shard [{number}] of [{name}] could not be copied: {error}")))
            }
            outcome => Ok((index.name(), number, outcome)),
        }
    }

    /// Whoever is primary now holds every write that was acknowledged before the snapshot began.
    async fn ask_primary(&self, index: &IndexMetadata, number: u32, stored: &[StoredFile]) -> Result<Uploaded> {
        let primary = || {
            let metadata = self.backups.coordinator.metadata.snapshot();
            let copies = metadata.copies(index.name(), &index.definition.uuid, number).map_err(|error| Error {
                reason: "the index was deleted before it could be copied".to_owned(),
                ..error
            })?;
            copies.active_primary().cloned().ok_or_else(|| Error::new(ErrorKind::ShardUnavailable, "it has no primary"))
        };
        let upload = Upload {
            repository: self.repository.registration.clone(),
            snapshot: self.uuid.clone(),
            index: index.definition.clone(),
            shard: number,
            stored: stored.to_vec(),
        };
        match self.backups.mover(&primary()?)?.upload(upload).await {
            Ok(uploaded) => Ok(uploaded),
            // Only the metadata can say that the index is gone, and then that explains any error.
            Err(error) => {
                self.backups.coordinator.metadata.catch_up().await?;
                primary()?;
                let kind =
                    if error.kind == ErrorKind::IndexNotFound { ErrorKind::ShardUnavailable } else { error.kind };
                Err(Error { kind, ..error })
            }
        }
    }

    fn note(&self, index: &IndexMetadata, number: u32, summary: &ShardSummary) {
        let mut progress = self.progress.lock();
        if let Some(shard) = progress.indices.get_mut(index.name()).and_then(|it| it.shards.get_mut(number as usize)) {
            shard.clone_from(summary);
        }
    }
}
