//! Dynamic mapping: adds the fields of documents that shards refused, so that they can be written again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use shardfold_cluster::{IndexMetadata, Metadata};
use shardfold_model::document::grow_mapping;
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, Result};

use super::queue::ShardQueue;
use crate::overtaken::deleted_under_write;
use crate::{Coordinator, offload};

/// What the refused documents of one index add to a version of its definition.
struct Growth {
    base: Arc<IndexDefinition>,
    grown: Arc<IndexDefinition>,
    /// Of the documents that do not fit, by their places.
    errors: HashMap<usize, Error>,
}

impl Coordinator {
    /// Afterwards every queue has a newer mapping or fewer writes waiting, so retries come to an end.
    pub(super) async fn grow_mappings(&self, queues: &mut [ShardQueue]) {
        let mut by_index = BTreeMap::<String, Vec<&mut ShardQueue>>::new();
        for queue in queues.iter_mut().filter(|queue| !queue.is_done()) {
            by_index.entry(queue.index.definition.uuid.clone()).or_default().push(queue);
        }
        // This node's requests take turns, so only another node's change can make the work stale.
        let _turn = self.growing.lock().await;
        let (known, mut growths) = (self.metadata.snapshot(), Vec::new());
        for mut queues in by_index.into_values() {
            match Growth::of(&known, &mut queues).await {
                Ok(growth) => growths.push((growth, queues)),
                Err(error) => refuse_all(&mut queues, &error),
            }
        }
        // One change for all, since saving the metadata takes longer the more indices there are.
        let apply = |metadata: &mut Metadata| Ok(growths.iter().map(|(growth, _)| growth.apply(metadata)).collect());
        let outcomes: Vec<_> =
            self.metadata.update(apply).await.unwrap_or_else(|error| vec![Err(error); growths.len()]);
        for ((growth, mut queues), outcome) in growths.into_iter().zip(outcomes) {
            if let Err(error) = outcome.and_then(|(index, is_applied)| growth.resume(&mut queues, &index, is_applied)) {
                refuse_all(&mut queues, &error);
            }
        }
    }
}

impl Growth {
    /// The queues are those of one index.
    async fn of(metadata: &Metadata, queues: &mut [&mut ShardQueue]) -> Result<Self> {
        let mut sources: Vec<_> = queues.iter_mut().flat_map(|queue| queue.unmapped.drain(..)).collect();
        // The first value of a field decides its type, whichever shard it went to.
        sources.sort_unstable_by_key(|(place, _)| *place);
        let index = IndexMetadata::clone(same_index(metadata, &queues[0].index.definition)?);
        let bytes = sources.iter().map(|(_, source)| source.len()).sum();
        offload(bytes, move || Ok(Self::work_out(index, &sources))).await
    }

    /// A document that fails adds nothing. Deletions have no source.
    fn work_out(mut index: IndexMetadata, sources: &[(usize, Bytes)]) -> Self {
        let (base, mut errors) = (index.definition.clone(), HashMap::new());
        for (place, source) in sources.iter().filter(|(_, source)| !source.is_empty()) {
            let grown = grow_mapping(&index.definition.mapping, source);
            if let Err(error) = grown.and_then(|grown| grown.map_or(Ok(()), |mapping| index.set_mapping(mapping))) {
                errors.insert(*place, error);
            }
        }
        Self { base, grown: index.definition, errors }
    }

    /// The index afterwards, and false if another change came first. The writes then try the mapping that it made.
    fn apply(&self, metadata: &mut Metadata) -> Result<(Arc<IndexMetadata>, bool)> {
        let is_applied = same_index(metadata, &self.base)?.definition.version == self.base.version;
        if is_applied {
            metadata.index_mut(&self.base.name)?.definition = self.grown.clone();
        }
        Ok((metadata.index(&self.base.name)?.clone(), is_applied))
    }

    fn resume(&self, queues: &mut [&mut ShardQueue], index: &Arc<IndexMetadata>, is_applied: bool) -> Result<()> {
        if self.errors.is_empty() && index.definition.version == queues[0].index.definition.version {
            return Err(Error::internal("a shard asked for fields that the mapping already has"));
        }
        for queue in queues {
            queue.index = index.clone();
            queue.refuse(|place| self.errors.get(&place).filter(|_| is_applied).cloned());
        }
        Ok(())
    }
}

fn same_index<'a>(metadata: &'a Metadata, used: &IndexDefinition) -> Result<&'a Arc<IndexMetadata>> {
    metadata.same_index(used).ok_or_else(|| deleted_under_write(&used.name))
}

fn refuse_all(queues: &mut [&mut ShardQueue], error: &Error) {
    queues.iter_mut().for_each(|queue| queue.refuse(|_| Some(error.clone())));
}
