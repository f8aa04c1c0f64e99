//! Deletes an index once its newest document is older than its `retention`. Each such index has a job, which sleeps
//! until the index is due.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use shardfold_cluster::{IndexMetadata, Job, JobSource, Metadata};
use shardfold_model::Result;
use shardfold_model::date::now_millis;
use shardfold_model::index::ARRIVAL_FIELD;
use tokio::sync::Semaphore;

use crate::{Coordinator, Scope, Search};

/// A time at most this far ahead comes from a clock that runs fast, and does not count as the future.
const CLOCK_SKEW_MILLIS: i64 = 5 * 60_000;
/// An index is left alone for this long after a write, so that a load of old documents is not cut in two.
const QUIET_MILLIS: i64 = 2_000;
/// Writes and deletes can bring the due time forward, which is likelier in a young index.
const SHORTEST_PAUSE_MILLIS: i64 = 1_000;
const LONGEST_PAUSE_MILLIS: i64 = 3_600_000;
/// Every job runs when its node starts.
const CONCURRENT_CHECKS: usize = 2;

pub(crate) struct Retention {
    coordinator: Arc<Coordinator>,
    checks: Semaphore,
}

impl Retention {
    pub fn new(coordinator: Arc<Coordinator>) -> Self {
        Self { coordinator, checks: Semaphore::new(CONCURRENT_CHECKS) }
    }
}

#[async_trait]
impl JobSource for Retention {
    fn jobs(&self, metadata: &Metadata) -> Vec<Job> {
        let job = |index: &Arc<IndexMetadata>| {
            let retention = index.settings.retention_millis().filter(|_| index.check_alterable().is_ok())?;
            Some(Job { name: index.name().to_owned(), definition: json!([index.definition.uuid, retention]).into() })
        };
        metadata.indices.values().filter_map(job).collect()
    }

    async fn run(&self, name: &str) -> Result<Option<Duration>> {
        let Some(index) = self.coordinator.metadata.snapshot().indices.get(name).cloned() else { return Ok(None) };
        let started = now_millis();
        let left = {
            let _turn = self.checks.acquire().await;
            self.coordinator.millis_to_expiry(&index).await?
        };
        if left <= 0 && !index.definition.is_deleting {
            self.coordinator.delete_if_expired(index.clone()).await?;
        }
        let by_age = started.saturating_sub(index.created_millis) / 4;
        // What the check found may be as old as its start, so the pause counts from there.
        let due = started + left.min(by_age).clamp(0, LONGEST_PAUSE_MILLIS);
        let pause = (due - now_millis()).clamp(SHORTEST_PAUSE_MILLIS, LONGEST_PAUSE_MILLIS);
        Ok(Some(Duration::from_millis(pause.cast_unsigned())))
    }
}

impl Coordinator {
    /// By the documents that searches see. An index that is empty or has no retention never expires.
    pub(crate) async fn millis_to_expiry(&self, index: &IndexMetadata) -> Result<i64> {
        let Some(retention) = index.settings.retention_millis() else { return Ok(i64::MAX) };
        let now = now_millis();
        let left = |since: i64, period: i64| since.saturating_add(period).saturating_sub(now);
        if let Some(left) = index.restored_millis.map(|restored| left(restored, retention)).filter(|left| *left > 0) {
            return Ok(left);
        }
        let arrival = async |query| {
            let nanos = self.greatest(index, ARRIVAL_FIELD, query).await?;
            Result::<_>::Ok(nanos.map(|nanos| nanos / 1_000_000))
        };

        let mut newest = None;
        if let Some(field) = &index.definition.time_field {
            let horizon = now + retention.min(CLOCK_SKEW_MILLIS);
            let future = json!({"range": {field: {"gt": horizon, "format": "epoch_millis"}}});
            newest = self.greatest(index, field, json!({"bool": {"must_not": future}})).await?;
            if newest.is_some_and(|newest| left(newest, retention) <= 0) {
                newest = newest.max(arrival(json!({"bool": {"must_not": {"exists": {"field": field}}}})).await?);
            }
        }
        if let Some(left) = newest.map(|newest| left(newest, retention)).filter(|left| *left > 0) {
            return Ok(left);
        }
        let Some(written) = arrival(json!({"match_all": {}})).await? else { return Ok(i64::MAX) };
        Ok(left(newest.unwrap_or(written), retention).max(left(written, QUIET_MILLIS)))
    }

    async fn greatest(&self, index: &IndexMetadata, field: &str, query: Value) -> Result<Option<i64>> {
        let aggs = json!({"greatest": {"max": {"field": field}}});
        let body = [("size", 0.into()), ("query", query), ("aggs", aggs)].map(|(key, value)| (key.to_owned(), value));
        let scope = Scope { indices: index.name().into(), ..Scope::default() };
        let answer = self.search(Search { scope, body: body.into_iter().collect(), ..Search::default() }).await?;
        Ok(serde_json::to_value(answer)?["aggregations"]["greatest"]["value"].as_f64().map(|value| value as i64))
    }
}
