//! What a restore adds to the metadata, and on which nodes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use shardfold_cluster::{IndexMetadata, Metadata, NodeId, ShardCopies};
use shardfold_coordinator::Coordinator;
use shardfold_model::{Error, ErrorKind, Result};

use super::{RestoreRequest, Restored};
use crate::contents::{Contents, ShardContents};
use crate::global::GlobalState;

pub(super) struct Plan {
    pub indices: Vec<Planned>,
    /// System indices that the snapshot has, but that are not to be restored.
    unusable_stores: Vec<String>,
    global: Option<GlobalState>,
}

pub(super) struct Planned {
    pub index: IndexMetadata,
    /// `None` for a shard that starts empty.
    pub shards: Vec<Option<(NodeId, ShardContents)>>,
    is_store: bool,
}

impl Plan {
    /// Refuses now what would be refused after the download.
    pub fn new(
        contents: Contents,
        request: &RestoreRequest,
        metadata: &Metadata,
        coordinator: &Coordinator,
    ) -> Result<Self> {
        let mut saved = Metadata::default();
        for (name, index) in &contents.indices {
            saved.indices.insert(name.clone(), Arc::new(index.metadata.revive(name)));
        }
        let selected: HashSet<_> = request.selection.resolve(&saved)?.iter().map(|it| it.name().to_owned()).collect();
        if request.include_global_state && contents.global.is_none() {
            let reason = "the snapshot was taken without the global state; remove [include_global_state]";
            return Err(Error::illegal_argument(reason));
        }
        let global = contents.global.filter(|_| request.include_global_state);
        let mut plan = Self { indices: Vec::new(), unusable_stores: Vec::new(), global };
        let mut filling = metadata.clone();
        for (name, index) in contents.indices {
            let is_store = index.metadata.definition.is_system() && plan.global.is_some();
            if !is_store && !selected.contains(&name) {
                continue;
            }
            if !index.is_whole() && !request.partial {
                let reason = format!("the snapshot lacks shards of [{name}]; leave it out, or set [partial]");
                return Err(Error::new(ErrorKind::SnapshotRestore, reason).in_index(name));
            }
            if is_store && !index.is_whole() {
                plan.unusable_stores.push(name);
                continue;
            }
            let revived = if is_store { index.metadata.revive(&name) } else { request.revive(&index.metadata)? };
            plan.indices.push(Planned::new(revived, index.shards, is_store, &mut filling)?);
        }
        let mut trial = metadata.clone();
        plan.apply(&mut trial, coordinator)?;
        let needless = plan.indices.extract_if(.., |planned| !planned.is_in(&trial));
        plan.unusable_stores.extend(needless.map(|planned| planned.index.name().to_owned()));
        Ok(plan)
    }

    pub fn apply(&self, metadata: &mut Metadata, coordinator: &Coordinator) -> Result<Restored> {
        let mut restored = Restored::default();
        let mut stores: BTreeMap<_, _> = self.indices.iter().map(|planned| (planned.index.name(), planned)).collect();
        stores.retain(|name, planned| planned.is_store && !metadata.indices.contains_key(*name));
        if let Some(global) = &self.global {
            global.restore_setup(metadata)?;
            self.add_definitions(global, metadata, &mut stores, &mut restored);
        }
        for planned in self.indices.iter().filter(|planned| !planned.is_store).chain(stores.into_values()) {
            metadata.add_restored(planned.index.clone(), planned.is_store).map_err(|error| match error.kind {
                ErrorKind::AlreadyExists => name_taken(planned.index.name()),
                _ => error,
            })?;
            restored.shards += planned.shards.len();
            restored.empty_shards += planned.shards.iter().filter(|shard| shard.is_none()).count();
            restored.indices.extend((!planned.is_store).then(|| planned.index.name().to_owned()));
        }
        // A restored definition may also want a name that the cluster already uses.
        for (name, index) in metadata.indices.iter().filter(|(_, index)| !index.definition.is_system()) {
            index.aliases.keys().chain([name]).try_for_each(|name| coordinator.check_name(metadata, name))?;
        }
        Ok(restored)
    }

    /// A definition and its store come back together or not at all, and never replace the cluster's own, whose
    /// history may be newer.
    fn add_definitions(
        &self,
        global: &GlobalState,
        metadata: &mut Metadata,
        stores: &mut BTreeMap<&str, &Planned>,
        restored: &mut Restored,
    ) {
        for definition in global.definitions() {
            let store = definition.store();
            let is_barred =
                |store| metadata.indices.contains_key(store) || self.unusable_stores.iter().any(|name| name == store);
            if definition.exists_in(metadata) || store.is_some_and(is_barred) {
                stores.retain(|name, _| Some(*name) != store);
                restored.skipped_definitions.push(definition.label());
            } else {
                global.notes_on(store).chain([definition]).for_each(|saved| saved.add_to(metadata));
                restored.definitions.push(definition.label());
            }
        }
    }
}

impl Planned {
    /// Adds the index to `filling`, so that the next is placed around it.
    fn new(
        mut index: IndexMetadata,
        saved: Vec<Option<ShardContents>>,
        is_store: bool,
        filling: &mut Metadata,
    ) -> Result<Self> {
        filling.place(&mut index);
        let mut shards = Vec::new();
        for (copies, contents) in index.copies.iter_mut().zip(saved) {
            let node = copies.primary.clone().ok_or_else(|| {
                Error::new(ErrorKind::ShardUnavailable, "no node can take the shards; start one with the shard role")
            })?;
            if contents.is_some() {
                *copies = ShardCopies::held_by(node.clone());
            }
            shards.push(contents.map(|contents| (node, contents)));
        }
        filling.indices.insert(index.definition.uuid.clone(), Arc::new(index.clone()));
        Ok(Self { index, shards, is_store })
    }

    pub fn is_in(&self, metadata: &Metadata) -> bool {
        metadata.same_index(&self.index.definition).is_some()
    }
}

fn name_taken(name: &str) -> Error {
    let reason = format!(
        "cannot restore index [{name}] because an index with the same name already exists, or is restored too; \
         delete it, or restore under another name with [rename_pattern] and [rename_replacement]"
    );
    Error::new(ErrorKind::SnapshotRestore, reason).in_index(name)
}
