//! Turns findings into firings that no crash loses or doubles.
//!
//! A firing is decided by one write of its group's history, which holds it as unpublished, and fails if another node
//! has written that history meanwhile. Whoever reads such a history publishes the firing, and then strikes it out.

use std::sync::LazyLock;

use async_trait::async_trait;
use itertools::Itertools;
use serde_json::json;
use shardfold_coordinator::Reservation;
use shardfold_metrics::{Counter, register};
use shardfold_model::Result;
use shardfold_wire::Precondition;

use crate::delivery::Delivery;
use crate::evaluation::Recorder;
use crate::firing::{self, Firing};
use crate::history::{Finding, GroupId, History, Unresolved, group_id};
use crate::job::Job;
use crate::store::{self, Stored};

const GROUPS_PER_WRITE: usize = 2048;

static FIRINGS: LazyLock<Counter> =
    LazyLock::new(|| register("rule_firings", "Firings that rules have stored", Counter::default()));

pub struct Ledger<'a> {
    job: &'a Job<'a>,
    /// No window that ends earlier will be evaluated again.
    pub oldest: i64,
    unresolved: Unresolved,
    memory: Reservation,
}

/// A history with unpublished firings, and the version of it that is stored.
struct Entry {
    id: GroupId,
    history: History,
    version: Precondition,
}

impl Stored for History {
    const KIND: &str = "history";

    fn time(&self) -> i64 {
        self.latest()
    }

    fn is_open(&self) -> bool {
        History::is_open(self)
    }
}

impl<'a> Ledger<'a> {
    /// Publishes what an earlier runner left unpublished.
    pub async fn open(job: &'a Job<'a>, oldest: i64) -> Result<Self> {
        let (store, memory) = (&job.rules.store, job.rules.coordinator.reservation());
        let (mut ledger, mut after) = (Self { job, oldest, unresolved: Unresolved::default(), memory }, String::new());
        store.refresh().await?;
        loop {
            let open = json!({"bool": {"filter": [{"term": {"is_open": true}}, {"range": {"key": {"gt": after}}}]}});
            let page = store.list::<History>(&job.rule.uid, open, "key", GROUPS_PER_WRITE).await?;
            let mut unpublished = Vec::new();
            for (_, history) in &page {
                let id = group_id(&history.group);
                ledger.unresolved.note(id, history);
                unpublished.extend((!history.unpublished.is_empty()).then_some((id, None)));
            }
            ledger.enter(unpublished).await?;
            match page.into_iter().nth(GROUPS_PER_WRITE - 1) {
                Some((key, _)) => after = key,
                None => return Ok(ledger),
            }
        }
    }

    /// Each group may come with a finding, and the end of that finding's window.
    async fn enter(&mut self, groups: Vec<(GroupId, Option<(i64, Finding)>)>) -> Result<()> {
        let Job { rules, rule, spec, .. } = self.job;
        let keys = groups.iter().map(|(id, _)| key(*id)).collect_vec();
        let stored = rules.store.get_all::<History>(keys.iter().map(|key| (&*rule.uid, &**key)).collect()).await?;
        let mut entries = Vec::new();
        for ((id, finding), (history, version)) in groups.into_iter().zip(stored) {
            let mut history = history.unwrap_or_default();
            if let Some((end, finding)) = finding {
                history.forget(self.oldest - spec.windows.suppression);
                history.admit(&rule.name, spec, end, finding);
            }
            self.unresolved.note(id, &history);
            if !history.unpublished.is_empty() {
                entries.push(Entry { id, history, version });
            }
        }
        self.memory.set(self.unresolved.bytes())?;
        if entries.is_empty() {
            return Ok(());
        }
        self.save(&mut entries).await?;
        self.publish(entries.iter().flat_map(|entry| &entry.history.unpublished).collect()).await?;
        entries.iter_mut().for_each(|entry| entry.history.unpublished.clear());
        self.save(&mut entries).await
    }

    async fn save(&self, entries: &mut [Entry]) -> Result<()> {
        let put = |entry: &Entry| store::put(&self.job.rule.uid, &key(entry.id), &entry.history, entry.version);
        let requests = entries.iter().map(put).try_collect()?;
        let versions = self.job.rules.store.write(requests).await?;
        entries.iter_mut().zip(versions).for_each(|(entry, version)| entry.version = version);
        Ok(())
    }

    /// A firing is stored before its webhook hears of it.
    async fn publish(&self, firings: Vec<&Firing>) -> Result<()> {
        let Job { rules, rule, spec, deliveries } = self.job;
        firing::store(&rules.coordinator, &spec.firings_index, &firings).await?;
        FIRINGS.inc_by(firings.len() as u64);
        if rule.has_webhook() {
            let put = |firing: &&Firing| {
                let delivery = Delivery::new((*firing).clone());
                store::put(&rule.uid, &delivery.key(), &delivery, Precondition::None)
            };
            let requests = firings.iter().map(put).try_collect()?;
            rules.store.write(requests).await?;
            deliveries.notify_one();
        }
        Ok(())
    }
}

#[async_trait]
impl Recorder for Ledger<'_> {
    fn unresolved(&self) -> &Unresolved {
        &self.unresolved
    }

    async fn record(&mut self, end: i64, findings: Vec<Finding>) -> Result<()> {
        let mut groups = findings.into_iter().map(|finding| (finding.id, Some((end, finding))));
        while groups.len() > 0 {
            self.enter(groups.by_ref().take(GROUPS_PER_WRITE).collect()).await?;
        }
        Ok(())
    }
}

fn key(id: GroupId) -> String {
    format!("{id:032x}")
}
