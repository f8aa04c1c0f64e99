//! Requests that the deletion of an index overtakes, as retention does at any moment.

use shardfold_cluster::Metadata;
use shardfold_model::{Error, ErrorKind, Result};

use crate::Coordinator;

/// A read that takes longer than its indices live would otherwise never end.
const MAX_REPEATS: usize = 8;

/// Shippers send a write again after a 429, and drop it after a 404.
pub(crate) fn deleted_under_write(index: &str) -> Error {
    let reason = format!("index [{index}] was deleted before the write was applied; send it again");
    Error::new(ErrorKind::Deleting, reason).in_index(index)
}

impl Coordinator {
    /// Starts `read` again if it fails on an index that was deleted meanwhile. It must resolve its names each time, so
    /// that it answers as if it had come after the deletion.
    pub async fn despite_deletions<T, F: Future<Output = Result<T>>>(&self, read: impl Fn() -> F) -> Result<T> {
        let mut repeats = 0;
        loop {
            let before = self.metadata.snapshot();
            let error = match read().await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            if repeats == MAX_REPEATS || !self.is_about_deleted(&error, &before).await {
                return Err(error);
            }
            repeats += 1;
        }
    }

    async fn is_about_deleted(&self, error: &Error, before: &Metadata) -> bool {
        let Some(name) = &error.index else { return false };
        let is_missing = matches!(error.kind, ErrorKind::IndexNotFound | ErrorKind::SearchContextMissing);
        let Ok(index) = before.index(name) else {
            // It may also have been created meanwhile.
            return is_missing && self.metadata.snapshot().version != before.version;
        };
        if is_missing {
            // The shard's node may have heard of it first.
            _ = self.metadata.catch_up().await;
        }
        let latest = self.metadata.snapshot();
        latest.indices.get(index.name()).is_none_or(|now| now.definition.uuid != index.definition.uuid)
    }
}
