//! Small records, each a document under its name in a system index.

use std::sync::Arc;

use futures::TryStreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use shardfold_agg_core::search::Scan;
use shardfold_cluster::{IndexSpec, IndicesOptions, Metadata, Rights};
use shardfold_coordinator::{Change, Coordinator, GetRequest, Reservation, Update, Versioning, WriteRequest};
use shardfold_model::json::Object;
use shardfold_model::{ErrorKind, Result};
use shardfold_wire::RefreshPolicy;

use crate::runtime::Backend;

const RETRIES_ON_CONFLICT: u32 = 100;
const PAGE_ROWS: usize = 1024;
/// About how many times larger a record is in memory than as JSON.
const GROWTH: usize = 8;

/// Its index is created by the first write.
#[derive(Debug, Clone, Copy)]
pub struct Documents(pub &'static str);

impl Documents {
    pub fn exist(self, metadata: &Metadata) -> bool {
        metadata.indices.contains_key(self.0)
    }

    pub async fn get<T: DeserializeOwned>(self, backend: &Backend, name: &str) -> Result<Option<T>> {
        let request = GetRequest { index: self.0.to_owned(), id: name.to_owned(), routing: None, system: true };
        match backend.call(|coordinator| async move { coordinator.get(request, &Rights::default()).await }).await {
            Err(error) if error.kind == ErrorKind::IndexNotFound => Ok(None),
            fetched => Ok(fetched?.document.map(|document| serde_json::from_str(&document.source)).transpose()?),
        }
    }

    /// In no order, with the memory that pays for them.
    pub async fn all<T: DeserializeOwned>(self, backend: &Backend) -> Result<(Vec<T>, Reservation)> {
        let (coordinator, mut all) = (&backend.coordinator, Vec::new());
        let (options, mut memory) = (
            IndicesOptions { system: true, ignore_unavailable: true, ..Default::default() },
            coordinator.reservation(),
        );
        let targets = coordinator.metadata.snapshot().resolve(self.0, &options)?;
        for target in targets {
            for scan in coordinator.scan(
                &target,
                json!({}),
                Scan { fields: Vec::new(), page_rows: PAGE_ROWS, fetches: true },
            )? {
                let mut pages = std::pin::pin!(backend.pages(scan));
                while let Some(page) = pages.try_next().await? {
                    for (_, source) in page.hits.iter().flatten().filter(|(member, _)| *member == "_source") {
                        memory.add(source.get().len() * GROWTH)?;
                        all.push(serde_json::from_str(source.get())?);
                    }
                }
            }
        }
        Ok((all, memory))
    }

    /// Merges each change into the record of its name, in order. Searches see them at once.
    pub async fn merge(self, coordinator: &Arc<Coordinator>, changes: Vec<(&str, impl Serialize)>) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let spec: Value = json!({"settings": {"number_of_shards": 1}, "mappings": {"dynamic": false}});
        coordinator.ensure_system_index(self.0, IndexSpec::parse(&mut Object::new("index", &spec)?)?).await?;
        let update = |(name, change)| {
            let body = json!({"doc": change, "doc_as_upsert": true}).to_string().into();
            self.request(name, Change::Update(Update::parse(&body, None, RETRIES_ON_CONFLICT)?.into()))
        };
        write(coordinator, changes.into_iter().map(update).collect::<Result<_>>()?).await
    }

    pub async fn delete(self, coordinator: &Arc<Coordinator>, name: &str) -> Result<()> {
        if !self.exist(&coordinator.metadata.snapshot()) {
            return Ok(());
        }
        write(coordinator, vec![self.request(name, Change::Delete)?]).await
    }

    fn request(self, name: &str, change: Change) -> Result<WriteRequest> {
        let request = WriteRequest::new(self.0.into(), Some(name.to_owned()), change, Versioning::default())?;
        Ok(WriteRequest { system: true, ..request })
    }
}

/// With the node's own rights.
pub async fn write(coordinator: &Arc<Coordinator>, requests: Vec<WriteRequest>) -> Result<()> {
    let results = coordinator.write(requests, RefreshPolicy::Immediate, &Rights::default()).await?;
    results.into_iter().try_for_each(|result| result.outcome.map(drop))
}
