//! A deletion that has begun. Its indices take no writes, and any node can finish it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardfold_model::date::now_millis;
use shardfold_model::{Error, ErrorKind, Result};

use crate::metadata::new_uuid;
use crate::{AliasChange, Definition, IndexMetadata, Metadata};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Deletion {
    pub id: String,
    pub begun_millis: i64,
    pub motive: Motive,
    /// Uuids by name.
    indices: BTreeMap<String, String>,
}

/// `force` deletes even what cannot be saved first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Motive {
    Request {
        force: bool,
    },
    /// An `_aliases` request that removes indices. All of it takes effect at once.
    Aliases {
        force: bool,
        change: AliasChange,
    },
    /// Holds only if the index is still expired after its last write.
    Retention,
}

impl Definition for Deletion {
    const KIND: &str = "deletion";
}

impl Deletion {
    pub fn new(indices: &[Arc<IndexMetadata>], motive: Motive) -> Self {
        let indices = indices.iter().map(|index| (index.name().to_owned(), index.definition.uuid.clone())).collect();
        Self { id: new_uuid(), begun_millis: now_millis(), motive, indices }
    }

    pub fn is_forced(&self) -> bool {
        matches!(self.motive, Motive::Request { force: true } | Motive::Aliases { force: true, .. })
    }

    /// Those of its indices that still exist.
    pub fn indices(&self, metadata: &Metadata) -> Vec<Arc<IndexMetadata>> {
        let named = self.indices.keys().filter_map(|name| metadata.indices.get(name));
        named.filter(|index| self.covers(index)).cloned().collect()
    }

    fn covers(&self, index: &IndexMetadata) -> bool {
        self.indices.get(index.name()) == Some(&index.definition.uuid)
    }
}

impl Metadata {
    pub fn begin_deletion(&mut self, deletion: &Deletion) -> Result<()> {
        self.definitions.put(&deletion.id, deletion)?;
        self.mark_indices(deletion)
    }

    /// The indices take writes again, except those that another deletion covers. Returns whether it was too late,
    /// because another node has finished the deletion.
    pub fn abandon_deletion(&mut self, deletion: &Deletion) -> Result<bool> {
        let was_pending = self.definitions.remove::<Deletion>(&deletion.id);
        self.mark_indices(deletion)?;
        Ok(!was_pending && deletion.indices(self).is_empty())
    }

    /// Removes the indices, provided that they have taken no writes since the deletion began.
    pub fn finish_deletion(&mut self, deletion: &Deletion) -> Result<()> {
        if !self.definitions.remove::<Deletion>(&deletion.id) {
            return Err(overtaken("another node gave it up"));
        }
        let Motive::Aliases { change, .. } = &deletion.motive else {
            return deletion.indices(self).iter().try_for_each(|index| self.remove_index(index.name()));
        };
        let before = self.clone();
        self.change_aliases(change)?;
        match before.indices_missing_from(self).iter().find(|index| !deletion.covers(index)) {
            Some(index) => Err(overtaken(&format!("index [{}] was created meanwhile", index.name()))),
            None => self.mark_indices(deletion),
        }
    }

    pub fn indices_missing_from(&self, later: &Self) -> Vec<Arc<IndexMetadata>> {
        self.indices.values().filter(|index| !later.indices.contains_key(index.name())).cloned().collect()
    }

    fn mark_indices(&mut self, changed: &Deletion) -> Result<()> {
        let deletions = self.definitions.all::<Deletion>()?;
        for index in changed.indices(self) {
            let is_deleting = deletions.iter().any(|deletion| deletion.covers(&index));
            if is_deleting != index.definition.is_deleting {
                self.index_mut(index.name())?.next_definition().is_deleting = is_deleting;
            }
        }
        Ok(())
    }
}

fn overtaken(why: &str) -> Error {
    Error::new(ErrorKind::VersionConflict, format!("the deletion did not take place, because {why}; send it again"))
}
