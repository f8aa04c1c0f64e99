//! A rule's job. One run lasts until the rule changes or moves, so what it keeps in memory goes with it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use shardfold_cluster::{Definition, JobSource, Metadata};
use shardfold_model::Result;
use tokio::sync::Notify;

use crate::catalog::Rule;
use crate::spec::Spec;
use crate::webhook::Webhook;
use crate::{Rules, delivery, runner};

pub struct Job<'a> {
    pub rules: &'a Rules,
    pub rule: Rule,
    pub spec: Arc<Spec>,
    /// Says that there are new ones.
    pub deliveries: Notify,
}

#[async_trait]
impl JobSource for Rules {
    fn jobs(&self, metadata: &Metadata) -> Vec<shardfold_cluster::Job> {
        shardfold_cluster::Job::for_each::<Rule>(metadata)
    }

    async fn run(&self, name: &str) -> Result<Option<Duration>> {
        let mut versions = self.coordinator.metadata.watch();
        let metadata = versions.borrow_and_update().clone();
        let Some(rule) = metadata.definitions.get::<Rule>(name)? else { return Ok(None) };
        let (webhook, known) = (metadata.definitions.get::<Webhook>(name)?, encoded(&metadata, name));
        drop(metadata);
        let job = Job { rules: self, spec: Spec::parse(&rule.body)?.into(), rule, deliveries: Notify::new() };
        let change = async { versions.wait_for(|metadata| encoded(metadata, name) != known).await.is_ok() };
        tokio::select! {
            has_changed = change => Ok(has_changed.then_some(Duration::ZERO)),
            never = runner::follow(&job), if job.spec.is_enabled => match never {},
            never = delivery::follow(&job, webhook), if job.rule.has_webhook() => match never {},
        }
    }
}

fn encoded(metadata: &Metadata, name: &str) -> [Option<Arc<Value>>; 2] {
    [Rule::KIND, Webhook::KIND].map(|kind| metadata.definitions.0.get(kind)?.get(name).cloned())
}
