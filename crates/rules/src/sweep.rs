//! Deletes from the store what no rule will read again, and the firings that have passed their retention.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use shardfold_cluster::{Job, JobSource, Metadata};
use shardfold_model::Result;

use crate::catalog::Rule;
use crate::delivery::Delivery;
use crate::history::History;
use crate::runner::Progress;
use crate::spec::Spec;
use crate::store::{self, matching};
use crate::{Rules, firing};

const PAUSE: Duration = Duration::from_hours(1);
/// A query takes a few clauses for each.
const RULES_PER_QUERY: usize = 128;

pub struct Sweeper(pub Arc<Rules>);

#[async_trait]
impl JobSource for Sweeper {
    fn jobs(&self, metadata: &Metadata) -> Vec<Job> {
        let retention = metadata.settings.firing_retention_millis();
        let job = || Job { name: "sweep".to_owned(), definition: json!(retention).into() };
        metadata.indices.contains_key(store::INDEX).then(job).into_iter().collect()
    }

    async fn run(&self, _: &str) -> Result<Option<Duration>> {
        let Rules { store, coordinator, clock, .. } = &*self.0;
        // In this order, a rule that has documents and is not among `rules` has been deleted.
        let mut deleted = store.count_by_rule(json!({"match_all": {}})).await?;
        let mut rules = coordinator.metadata.catch_up().await?.definitions.all::<Rule>()?;
        rules.retain(|rule| deleted.swap_remove(&rule.uid).is_some());
        if !deleted.is_empty() {
            store.delete(json!({"terms": {"rule": deleted.keys().collect::<Vec<_>>()}})).await?;
        }
        for rules in rules.chunks(RULES_PER_QUERY) {
            let stored = store.get_all::<Progress>(rules.iter().map(|rule| (rule.uid.as_str(), "")).collect()).await?;
            let mut spent = Vec::new();
            for (rule, (progress, _)) in rules.iter().zip(stored) {
                let windows = Spec::parse(&rule.body)?.windows;
                let needed = Progress::of(rule, windows, progress).oldest() - windows.suppression;
                let old =
                    json!({"bool": {"filter": [{"range": {"time": {"lt": needed}}}, {"term": {"is_open": false}}]}});
                spent.push(matching::<History>(&rule.uid, old));
                spent.extend((!rule.has_webhook()).then(|| matching::<Delivery>(&rule.uid, json!({"match_all": {}}))));
            }
            store.delete(json!({"bool": {"should": spent}})).await?;
        }
        if let Some(retention) = coordinator.metadata.snapshot().settings.firing_retention_millis() {
            coordinator.delete_before(firing::INDICES, "window_end", clock.now() - retention).await?;
        }
        Ok(Some(PAUSE))
    }
}
