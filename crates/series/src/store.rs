//! Samples that are known by their series and time, so that a later one replaces an earlier one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;
use shardfold_cluster::{Right, Rights};
use shardfold_coordinator::{Change, Coordinator, Scope, Versioning, WriteOptions, WriteRequest};
use shardfold_model::Result;
use shardfold_wire::RefreshPolicy;
use xxhash_rust::xxh3::xxh3_128;

use crate::sample::timestamp;
use crate::{PATTERN, Sample, Series, batch_len, field, render, series_index};

/// Writes nothing if a sample is not valid or a right is missing. Of two samples of one series and time, the later in
/// `samples` stays. Repeating it after an error is safe.
pub async fn overwrite(
    coordinator: &Arc<Coordinator>,
    samples: &[Sample],
    refresh: RefreshPolicy,
    rights: &Rights,
) -> Result<()> {
    let mut by_index = BTreeMap::<Arc<str>, Vec<&Sample>>::new();
    for sample in samples {
        sample.check()?;
        let index = timestamp(sample.millis)?.strftime("series-%Y").to_string();
        by_index.entry(index.into()).or_default().push(sample);
    }
    by_index.keys().try_for_each(|index| rights.check(Right::Write, index))?;
    let spec = series_index()?;
    for (index, samples) in by_index {
        let mut rest = &samples[..];
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(batch_len(rest.iter().copied()));
            let batch: Vec<Sample> = batch.iter().copied().cloned().collect();
            let documents = render(coordinator, &index, &spec, &batch).await?;
            let requests = batch.iter().zip(documents).map(|(sample, json)| {
                WriteRequest::new(index.clone(), Some(id(sample)), Change::Index(json), Versioning::default())
            });
            let options = WriteOptions { refresh, creates_no_index: true, ..WriteOptions::default() };
            let results = coordinator.write(requests.collect::<Result<_>>()?, options, rights).await?;
            results.into_iter().try_for_each(|result| result.outcome.map(drop))?;
        }
    }
    Ok(())
}

/// Deletes the samples of `metric` before a time, and returns their number.
pub async fn expire(coordinator: &Arc<Coordinator>, metric: &str, millis: i64) -> Result<u64> {
    let is_old = json!({"range": {field::TIME: {"lt": millis, "format": "epoch_millis"}}});
    let query = json!({"bool": {"filter": [{"term": {field::METRIC: metric}}, is_old]}});
    coordinator.delete_matching(Scope { indices: PATTERN.into(), ..Scope::default() }, query, true).await
}

/// Stored ids depend on this spelling.
fn id(sample: &Sample) -> String {
    let Series { metric, entity, tags } = &*sample.series;
    let key = format!("{} {} {} {metric}{entity}{tags}", sample.millis, metric.len(), entity.len());
    format!("{:032x}", xxh3_128(key.as_bytes()))
}
