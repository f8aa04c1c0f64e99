//! The indices in which features keep their data. To use one, set `system` on a request or its `IndicesOptions`.

use std::sync::Arc;

use shardfold_cluster::{IndexSpec, IndicesOptions};
use shardfold_model::index::{SYSTEM_PREFIX, is_system_name};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::Precondition;

use crate::search::Scope;
use crate::{Change, Coordinator, Wait, WriteRequest};

impl Scope {
    /// A system index, which need not exist yet.
    pub fn system(index: &str) -> Self {
        let options = IndicesOptions { system: true, ignore_unavailable: true, ..IndicesOptions::default() };
        Self { indices: index.into(), options, ..Self::default() }
    }
}

impl WriteRequest {
    pub fn system(index: &str, id: String, precondition: Precondition, change: Change) -> Self {
        let index = index.into();
        Self { index, id: Some(id), routing: None, require_alias: false, system: true, precondition, change }
    }
}

impl Coordinator {
    /// Creates the index unless it exists.
    pub async fn ensure_system_index(self: &Arc<Self>, name: &str, spec: IndexSpec) -> Result<()> {
        check_prefix(name)?;
        if self.metadata.snapshot().indices.contains_key(name) {
            return Ok(());
        }
        match self.create_index(name.to_owned(), IndexSpec { system: true, ..spec }, Wait::default()).await {
            Err(error) if error.kind == ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// Deletes the index if it exists. No hook hears of it.
    pub async fn delete_system_index(self: &Arc<Self>, name: &str) -> Result<()> {
        check_prefix(name)?;
        self.metadata
            .update(|metadata| if metadata.indices.contains_key(name) { metadata.remove_index(name) } else { Ok(()) })
            .await?;
        self.clear_tombstones().await;
        Ok(())
    }
}

fn check_prefix(name: &str) -> Result<()> {
    let fault = || Error::internal(format!("the name of the system index [{name}] must start with [{SYSTEM_PREFIX}]"));
    is_system_name(name).then_some(()).ok_or_else(fault)
}
