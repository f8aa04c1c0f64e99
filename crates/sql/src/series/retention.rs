//! Deletes the samples that are older than their metric's retention days.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use shardfold_cluster::{Job, JobSource, Metadata, Rights};
use shardfold_coordinator::Coordinator;
use shardfold_model::Result;
use shardfold_model::date::now_millis;
use shardfold_wire::Maintenance;

use super::description::RETENTION_DAYS;
use super::directory::{all_described, documents};
use super::{Description, Subject, indices};
use crate::runtime::Backend;

const PAUSE: Duration = Duration::from_mins(1);
const DAY_MILLIS: i64 = 86_400_000;

pub struct Retention(pub Backend);

#[async_trait]
impl JobSource for Retention {
    fn jobs(&self, metadata: &Metadata) -> Vec<Job> {
        let job = || Job { name: "samples".to_owned(), definition: Value::Null.into() };
        Vec::from_iter(documents(Subject::Metric).exist(metadata).then(job))
    }

    async fn run(&self, _: &str) -> Result<Option<Duration>> {
        let (metrics, _memory) = all_described(&self.0, Subject::Metric, &Rights::default()).await?;
        enforce(&self.0.coordinator, &metrics).await.map(|()| Some(PAUSE))
    }
}

/// Of several changes to one metric's retention, the last counts. Zero days keep samples for ever.
pub async fn enforce(coordinator: &Arc<Coordinator>, descriptions: &[Description]) -> Result<()> {
    let days =
        descriptions.iter().filter_map(|metric| Some((&metric.name, metric.fields.get(RETENTION_DAYS)?.as_i64())));
    let mut deleted = 0;
    for (metric, days) in days.collect::<std::collections::BTreeMap<_, _>>() {
        if let Some(days @ 1..) = days {
            deleted += shardfold_series::expire(coordinator, metric, now_millis() - days * DAY_MILLIS).await?;
        }
    }
    if deleted > 0 {
        let all: Vec<_> = indices(coordinator, &Rights::default())?.into_iter().map(|target| target.index).collect();
        coordinator.maintain(&all, Maintenance::Refresh).await?;
    }
    Ok(())
}
