//! What `GET` shows. It is worked out from the digests, so it is the same on every node.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use shardfold_agg_core::rollup::Conjuncts;
use shardfold_model::Result;
use shardfold_model::date::now_millis;

use crate::Persisted;
use crate::definition::{Definition, Name, Spec};
use crate::notes::{Fault, Notes};
use crate::reading::{Question, Reading};
use crate::store::Store;

#[derive(Debug, Serialize)]
pub struct Status {
    #[serde(flatten)]
    name: Name,
    definition: Spec,
    /// Null, like the lag and the size, while a shard that it depends on is unavailable.
    progress: Option<Progress>,
    /// How long the oldest interval that is due, and is not stored as it is now, has been due.
    lag_millis: Option<i64>,
    size_in_bytes: Option<u64>,
    #[serde(flatten)]
    notes: Notes,
}

#[derive(Debug, Serialize)]
struct Progress {
    stored_docs: u64,
    /// Those that a read takes from the indices.
    pending_docs: u64,
    percent: f64,
    live_indices: usize,
    deleted_indices: usize,
}

impl Persisted {
    pub async fn status(&self, name: &Name) -> Result<Status> {
        let definition = self.definition(name)?;
        let mut notes = Notes::of(&self.coordinator.metadata.snapshot(), &definition)?;
        let measured = self.persistently(|| self.measure(&definition)).await.inspect_err(|error| {
            notes.last_error.get_or_insert(Fault {
                time: now_millis(),
                index: error.index.clone(),
                reason: error.reason.clone(),
            });
        });
        let (progress, lag_millis, size_in_bytes) = match measured {
            Ok((progress, lag, size)) => (Some(progress), Some(lag), Some(size)),
            Err(_) => (None, None, None),
        };
        Ok(Status {
            name: name.clone(),
            definition: definition.spec.clone(),
            progress,
            lag_millis,
            size_in_bytes,
            notes,
        })
    }

    async fn measure(&self, definition: &Arc<Definition>) -> Result<(Progress, i64, u64)> {
        let (coordinator, metadata) = (&self.coordinator, self.coordinator.metadata.snapshot());
        let mut reading = Reading::of_history(coordinator, &metadata, definition.clone()).await?;
        let request = Arc::new(coordinator.parse_search(json!({"size": 0}), Vec::new()).await?);
        let survey = reading
            .survey(&Question::new(request, definition.retained(definition.interval()), Conjuncts::default()))
            .await?;
        let (extent, live_indices) =
            (survey.extent(), reading.sources.values().filter(|source| source.is_live).count());
        let progress = Progress {
            stored_docs: extent.stored_docs,
            pending_docs: extent.raw_docs,
            percent: 100.0 - 100.0 * extent.raw_docs as f64 / (extent.stored_docs + extent.raw_docs).max(1) as f64,
            live_indices,
            deleted_indices: reading.sources.len() - live_indices,
        };
        let oldest = survey.wanted().map(|cell| cell.times.start).min();
        let lag = oldest.map_or(0, |start| now_millis() - (start + definition.interval() + definition.delay())).max(0);
        Ok((progress, lag, Store { coordinator, store: &definition.store }.bytes().await?))
    }
}
