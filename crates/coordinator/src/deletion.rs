//! The one way in which indices are deleted: block their writes, refresh them, let the hooks save what they need, and
//! remove them. The metadata records a deletion from the first step to the last, so it resumes after a crash.

use std::sync::Arc;

use shardfold_cluster::{AliasAction, AliasChange, Deletion, IndexMetadata, IndicesOptions, Metadata};
use shardfold_model::{Error, Result};
use shardfold_wire::Maintenance;

use crate::Coordinator;
use crate::indices::to_completion;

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
            if metadata.settings.destructive_requires_name() && (expression == "_all" || expression.contains('*')) {
                return Err(Error::illegal_argument("[action.destructive_requires_name] is set: name each index"));
            }
            let targets = metadata.resolve(&expression, &options)?;
            targets.iter().try_for_each(|target| metadata.remove_index(target.index.name()))
        };
        self.change_removing(remove, AliasChange::default(), force).await
    }

    /// `force` is for the indices that the actions remove.
    pub async fn change_aliases(self: &Arc<Self>, change: AliasChange, force: bool) -> Result<()> {
        let (this, recorded) = (self.clone(), change.clone());
        let apply = move |metadata: &mut Metadata| {
            metadata.change_aliases(&change)?;
            change
                .actions
                .iter()
                .flat_map(AliasAction::added_names)
                .try_for_each(|name| this.check_name(metadata, name))
        };
        self.change_removing(apply, recorded, force).await
    }

    /// Makes `change` at once if no hook is interested in an index that it removes, and otherwise as a [`Deletion`].
    pub(crate) async fn change_removing(
        self: &Arc<Self>,
        change: impl Fn(&mut Metadata) -> Result<()> + Send + Sync + 'static,
        aliases: AliasChange,
        force: bool,
    ) -> Result<()> {
        let this = self.clone();
        to_completion(async move {
            let begin = |metadata: &mut Metadata| {
                let mut changed = metadata.clone();
                change(&mut changed)?;
                let removed = metadata.indices_missing_from(&changed);
                if removed.iter().all(|index| this.interested_hooks(metadata, index).is_empty()) {
                    *metadata = changed;
                    return Ok(None);
                }
                let deletion = Deletion::new(&removed, aliases.clone(), force);
                metadata.begin_deletion(&deletion)?;
                Ok(Some(deletion))
            };
            if let Some(deletion) = this.metadata.update(begin).await?
                && let Err(error) = this.carry_out(&deletion).await
            {
                this.abandon(&deletion).await;
                return Err(error);
            }
            this.clear_tombstones().await
        })
        .await
    }

    async fn carry_out(&self, deletion: &Deletion) -> Result<()> {
        let metadata = self.metadata.snapshot();
        for index in deletion.indices(&metadata) {
            self.call_hooks(&metadata, &index, deletion.force).await?;
        }
        self.metadata.update(|metadata| metadata.finish_deletion(deletion)).await
    }

    async fn call_hooks(&self, metadata: &Metadata, index: &Arc<IndexMetadata>, force: bool) -> Result<()> {
        let (name, hooks) = (index.name(), self.interested_hooks(metadata, index));
        if hooks.is_empty() {
            return Ok(());
        }
        // This hands each shard the definition that blocks its writes, and waits for those that it had admitted.
        let refreshed = self.maintain(std::slice::from_ref(index), Maintenance::Refresh).await;
        for hook in hooks {
            let saved = if refreshed.is_ok() { hook.before_delete(index).await } else { refreshed.clone().map(drop) };
            let Err(error) = saved else { continue };
            if !force {
                let reason = format!(
                    "index [{name}] was not deleted, because what outlives it could not be brought up to date: \
                     {error}; retry, or add [force=true] to delete it and leave a gap"
                );
                return Err(Error::new(error.kind, reason).in_index(name));
            }
            tracing::warn!(index = name, %error, "deleting an index by force, which leaves a gap");
            if let Err(error) = hook.record_gap(index, &error).await {
                tracing::error!(index = name, %error, "cannot record the gap");
            }
        }
        Ok(())
    }

    async fn abandon(&self, deletion: &Deletion) {
        if let Err(error) = self.metadata.update(|metadata| metadata.abandon_deletion(deletion)).await {
            tracing::warn!(%error, "cannot give up a failed deletion, so it will be tried again");
        }
    }
}
