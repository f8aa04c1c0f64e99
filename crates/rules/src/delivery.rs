//! Sends a rule's firings to its webhook. Each stays in the store until the webhook has accepted it.

use std::convert::Infallible;
use std::sync::LazyLock;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use shardfold_cluster::Right;
use shardfold_metrics::{Counter, register};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::Precondition;

use crate::fault::{self, FaultNote};
use crate::firing::Firing;
use crate::job::Job;
use crate::store::{self, Stored};
use crate::webhook::Webhook;

const PAGE: usize = 256;
const CONCURRENT_CALLS: usize = 8;
const FIRST_PAUSE_MILLIS: i64 = 1_000;
const LONGEST_PAUSE_MILLIS: i64 = 300_000;
/// How often the store is asked for deliveries that the rule's last node added as the rule left it.
const LOOK_MILLIS: i64 = 60_000;

static ACCEPTED: LazyLock<Counter> =
    LazyLock::new(|| register("rule_webhook_deliveries", "Firings that webhooks have accepted", Counter::default()));
static FAILURES: LazyLock<Counter> =
    LazyLock::new(|| register("rule_webhook_failures", "Calls of webhooks that failed", Counter::default()));

#[derive(Serialize, Deserialize)]
pub struct Delivery {
    firing: Firing,
    failures: u32,
    due: i64,
}

impl Stored for Delivery {
    const KIND: &str = "delivery";

    fn time(&self) -> i64 {
        self.due
    }
}

impl Delivery {
    pub fn new(firing: Firing) -> Self {
        Self { due: firing.window_end, failures: 0, firing }
    }

    fn postponed(&self, now: i64) -> Self {
        let pause = (FIRST_PAUSE_MILLIS << self.failures.min(20)).min(LONGEST_PAUSE_MILLIS);
        Self { firing: self.firing.clone(), failures: self.failures.saturating_add(1), due: now + pause }
    }
}

/// `webhook` is `None` for a rule that came from a backup, which leaves webhooks out.
pub async fn follow(job: &Job<'_>, webhook: Option<Webhook>) -> Infallible {
    let (mut note, clock) = (FaultNote::new(job, fault::DELIVERY), &job.rules.clock);
    loop {
        match deliver(job, webhook.as_ref(), &mut note).await {
            Ok(next) => tokio::select! {
                () = job.deliveries.notified() => {}
                () = clock.reach(next) => {}
            },
            Err(error) => note.fail(&error).await,
        }
    }
}

/// Sends some that are due, and says when to come back. It stops at a batch with a failure, so a webhook that is down
/// gets a few calls after each pause, however many firings wait.
async fn deliver(job: &Job<'_>, webhook: Option<&Webhook>, note: &mut FaultNote<'_>) -> Result<i64> {
    let Job { rules, rule, .. } = job;
    let missing = || Error::new(ErrorKind::NotFound, "backups do not hold webhooks; put the rule again with its own");
    let webhook = webhook.ok_or_else(missing)?;
    rules.store.refresh().await?;
    let (waiting, now) =
        (rules.store.list::<Delivery>(&rule.uid, json!({"match_all": {}}), "time", PAGE).await?, rules.clock.now());
    let Some((_, first)) = waiting.first() else { return note.clear().await.map(|()| now + LOOK_MILLIS) };
    let due = &waiting[..waiting.partition_point(|(_, delivery)| delivery.due <= now)];
    if due.is_empty() {
        return Ok(first.due);
    }
    rule.author_now(&rules.coordinator.metadata.snapshot())?.check(Right::Admin, "*")?;
    // One window after another, so that a resolution does not overtake its firing.
    let windows = due.chunk_by(|(_, left), (_, right)| left.firing.window_end == right.firing.window_end);
    for batch in windows.flat_map(|window| window.chunks(CONCURRENT_CALLS)) {
        let outcomes = join_all(batch.iter().map(|(_, delivery)| rules.courier.send(webhook, &delivery.firing))).await;
        let mut requests = Vec::new();
        for ((key, delivery), outcome) in batch.iter().zip(&outcomes) {
            if outcome.is_ok() { &ACCEPTED } else { &FAILURES }.inc();
            requests.push(match outcome {
                Ok(()) => store::remove::<Delivery>(&rule.uid, key),
                Err(_) => store::put(&rule.uid, key, &delivery.postponed(rules.clock.now()), Precondition::None)?,
            });
        }
        rules.store.write(requests).await?;
        if outcomes.iter().any(Result::is_ok) {
            note.relent();
        }
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(now)
}
