//! The one way in which indices are deleted: block their writes, refresh them, let the hooks save what they need, and
//! remove them. The metadata records a deletion from the first step to the last, so it resumes after a crash.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use shardfold_cluster::{
    AliasAction, AliasChange, Deletion, IndexMetadata, IndicesOptions, Job, JobSource, Metadata, Motive, Scheduler,
};
use shardfold_model::date::now_millis;
use shardfold_model::{Error, Result};
use shardfold_wire::{Maintenance, run_uncancelled};

use crate::retention::Retention;
use crate::{Coordinator, IndexHook};

/// How long the node that began a deletion has it to itself. Two nodes at work on it only waste effort.
const HEAD_START: Duration = Duration::from_secs(15);
/// A deletion is resumed after a failure, from which its shards may still be recovering.
const RESUME_PAUSES: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_secs(2)).with_max_times(10);

/// Finishes the deletions that their nodes did not.
struct Resumer {
    coordinator: Arc<Coordinator>,
    started_millis: i64,
}

impl Coordinator {
    /// Deletes all of the indices or none. With `force`, also those that a hook could not save.
    pub async fn delete_indices(
        self: &Arc<Self>,
        expression: &str,
        options: IndicesOptions,
        force: bool,
    ) -> Result<()> {
        let (expression, options) = (expression.to_owned(), IndicesOptions { follow_aliases: false, ..options });
        let remove = move |metadata: &mut Metadata| {
            metadata.settings.check_deletable(&expression)?;
            let targets = metadata.resolve(&expression, &options)?;
            targets.iter().try_for_each(|target| metadata.remove_index(target.index.name()))
        };
        self.change_or_begin(remove, Motive::Request { force }).await
    }

    /// `force` is for the indices that the actions remove.
    pub async fn change_aliases(self: &Arc<Self>, change: AliasChange, force: bool) -> Result<()> {
        let (this, motive) = (self.clone(), Motive::Aliases { force, change: change.clone() });
        let apply = move |metadata: &mut Metadata| {
            metadata.change_aliases(&change)?;
            change
                .actions
                .iter()
                .flat_map(AliasAction::added_names)
                .try_for_each(|name| this.check_name(metadata, name))
        };
        self.change_or_begin(apply, motive).await
    }

    /// Finishes interrupted deletions, and applies `retention`. Call it once the hooks are added.
    pub fn schedule_deletions(self: &Arc<Self>, scheduler: &Scheduler) {
        scheduler.register("deletion", Arc::new(Resumer { coordinator: self.clone(), started_millis: now_millis() }));
        scheduler.register("retention", Arc::new(Retention::new(self.clone())));
    }

    /// Always blocks writes first, so that a fresh document which arrives at the last moment keeps its index.
    pub(crate) async fn delete_if_expired(self: &Arc<Self>, index: Arc<IndexMetadata>) -> Result<()> {
        let (this, deletion) = (self.clone(), Deletion::new(&[index], Motive::Retention));
        run_uncancelled(async move {
            this.metadata.update(|metadata| metadata.begin_deletion(&deletion)).await?;
            this.settle(&deletion, this.carry_out(&deletion).await).await
        })
        .await
    }

    /// Makes `change` at once if no hook is interested in an index that it removes, and otherwise as a [`Deletion`].
    async fn change_or_begin(
        self: &Arc<Self>,
        change: impl Fn(&mut Metadata) -> Result<()> + Send + Sync + 'static,
        motive: Motive,
    ) -> Result<()> {
        let this = self.clone();
        run_uncancelled(async move {
            let begin = |metadata: &mut Metadata| {
                let mut changed = metadata.clone();
                change(&mut changed)?;
                let removed = metadata.indices_missing_from(&changed);
                if removed.iter().all(|index| this.interested_hooks(metadata, index).is_empty()) {
                    *metadata = changed;
                    return Ok(None);
                }
                let deletion = Deletion::new(&removed, motive.clone());
                metadata.begin_deletion(&deletion)?;
                Ok(Some(deletion))
            };
            match this.metadata.update(begin).await? {
                Some(deletion) => this.settle(&deletion, this.carry_out(&deletion).await).await,
                None => {
                    this.clear_tombstones().await;
                    Ok(())
                }
            }
        })
        .await
    }

    async fn carry_out(&self, deletion: &Deletion) -> Result<()> {
        let metadata = self.metadata.snapshot();
        let (indices, is_retention) = (deletion.indices(&metadata), deletion.motive == Motive::Retention);
        for index in &indices {
            let hooks = self.interested_hooks(&metadata, index);
            if hooks.is_empty() && !is_retention {
                continue;
            }
            // This hands each shard the definition that blocks its writes, and waits for those that it had admitted.
            let refreshed = self.maintain(std::slice::from_ref(index), Maintenance::Refresh).await.map(drop);
            if is_retention {
                refreshed.clone()?;
                if self.millis_to_expiry(index).await? > 0 {
                    return self.metadata.update(|metadata| metadata.abandon_deletion(deletion)).await.map(drop);
                }
                tracing::info!(index = index.name(), "deleting an index that has passed its retention");
            }
            for hook in hooks {
                let saved = if refreshed.is_ok() { hook.before_delete(index).await } else { refreshed.clone() };
                if let Err(error) = saved {
                    self.excuse(&*hook, index, error, deletion.is_forced()).await?;
                }
            }
        }
        let retentions = |indices: &[Arc<IndexMetadata>]| {
            indices.iter().map(|index| index.settings.retention_millis()).collect::<Vec<_>>()
        };
        let finish = |latest: &mut Metadata| {
            if is_retention && retentions(&deletion.indices(latest)) != retentions(&indices) {
                return latest.abandon_deletion(deletion).map(drop);
            }
            latest.finish_deletion(deletion)
        };
        self.metadata.update(finish).await
    }

    /// Whether the deletion may go on although `hook` could not save what it needs of `index`.
    async fn excuse(&self, hook: &dyn IndexHook, index: &Arc<IndexMetadata>, error: Error, force: bool) -> Result<()> {
        let (name, latest) = (index.name(), self.metadata.catch_up().await?);
        // Another deletion has saved and removed it.
        if latest.same_index(&index.definition).is_none() {
            return Ok(());
        }
        if !force {
            let reason = format!(
                "index [{name}] was not deleted, because what outlives it could not be brought up to date: {error}; \
                 retry, or add [force=true] to delete it and leave a gap"
            );
            return Err(Error::new(error.kind, reason).in_index(name));
        }
        tracing::warn!(index = name, %error, "deleting an index by force, which leaves a gap");
        if let Err(error) = hook.record_gap(index, &error).await {
            tracing::error!(index = name, %error, "cannot record the gap");
        }
        Ok(())
    }

    /// Gives the deletion up if it failed, and removes the shards if it did not.
    async fn settle(self: &Arc<Self>, deletion: &Deletion, outcome: Result<()>) -> Result<()> {
        if let Err(error) = outcome {
            match self.metadata.update(|metadata| metadata.abandon_deletion(deletion)).await {
                Ok(true) => {}
                Ok(false) => return Err(error),
                Err(stuck) => {
                    let reason = format!("the deletion was interrupted, and may be finished later: {stuck}");
                    return Err(Error::new(stuck.kind, reason));
                }
            }
        }
        self.clear_tombstones().await;
        Ok(())
    }
}

#[async_trait]
impl JobSource for Resumer {
    fn jobs(&self, metadata: &Metadata) -> Vec<Job> {
        Job::for_each::<Deletion>(metadata)
    }

    async fn run(&self, id: &str) -> Result<Option<Duration>> {
        let Some(deletion) = self.coordinator.metadata.snapshot().definitions.get::<Deletion>(id)? else {
            return Ok(None);
        };
        if deletion.begun_millis >= self.started_millis {
            tokio::time::sleep(HEAD_START).await;
        }
        let this = self.coordinator.clone();
        // The job ends when the deletion leaves the metadata, which is before its shards are removed.
        let resume = run_uncancelled(async move {
            let attempts = (|| this.carry_out(&deletion)).retry(RESUME_PAUSES);
            let is_pending = || this.metadata.snapshot().definitions.names::<Deletion>().any(|id| id == deletion.id);
            let outcome = attempts.when(|error| error.kind.http_status() == 503 && is_pending()).await;
            this.settle(&deletion, outcome).await
        });
        resume.await.map(|()| None)
    }
}
