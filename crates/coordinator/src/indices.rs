//! Creating, changing and maintaining indices. Shard nodes learn of each change from the metadata.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::Value;
use shardfold_cluster::{IndexMetadata, IndexSettings, IndexSpec, IndicesOptions, Metadata};
use shardfold_model::{Error, Result};
use shardfold_wire::{Maintenance, ShardId};
use tokio::time::timeout;

use crate::placement::active_copies;
use crate::{ActiveShards, Coordinator, Wait, shard_id};

/// How many shards are opened or maintained at once.
const CONCURRENT_SHARDS: usize = 16;

/// Empty replicas start at once, and the first writes then need not be recovered by them.
const REPLICA_WAIT: Duration = Duration::from_secs(3);

/// The `_shards` of an answer. Copies that are not in sync are neither successful nor failed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct CopyCount {
    pub total: u64,
    pub successful: u64,
}

impl Coordinator {
    /// False if the index was created, but the copies that `wait` asks for did not start in time.
    pub async fn create_index(&self, name: String, spec: IndexSpec, wait: Wait) -> Result<bool> {
        let add = |metadata: &mut Metadata| {
            let index = self.add_index(metadata, &name, &spec)?;
            Ok((ActiveShards::count(wait.active_shards, &index)?, index))
        };
        let (wanted, index) = self.metadata.update(add).await?;
        if !self.metadata.snapshot().is_clustered() {
            // No other node can take a shard that this one cannot create, so the client hears why.
            for shard in shards(std::slice::from_ref(&index)) {
                self.placement.open(&shard).await?;
            }
        }
        let has_started = self.wait_for_copies(&index, wanted, wait.timeout).await;
        if has_started && wanted > 0 {
            self.wait_for_replicas(&[index], wait.timeout).await;
        }
        Ok(has_started)
    }

    /// For writes, which wait for the primaries themselves. Saves the metadata once, and returns why some were refused.
    pub(crate) async fn create_indices(&self, names: &[Arc<str>], wait: Wait) -> HashMap<Arc<str>, Error> {
        let spec = IndexSpec::default();
        let add_all =
            |metadata: &mut Metadata| Ok(names.iter().map(|name| self.add_index(metadata, name, &spec)).collect());
        let outcomes: Vec<_> =
            self.metadata.update(add_all).await.unwrap_or_else(|error| vec![Err(error); names.len()]);
        let added: Vec<_> = outcomes.iter().flatten().cloned().collect();
        self.wait_for_replicas(&added, wait.timeout).await;
        names.iter().zip(outcomes).filter_map(|(name, outcome)| Some((name.clone(), outcome.err()?))).collect()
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
        let apply = |index: &mut IndexMetadata| {
            match preserve_existing {
                true => index.change_settings(&change.absent_from(&index.settings))?,
                false => index.change_settings(change)?,
            }
            ActiveShards::count(None, index).map(drop)
        };
        self.change_indices(expression, options, apply).await
    }

    /// The indices of an expression, without what their aliases add.
    pub fn indices(&self, expression: &str, options: IndicesOptions) -> Result<Vec<Arc<IndexMetadata>>> {
        Ok(self.metadata.snapshot().resolve(expression, &options)?.into_iter().map(|target| target.index).collect())
    }

    /// Lets every shard finish, even after one has failed.
    pub async fn maintain(&self, indices: &[Arc<IndexMetadata>], task: Maintenance) -> Result<CopyCount> {
        let mut calls = Vec::new();
        for index in indices {
            calls.extend((0..index.definition.shards).map(|number| async move {
                let done = self.placement.maintain(&shard_id(index, number), task).await;
                done.map(|copies| CopyCount::of(index, copies)).map_err(|error| error.in_index(index.name()))
            }));
        }
        let mut sum = CopyCount::default();
        for count in stream::iter(calls).buffered(CONCURRENT_SHARDS).collect::<Vec<_>>().await {
            let CopyCount { total, successful } = count?;
            sum = CopyCount { total: sum.total + total, successful: sum.successful + successful };
        }
        Ok(sum)
    }

    /// An index that cannot be opened fails its own requests, and leaves the others usable.
    pub(crate) async fn open_shards(&self) {
        let indices: Vec<_> = self.metadata.snapshot().indices.values().cloned().collect();
        let calls: Vec<_> = shards(&indices).map(|shard| self.open_shard(shard)).collect();
        stream::iter(calls).buffer_unordered(CONCURRENT_SHARDS).collect().await
    }

    async fn open_shard(&self, shard: ShardId) {
        if let Err(error) = self.placement.open(&shard).await {
            tracing::error!(index = shard.index.name, shard = shard.number, %error, "cannot open a shard");
        }
    }

    /// Whether every shard came to have `wanted` active copies.
    async fn wait_for_copies(&self, index: &IndexMetadata, wanted: u32, limit: Duration) -> bool {
        let mut has_enough = false;
        let is_decided = |metadata: &Arc<Metadata>| {
            let now = metadata.same_index(&index.definition);
            has_enough =
                now.is_some_and(|now| now.copies.iter().all(|copies| active_copies(metadata, copies) >= wanted));
            has_enough || now.is_none()
        };
        _ = timeout(limit, self.metadata.watch().wait_for(is_decided)).await;
        has_enough
    }

    /// Waits briefly for as many copies as there are nodes to hold.
    async fn wait_for_replicas(&self, indices: &[Arc<IndexMetadata>], limit: Duration) {
        let metadata = self.metadata.snapshot();
        let nodes = metadata.live_members().filter(|member| member.roles.shard && !member.draining).count() as u64;
        let wait = async {
            for index in indices {
                self.wait_for_copies(index, CopyCount::of(index, 0).total.min(nodes) as u32, limit).await;
            }
        };
        _ = timeout(REPLICA_WAIT.min(limit), wait).await;
    }

    /// Changes all of the indices or none.
    async fn change_indices(
        &self,
        expression: &str,
        options: IndicesOptions,
        change: impl Fn(&mut IndexMetadata) -> Result<()>,
    ) -> Result<()> {
        let change_all = |metadata: &mut Metadata| {
            let targets = metadata.resolve(expression, &options)?;
            targets.iter().try_for_each(|target| change(metadata.index_mut(target.index.name())?))
        };
        self.metadata.update(change_all).await
    }
}

impl CopyCount {
    /// For one shard of the index.
    pub(crate) fn of(index: &IndexMetadata, successful: u32) -> Self {
        // A copy that is moving is on two nodes for a moment.
        let total = u64::from(index.settings.replicas()) + 1;
        Self { total, successful: total.min(successful.into()) }
    }
}

fn shards(indices: &[Arc<IndexMetadata>]) -> impl Iterator<Item = ShardId> {
    indices.iter().flat_map(|index| (0..index.definition.shards).map(|number| shard_id(index, number)))
}
