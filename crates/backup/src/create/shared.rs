//! Finds the files that earlier snapshots have stored.

use std::collections::HashMap;
use std::sync::Arc;

use shardfold_cluster::IndexMetadata;
use shardfold_model::Result;

use super::Run;
use crate::Summary;
use crate::contents::Contents;
use crate::repository::{Record, Stage, StoredFile};

/// Segments by source and shard.
pub(super) type Shared = HashMap<(String, u32), Vec<StoredFile>>;

/// When each source that is still looked for was created.
type Sought = HashMap<String, i64>;

impl Run {
    /// Looks in the latest snapshot of each index. One that cannot be read only means more to copy.
    pub(super) async fn shared_files(&self, indices: &[Arc<IndexMetadata>]) -> Shared {
        let mut sought: Sought = indices.iter().map(|index| (index.source.clone(), index.created_millis)).collect();
        let mut shared = Shared::new();
        for entry in self.catalog.entries.iter().rev() {
            if entry.stage == Stage::Stored && !sought.is_empty() {
                self.warn_of(self.take_from(&entry.uuid, &mut sought, &mut shared).await);
            }
        }
        shared
    }

    async fn take_from(&self, snapshot: &str, sought: &mut Sought, shared: &mut Shared) -> Result<()> {
        let Some(summary) = self.repository.read_record::<Summary>(snapshot, Record::Summary).await? else {
            return Ok(());
        };
        if summary.indices.values().any(|index| sought.contains_key(&index.source)) {
            let contents: Option<Contents> = self.repository.read_record(snapshot, Record::Contents).await?;
            let mut indices = contents.unwrap_or_default().indices;
            indices.retain(|_, index| sought.contains_key(&index.metadata.source));
            for index in indices.into_values() {
                if index.is_whole() {
                    sought.remove(&index.metadata.source);
                }
                for (number, shard) in (0..).zip(index.shards) {
                    let segments = shard.into_iter().flat_map(|shard| shard.segments);
                    shared.entry((index.metadata.source.clone(), number)).or_default().extend(segments);
                }
            }
        }
        sought.retain(|_, created_millis| *created_millis <= summary.updated_millis);
        Ok(())
    }
}
