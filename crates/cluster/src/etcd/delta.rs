//! What one version of the metadata changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_model::Result;

use crate::template::Templates;
use crate::{IndexMetadata, Metadata, ShardCopies, file};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Delta {
    indices: Changes<Arc<IndexMetadata>>,
    /// Of indices in which nothing else changed, by shard number.
    copies: BTreeMap<String, BTreeMap<usize, ShardCopies>>,
    definitions: BTreeMap<String, Changes<Arc<Value>>>,
    templates: Option<Arc<Templates>>,
    /// All other parts, if any of them changed.
    rest: Option<Metadata>,
}

#[derive(Serialize, Deserialize)]
struct Changes<V> {
    put: BTreeMap<String, V>,
    removed: Vec<String>,
}

impl Delta {
    pub fn between(old: &Metadata, new: &Metadata) -> Self {
        let mut delta = Self { indices: Changes::between(&old.indices, &new.indices), ..Self::default() };
        delta.indices.put.retain(|name, index| {
            let has_same_rest = |was: &&Arc<IndexMetadata>| {
                was.copies.len() == index.copies.len()
                    && ***was == IndexMetadata { copies: was.copies.clone(), ..IndexMetadata::clone(index) }
            };
            let Some(was) = old.indices.get(name).filter(has_same_rest) else { return true };
            let shards = index.copies.iter().cloned().enumerate();
            delta.copies.insert(name.clone(), shards.filter(|(shard, copies)| *copies != was.copies[*shard]).collect());
            false
        });
        for (kind, named) in &new.definitions.0 {
            let was = old.definitions.0.get(kind);
            if was != Some(named) {
                delta.definitions.insert(kind.clone(), Changes::between(&was.cloned().unwrap_or_default(), named));
            }
        }
        delta.templates = (old.templates != new.templates).then(|| new.templates.clone());
        delta.rest = Some(rest(new)).filter(|new| *new != rest(old));
        delta
    }

    /// Leaves the version to the caller.
    pub fn apply(self, old: Metadata) -> Metadata {
        let mut new = match self.rest {
            Some(rest) => {
                Metadata { indices: old.indices, definitions: old.definitions, templates: old.templates, ..rest }
            }
            None => old,
        };
        self.indices.apply(&mut new.indices);
        for (name, mut changed) in self.copies {
            let shards = new.index_mut(&name).into_iter().flat_map(|index| index.copies.iter_mut().enumerate());
            for (shard, copies) in shards {
                if let Some(changed) = changed.remove(&shard) {
                    *copies = changed;
                }
            }
        }
        for (kind, changes) in self.definitions {
            changes.apply(Arc::make_mut(new.definitions.0.entry(kind).or_default()));
        }
        new.templates = self.templates.unwrap_or(new.templates);
        new
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(zstd::encode_all(&file::encode(self)?[..], zstd::DEFAULT_COMPRESSION_LEVEL)?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        file::decode(&zstd::decode_all(bytes)?)
    }
}

impl<V: Clone + PartialEq> Changes<V> {
    fn between(old: &BTreeMap<String, V>, new: &BTreeMap<String, V>) -> Self {
        let changed = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
        Self {
            put: changed.map(|(name, value)| (name.clone(), value.clone())).collect(),
            removed: old.keys().filter(|name| !new.contains_key(*name)).cloned().collect(),
        }
    }

    fn apply(self, map: &mut BTreeMap<String, V>) {
        self.removed.iter().for_each(|name| drop(map.remove(name)));
        map.extend(self.put);
    }
}

impl<V> Default for Changes<V> {
    fn default() -> Self {
        Self { put: BTreeMap::new(), removed: Vec::new() }
    }
}

fn rest(metadata: &Metadata) -> Metadata {
    let Metadata { version, indices, definitions, templates, .. } = Metadata::default();
    Metadata { version, indices, definitions, templates, ..metadata.clone() }
}
