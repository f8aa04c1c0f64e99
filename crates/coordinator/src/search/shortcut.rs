//! How a feature answers searches without the shards' documents.

use std::sync::Arc;

use async_trait::async_trait;
use shardfold_cluster::{IndexMetadata, IndicesOptions, Rights};
use shardfold_model::Result;

use super::{Search, SearchResponse};
use crate::Coordinator;

#[async_trait]
pub trait Shortcut: Send + Sync {
    /// The answer and its exact number of matches, or `None` to leave the search to the shards.
    async fn search(&self, search: &Search) -> Result<Option<(SearchResponse, u64)>>;

    /// The read-only index of this name, if it has one. No wildcard matches such an index.
    async fn index(&self, name: &str, rights: &Rights) -> Result<Option<Arc<IndexMetadata>>>;
}

impl Coordinator {
    /// Only the first call has an effect.
    pub fn set_shortcut(&self, shortcut: Arc<dyn Shortcut>) {
        self.shortcut.get_or_init(|| shortcut);
    }

    /// [`Self::indices`], or a read-only index.
    pub async fn searchable_indices(
        &self,
        expression: &str,
        options: IndicesOptions,
    ) -> Result<Vec<Arc<IndexMetadata>>> {
        match self.read_only_index(expression, &options.rights).await? {
            Some(index) => Ok(vec![index]),
            None => self.indices(expression, options),
        }
    }

    pub(super) async fn read_only_index(&self, name: &str, rights: &Rights) -> Result<Option<Arc<IndexMetadata>>> {
        let Some(shortcut) = self.shortcut.get() else { return Ok(None) };
        shortcut.index(name, rights).await
    }

    pub(super) async fn try_shortcut(&self, search: &Search) -> Result<Option<(SearchResponse, u64)>> {
        let Some(shortcut) = self.shortcut.get() else { return Ok(None) };
        shortcut.search(search).await
    }
}
