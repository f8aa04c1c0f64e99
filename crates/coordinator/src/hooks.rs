//! How features take part in the life of indices.

use std::sync::Arc;

use async_trait::async_trait;
use shardfold_cluster::{IndexMetadata, IndexSpec, Metadata};
use shardfold_model::{Error, Result};

use crate::Coordinator;

/// A deletion may be repeated, run on two nodes at once, or be given up after these calls, so the index may live on.
#[async_trait]
pub trait IndexHook: Send + Sync {
    /// An index in which no hook is interested is deleted at once. Called inside a change of the metadata.
    fn is_interested(&self, metadata: &Metadata, index: &IndexMetadata) -> bool;

    /// The index takes no more writes, and searches see all that it took. An error stops the deletion.
    async fn before_delete(&self, index: &Arc<IndexMetadata>) -> Result<()>;

    /// The index is about to be deleted by force, although `reason` kept `before_delete` from completing.
    async fn record_gap(&self, index: &Arc<IndexMetadata>, reason: &Error) -> Result<()>;

    /// May refuse the name of a new index or alias. Called inside a change of the metadata.
    fn check_name(&self, metadata: &Metadata, name: &str) -> Result<()>;
}

impl Coordinator {
    /// Add every hook before the node serves requests or runs scheduled jobs.
    pub fn add_hook(&self, hook: Arc<dyn IndexHook>) {
        self.hooks.write().push(hook);
    }

    /// [`Metadata::add_index`], unless a hook refuses one of the new names.
    pub fn add_index(&self, metadata: &mut Metadata, name: &str, spec: &IndexSpec) -> Result<Arc<IndexMetadata>> {
        self.check_name(metadata, name)?;
        let index = metadata.add_index(name, spec)?;
        let aliases = index.aliases.keys().try_for_each(|alias| self.check_name(metadata, alias));
        aliases.map(|()| index).inspect_err(|_| _ = metadata.indices.remove(name))
    }

    pub fn check_name(&self, metadata: &Metadata, name: &str) -> Result<()> {
        self.hooks.read().iter().try_for_each(|hook| hook.check_name(metadata, name))
    }

    pub(crate) fn interested_hooks(&self, metadata: &Metadata, index: &IndexMetadata) -> Vec<Arc<dyn IndexHook>> {
        self.hooks.read().iter().filter(|hook| hook.is_interested(metadata, index)).cloned().collect()
    }
}
