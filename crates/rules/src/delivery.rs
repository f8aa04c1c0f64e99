//! Sends a rule's firings to its webhook. Each stays in the store until the webhook has accepted it.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::LazyLock;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use shardfold_cluster::Right;
use shardfold_metrics::{Counter, register};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::Precondition;

use crate::fault::{self, FaultNote};
use crate::firing::{Firing, Kind};
use crate::history::group_id;
use crate::job::Job;
use crate::store::{self, Stored};
use crate::webhook::{REFUSED, Webhook};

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

#[derive(Clone, Serialize, Deserialize)]
pub struct Delivery {
    firing: Firing,
    failures: u32,
    due: i64,
    /// Whether the webhook last objected to this firing itself.
    is_refused: bool,
}

impl Stored for Delivery {
    const KIND: &str = "delivery";

    fn time(&self) -> i64 {
        self.due
    }
}

impl Delivery {
    pub fn new(firing: Firing) -> Self {
        Self { due: firing.window_end, failures: 0, is_refused: false, firing }
    }

    /// A group's keys sort by window.
    pub fn key(&self) -> String {
        format!("{}{}", self.keys_before().end, self.firing.kind.name())
    }

    /// The keys of its group's earlier windows.
    fn keys_before(&self) -> Range<String> {
        let group = format!("{:032x}/", group_id(&self.firing.group));
        group.clone()..format!("{group}{:020}/", self.firing.window_end)
    }

    fn postponed(&self, now: i64, is_refused: bool) -> Self {
        let pause = (FIRST_PAUSE_MILLIS << self.failures.min(20)).min(LONGEST_PAUSE_MILLIS);
        Self { firing: self.firing.clone(), failures: self.failures.saturating_add(1), due: now + pause, is_refused }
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

/// Sends some that are due, and says when to come back.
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
    for window in due.chunk_by(|(_, left), (_, right)| left.firing.window_end == right.firing.window_end) {
        for batch in window.chunks(CONCURRENT_CALLS) {
            send(job, webhook, hold_back(job, batch).await?, note).await?;
        }
    }
    Ok(now)
}

/// Leaves out, and puts off, those whose group has an earlier delivery waiting: a resolution that overtook its firing
/// would leave the receiver's alert open. A firing that the webhook refuses keeps no new one back.
async fn hold_back<'a>(job: &Job<'_>, batch: &'a [(String, Delivery)]) -> Result<Vec<&'a Delivery>> {
    let (store, uid) = (&job.rules.store, &job.rule.uid);
    if !job.spec.notify_resolved {
        return Ok(batch.iter().map(|(_, delivery)| delivery).collect());
    }
    store.refresh().await?;
    let (mut free, mut held) = (Vec::new(), Vec::new());
    for (key, delivery) in batch {
        let Range { start, end } = delivery.keys_before();
        let earlier =
            store.list::<Delivery>(uid, json!({"range": {"key": {"gte": start, "lt": end}}}), "key", 1).await?;
        let is_resolution = matches!(delivery.firing.kind, Kind::Resolved | Kind::Returned);
        match earlier.first().filter(|(_, earlier)| is_resolution || !earlier.is_refused) {
            Some((_, earlier)) => {
                let put_off = Delivery { due: earlier.due + 1, ..delivery.clone() };
                held.push(store::put(uid, key, &put_off, Precondition::None)?);
            }
            None => free.push(delivery),
        }
    }
    store.write(held).await.map(|_| free)
}

/// Fails unless each was accepted or refused for its own sake, so a webhook that is down gets a few calls after each
/// pause, however many firings wait.
async fn send(job: &Job<'_>, webhook: &Webhook, batch: Vec<&Delivery>, note: &mut FaultNote<'_>) -> Result<()> {
    let Job { rules, rule, .. } = job;
    let outcomes = join_all(batch.iter().map(|delivery| rules.courier.send(webhook, &delivery.firing))).await;
    let mut requests = Vec::new();
    for (delivery, outcome) in batch.iter().zip(&outcomes) {
        if outcome.is_ok() { &ACCEPTED } else { &FAILURES }.inc();
        requests.push(match outcome {
            Ok(()) => store::remove::<Delivery>(&rule.uid, &delivery.key()),
            Err(error) => {
                let postponed = delivery.postponed(rules.clock.now(), error.kind == REFUSED);
                store::put(&rule.uid, &delivery.key(), &postponed, Precondition::None)?
            }
        });
    }
    rules.store.write(requests).await?;
    for outcome in outcomes {
        match outcome {
            Ok(()) => note.relent(),
            Err(error) if error.kind == REFUSED => note.record(&error).await,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
