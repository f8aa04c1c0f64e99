//! Everything that a cluster knows apart from its documents.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, ErrorKind, Result};

use crate::template::Templates;
use crate::{ClusterSettings, Definitions, IndexMetadata, Member, NodeId};

/// One version of the metadata. Its large parts are shared with the other versions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    /// Rises by one with every commit.
    pub version: u64,
    pub cluster_uuid: String,
    /// The versions from which an empty etcd was filled: one when the cluster was founded, and one for each loss.
    pub seeded_from: Vec<u64>,
    /// Rises whenever a member's presence changes.
    pub(crate) roster: u64,
    /// The live nodes, and those that have left and may come back.
    pub members: BTreeMap<NodeId, Arc<Member>>,
    pub controller: Option<NodeId>,
    pub indices: BTreeMap<String, Arc<IndexMetadata>>,
    /// The uuids of deleted indices whose shards may still exist.
    pub tombstones: BTreeSet<String>,
    pub settings: Arc<ClusterSettings>,
    pub definitions: Definitions,
    pub(crate) templates: Arc<Templates>,
}

impl Metadata {
    /// Whether it is kept in etcd, and not in a single node's file.
    pub fn is_clustered(&self) -> bool {
        !self.seeded_from.is_empty()
    }

    pub fn index(&self, name: &str) -> Result<&Arc<IndexMetadata>> {
        self.indices.get(name).ok_or_else(|| index_not_found(name))
    }

    /// The index as it is now. `None` if it has gone, even if another has taken its name.
    pub fn same_index(&self, known: &IndexDefinition) -> Option<&Arc<IndexMetadata>> {
        self.indices.get(&known.name).filter(|index| index.definition.uuid == known.uuid)
    }

    pub fn index_mut(&mut self, name: &str) -> Result<&mut IndexMetadata> {
        self.indices.get_mut(name).map(Arc::make_mut).ok_or_else(|| index_not_found(name))
    }

    pub fn remove_index(&mut self, name: &str) -> Result<()> {
        self.index(name)?.check_alterable()?;
        let removed = self.indices.remove(name);
        self.tombstones.extend(removed.map(|index| index.definition.uuid.clone()));
        Ok(())
    }

    pub(crate) fn founded() -> Self {
        Self { cluster_uuid: new_uuid(), ..Self::default() }
    }
}

pub(crate) fn index_not_found(name: &str) -> Error {
    Error::new(ErrorKind::IndexNotFound, format!("no such index [{name}]")).in_index(name)
}

pub fn new_uuid() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
