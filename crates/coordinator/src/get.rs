//! Reads documents by id.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use shardfold_cluster::{IndexMetadata, Metadata, Rights, check_system_access};
use shardfold_model::Result;
use shardfold_wire::StoredDocument;

use crate::placement::Errand;
use crate::routing::effective_routing;
use crate::{Coordinator, shard_id, shard_number};

#[derive(Debug, Clone)]
pub struct GetRequest {
    /// An index, or an alias of one index.
    pub index: String,
    pub id: String,
    pub routing: Option<String>,
    /// Whether `index` may be a system index.
    pub system: bool,
}

#[derive(Debug, Clone)]
pub struct Fetched {
    pub index: Arc<IndexMetadata>,
    pub document: Option<StoredDocument>,
}

impl Coordinator {
    /// The latest version of a document, refreshed or not.
    pub async fn get(&self, request: GetRequest, rights: &Rights) -> Result<Fetched> {
        self.get_many(&[request], rights).await.remove(0)
    }

    /// One answer for each request, from one call for each shard.
    pub async fn get_many(&self, requests: &[GetRequest], rights: &Rights) -> Vec<Result<Fetched>> {
        let metadata = self.metadata.snapshot();
        let mut by_shard = HashMap::<(&str, u32), (&IndexMetadata, Vec<usize>)>::new();
        let mut answers = Vec::with_capacity(requests.len());
        for (place, request) in requests.iter().enumerate() {
            answers.push(locate(&metadata, request, rights).map(|(index, shard)| {
                by_shard.entry((index.name(), shard)).or_insert((index, Vec::new())).1.push(place);
                Fetched { index: index.clone(), document: None }
            }));
        }
        let calls = by_shard.into_iter().map(async |((_, shard), (index, places))| {
            let ids: Vec<_> = places.iter().map(|place| requests[*place].id.clone()).collect();
            (places, self.placement.get(&shard_id(index, shard), &ids, Errand::Read).await)
        });
        let (mut calls, mut memory) = (calls.collect::<FuturesUnordered<_>>(), self.reservation());
        while let Some((places, documents)) = calls.next().await {
            let bytes = documents.iter().flatten().flatten().map(|document| document.source.len()).sum();
            match memory.add_if_large(bytes).and(documents) {
                Ok(documents) => places.into_iter().zip(documents).for_each(|(place, document)| {
                    if let Ok(fetched) = &mut answers[place] {
                        fetched.document = document;
                    }
                }),
                Err(error) => places.into_iter().for_each(|place| answers[place] = Err(error.clone())),
            }
        }
        answers
    }
}

fn locate<'a>(metadata: &'a Metadata, request: &GetRequest, rights: &Rights) -> Result<(&'a Arc<IndexMetadata>, u32)> {
    check_system_access(&request.index, request.system)?;
    let (index, alias) = metadata.read_target(&request.index, rights)?;
    let routing = effective_routing(index, alias, request.routing.as_deref())?;
    Ok((index, shard_number(index, routing.as_deref().unwrap_or(&request.id))))
}
