//! The life of an index. Its shards exist before the metadata names it and after the metadata drops it, so a crash
//! never leaves an index without them.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::Value;
use shardfold_cluster::{IndexMetadata, IndexSettings, IndexSpec, IndicesOptions, Metadata, Target};
use shardfold_model::{Error, Result};
use shardfold_wire::{Maintenance, ShardId, ShardNode};

use crate::{Coordinator, shard_id};

/// How many shards are opened or maintained at once.
const CONCURRENT_SHARDS: usize = 16;

impl Coordinator {
    pub async fn create_index(self: &Arc<Self>, name: String, spec: IndexSpec) -> Result<()> {
        self.create_indices(vec![name.into()], spec).await?.into_values().next().map_or(Ok(()), Err)
    }

    /// Saves the metadata once for all of them. Returns why some were refused.
    pub(crate) async fn create_indices(
        self: &Arc<Self>,
        names: Vec<Arc<str>>,
        spec: IndexSpec,
    ) -> Result<HashMap<Arc<str>, Error>> {
        let this = self.clone();
        to_completion(async move {
            let mut transaction = this.metadata.begin().await;
            let (mut added, mut refusals) = (Vec::new(), HashMap::new());
            for name in names {
                match this.add_index(&mut transaction, &name, &spec) {
                    Ok(index) => added.push(index),
                    Err(error) => _ = refusals.insert(name, error),
                }
            }
            if let Err(error) = this.on_shards(&added, |node, id| async move { node.create(id).await }).await {
                for index in &added {
                    this.delete_shards(&index.definition.uuid).await?;
                }
                return Err(error);
            }
            transaction.commit().await.map(|()| refusals)
        })
        .await
    }

    pub async fn put_mapping(&self, expression: &str, options: IndicesOptions, addition: &Value) -> Result<()> {
        let merge = |index: &mut IndexMetadata| {
            index.check_alterable()?;
            index.set_mapping(index.definition.mapping.merged(addition)?)
        };
        self.change_indices(expression, options, merge).await
    }

    pub async fn put_settings(
        &self,
        expression: &str,
        options: IndicesOptions,
        change: &IndexSettings,
        preserve_existing: bool,
    ) -> Result<()> {
        let apply = |index: &mut IndexMetadata| match preserve_existing {
            true => index.change_settings(&change.absent_from(&index.settings)),
            false => index.change_settings(change),
        };
        self.change_indices(expression, options, apply).await
    }

    /// The indices of an expression, without what their aliases add.
    pub fn indices(&self, expression: &str, options: IndicesOptions) -> Result<Vec<Arc<IndexMetadata>>> {
        Ok(self.metadata.snapshot().resolve(expression, &options)?.into_iter().map(|target| target.index).collect())
    }

    /// Returns the number of shards.
    pub async fn maintain(&self, indices: &[Arc<IndexMetadata>], task: Maintenance) -> Result<usize> {
        Ok(self.on_shards(indices, |node, id| async move { node.maintain(id, task).await }).await?.len())
    }

    /// An index that cannot be opened fails its own requests, and leaves the others usable.
    pub(crate) async fn recover(self: &Arc<Self>) -> Result<()> {
        self.clear_tombstones().await?;
        let indices: Vec<_> = self.metadata.snapshot().indices.values().cloned().collect();
        let open = |node: Arc<dyn ShardNode>, id: ShardId| async move {
            if let Err(error) = node.open(id.clone()).await {
                tracing::error!(index = id.index.name, shard = id.number, %error, "cannot open a shard");
            }
            Ok(())
        };
        self.on_shards(&indices, open).await.map(drop)
    }

    /// Changes all of the indices or none, then tells their shards.
    async fn change_indices(
        &self,
        expression: &str,
        options: IndicesOptions,
        change: impl Fn(&mut IndexMetadata) -> Result<()>,
    ) -> Result<()> {
        let change_all = |metadata: &mut Metadata| {
            let mut changed = Vec::new();
            for Target { index, .. } in metadata.resolve(expression, &options)? {
                change(metadata.index_mut(index.name())?)?;
                changed.push(metadata.index(index.name())?.clone());
            }
            Ok(changed)
        };
        let changed = self.metadata.update(change_all).await?;
        self.on_shards(&changed, |node, id| async move { node.open(id).await }).await.map(drop)
    }

    pub(crate) async fn clear_tombstones(self: &Arc<Self>) -> Result<()> {
        let this = self.clone();
        to_completion(async move {
            // Holding the transaction keeps two requests from deleting the same files.
            let mut transaction = this.metadata.begin().await;
            for uuid in std::mem::take(&mut transaction.tombstones) {
                if let Err(error) = this.delete_shards(&uuid).await {
                    tracing::warn!(uuid, %error, "cannot remove the shards of a deleted index yet");
                    transaction.tombstones.insert(uuid);
                }
            }
            transaction.commit().await
        })
        .await
    }

    async fn delete_shards(&self, uuid: &str) -> Result<()> {
        for node in self.placement.nodes() {
            node.delete_index(uuid.to_owned()).await?;
        }
        Ok(())
    }

    /// Lets every call finish, even after one has failed.
    async fn on_shards<T, F: Future<Output = Result<T>>>(
        &self,
        indices: &[Arc<IndexMetadata>],
        call: impl Fn(Arc<dyn ShardNode>, ShardId) -> F,
    ) -> Result<Vec<T>> {
        let mut calls = Vec::new();
        for index in indices {
            for shard in 0..index.definition.shards {
                calls.push(call(self.placement.node(&index.definition, shard), shard_id(index, shard)));
            }
        }
        stream::iter(calls).buffered(CONCURRENT_SHARDS).collect::<Vec<_>>().await.into_iter().collect()
    }
}

/// Goes on even if the caller's client does not.
pub(crate) async fn to_completion<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.map_err(|error| Error::internal(error.to_string()))?
}
