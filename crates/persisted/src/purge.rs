//! `_purge`: forgets the history of deleted indices, so that their documents can be loaded again.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::{Value, json};
use shardfold_agg_core::data::within;
use shardfold_model::Result;
use shardfold_model::date::Zone;
use shardfold_model::json::Object;
use shardfold_model::pattern::glob_matches;

use crate::cells::{self, Ranges};
use crate::definition::Name;
use crate::series::parse_times;
use crate::store::{Frozen, Head, Record, Store, StoreReader};
use crate::{Persisted, source};

#[derive(Debug, Serialize)]
pub struct PurgeReport {
    /// How many stored cells were removed.
    purged: u64,
    /// The indices of that name which still exist. Their states follow their documents, and are not purged.
    live_indices: Vec<String>,
}

impl Persisted {
    pub async fn purge(&self, name: &Name, body: &Value) -> Result<PurgeReport> {
        self.coordinator.metadata.catch_up().await?;
        self.persistently(|| self.purge_once(name, body)).await
    }

    async fn purge_once(&self, name: &Name, body: &Value) -> Result<PurgeReport> {
        let (coordinator, metadata) = (&self.coordinator, self.coordinator.metadata.snapshot());
        let definition = self.catalog.get(&metadata, name)?;
        let mut options = Object::new("purge", body)?;
        let patterns = options.required::<Vec<String>>("index")?.join(",");
        let times = parse_times(&mut options, &Zone::UTC, &definition)?;
        options.finish()?;
        let is_named = |index: &str| {
            patterns.split(',').map(str::trim).fold(false, |is_named, pattern| match pattern.strip_prefix('-') {
                Some(excluded) => is_named && !glob_matches(excluded, index),
                None => is_named || glob_matches(pattern, index),
            })
        };
        let live = source::live(&metadata, &definition.spec)?;
        let live_indices =
            live.iter().map(|target| target.index.name()).filter(|name| is_named(name)).map(str::to_owned).collect();

        let (mut reader, records) = StoreReader::open(coordinator, &metadata, &definition.store, None).await?;
        let exists =
            |name: &str, uuid: &str| metadata.indices.get(name).is_some_and(|index| index.definition.uuid == uuid);
        let gone = || records.iter().filter(|record| !exists(&record.name, &record.uuid));
        let sources: HashSet<_> = gone().filter(|record| is_named(&record.name)).map(|record| &record.source).collect();
        let named = || gone().filter(|record| sources.contains(&record.source));
        let indices: Vec<&str> = named().map(|record| record.uuid.as_str()).collect();
        if indices.is_empty() || times.is_empty() {
            return Ok(PurgeReport { purged: 0, live_indices });
        }

        // Wide cells that reach past the range lose their states, and stand for what is left within them.
        let (writer, mut inside) = (Store { coordinator, store: &definition.store }, Vec::new());
        for record in named() {
            let frozen = record.frozen.clone().map(|frozen| Frozen { is_purged: true, ..frozen });
            writer.put_record(&Record { frozen, ..record.clone() }).await?;
        }
        for &width in &definition.tiers {
            let edges = [times.start, times.end].into_iter().filter(|edge| edge % width != 0);
            let edges: Ranges = edges.map(|edge| cells::around(&(edge..edge + 1), width)).collect();
            let heads =
                reader.heads(&indices, width, &edges).await?.into_values().flat_map(|heads| heads.into_values());
            let opened = heads.map(|head| (Head { digest: None, version: head.version + 1, ..head }, Vec::new()));
            writer.put_cells(opened.collect()).await?;
            let whole = within("start", std::slice::from_ref(&(times.start..cells::floor(times.end, width))));
            inside.push(json!({"bool": {"filter": [{"term": {"width": width}}, whole]}}));
        }
        let query = json!({"bool": {"filter": [{"terms": {"index": indices}}, {"bool": {"should": inside}}]}});
        let purged = writer.delete(query, false).await?;
        writer.refresh().await.map(|()| PurgeReport { purged, live_indices })
    }
}
