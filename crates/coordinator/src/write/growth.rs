//! Dynamic mapping: adds the fields of documents that shards refused, so that they can be written again.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use shardfold_cluster::{IndexMetadata, Metadata};
use shardfold_model::document::grow_mapping;
use shardfold_model::{Error, ErrorKind, Result};

use super::queue::ShardQueue;
use crate::{Coordinator, offload};

impl Coordinator {
    /// Afterwards every queue has a newer mapping or fewer writes waiting, so retries come to an end.
    pub(super) async fn grow_mappings(&self, queues: &mut [ShardQueue]) {
        let mut by_index = BTreeMap::<String, Vec<&mut ShardQueue>>::new();
        for queue in queues.iter_mut().filter(|queue| !queue.is_done()) {
            by_index.entry(queue.index.definition.uuid.clone()).or_default().push(queue);
        }
        // One transaction, since saving the metadata takes longer the more indices there are.
        let mut transaction = self.metadata.begin().await;
        for mut queues in by_index.into_values() {
            if let Err(error) = grow_index(&mut transaction, &mut queues).await {
                queues.iter_mut().for_each(|queue| queue.refuse(|_| Some(error.clone())));
            }
        }
        if let Err(error) = transaction.commit().await {
            queues.iter_mut().for_each(|queue| queue.refuse(|_| Some(error.clone())));
        }
    }
}

/// The queues are those of one index.
async fn grow_index(metadata: &mut Metadata, queues: &mut [&mut ShardQueue]) -> Result<()> {
    let used = queues[0].index.definition.clone();
    let mut sources: Vec<_> = queues.iter_mut().flat_map(|queue| queue.unmapped.drain(..)).collect();
    // The first value of a field decides its type, whichever shard it went to.
    sources.sort_unstable_by_key(|(place, _)| *place);

    let latest = metadata.index_mut(&used.name)?;
    if latest.definition.uuid != used.uuid {
        return Err(Error::new(ErrorKind::IndexNotFound, format!("index [{}] was deleted", used.name)));
    }
    let (draft, bytes) = (latest.clone(), sources.iter().map(|(_, source)| source.len()).sum());
    let errors;
    (*latest, errors) = offload(bytes, move || Ok(grow(draft, &sources))).await?;
    if errors.is_empty() && latest.definition.version == used.version {
        return Err(Error::internal("a shard asked for fields that the mapping already has"));
    }
    let grown = metadata.index(&used.name)?.clone();

    for queue in queues {
        queue.index = grown.clone();
        queue.refuse(|place| errors.get(&place).cloned());
    }
    Ok(())
}

/// A document that fails adds nothing, and its error is returned by its place. Deletions have no source.
fn grow(mut index: IndexMetadata, sources: &[(usize, Bytes)]) -> (IndexMetadata, HashMap<usize, Error>) {
    let mut errors = HashMap::new();
    for (place, source) in sources.iter().filter(|(_, source)| !source.is_empty()) {
        let grown = grow_mapping(&index.definition.mapping, source);
        if let Err(error) = grown.and_then(|grown| grown.map_or(Ok(()), |mapping| index.set_mapping(mapping))) {
            errors.insert(*place, error);
        }
    }
    (index, errors)
}
