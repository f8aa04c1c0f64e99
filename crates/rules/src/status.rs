//! What `GET` shows. It is read from the store, so it is the same on every node.

use serde::Serialize;
use serde_json::{Value, json};
use shardfold_cluster::Rights;
use shardfold_model::Result;

use crate::Rules;
use crate::catalog::{self, Rule};
use crate::delivery::Delivery;
use crate::evaluation::mappings;
use crate::fault::{self, Fault};
use crate::runner::Progress;
use crate::spec::Spec;
use crate::store::Stored;

#[derive(Serialize)]
pub struct Status {
    name: String,
    definition: Value,
    /// Null while the store is unavailable.
    status: Option<Standing>,
    last_error: Option<Fault>,
}

#[derive(Serialize)]
struct Standing {
    state: State,
    /// The end of the last window that was evaluated.
    evaluated_until: Option<i64>,
    /// How long the next window has been due.
    lag_millis: i64,
    /// Those that wait to be evaluated again.
    late_windows: usize,
    pending_deliveries: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Active,
    Disabled,
    Failing,
}

impl Rules {
    pub async fn status(&self, name: &str, caller: &Rights) -> Result<Status> {
        let rule = catalog::find(&self.coordinator.metadata.snapshot(), name, caller)?;
        Ok(self.statuses(vec![rule]).await.remove(0))
    }

    /// Of the rules that the caller may see, in the order of their names.
    pub async fn list(&self, caller: &Rights) -> Result<Vec<Status>> {
        let mut rules = self.coordinator.metadata.snapshot().definitions.all::<Rule>()?;
        rules.retain(|rule| rule.is_visible_to(caller));
        Ok(self.statuses(rules).await)
    }

    async fn statuses(&self, rules: Vec<Rule>) -> Vec<Status> {
        let standings = self.standings(&rules).await.unwrap_or_else(|error| {
            let fault = Fault { time: self.clock.now(), reason: error.reason };
            rules.iter().map(|_| (None, Some(fault.clone()))).collect()
        });
        let status =
            |(Rule { name, body, .. }, (status, last_error))| Status { name, definition: body, status, last_error };
        rules.into_iter().zip(standings).map(status).collect()
    }

    async fn standings(&self, rules: &[Rule]) -> Result<Vec<(Option<Standing>, Option<Fault>)>> {
        let keys = |key| rules.iter().map(|rule| (rule.uid.as_str(), key)).collect();
        let (progress, evaluations, deliveries, pending) = futures::try_join!(
            self.store.get_all::<Progress>(keys("")),
            self.store.get_all::<Fault>(keys(fault::EVALUATION)),
            self.store.get_all::<Fault>(keys(fault::DELIVERY)),
            self.store.count_by_rule(json!({"term": {"kind": Delivery::KIND}})),
        )?;
        let mut standings = Vec::new();
        for (rule, (stored, _), (evaluation, _), (delivery, _)) in
            itertools::izip!(rules, progress, evaluations, deliveries)
        {
            let spec = Spec::parse(&rule.body)?;
            let Spec { windows, is_enabled, .. } = spec;
            let progress = Progress::of(rule, windows, stored);
            let fault = evaluation.filter(|_| is_enabled).or(delivery.filter(|_| rule.has_webhook()));
            let lag = self.clock.now() - (progress.done + windows.step + windows.delay);
            let standing = Standing {
                state: match () {
                    () if !is_enabled => State::Disabled,
                    () if fault.is_some() => State::Failing,
                    () => State::Active,
                },
                evaluated_until: Some(progress.done).filter(|done| *done > rule.since),
                lag_millis: if is_enabled { lag.max(0) } else { 0 },
                late_windows: progress.late.len(),
                pending_deliveries: pending.get(&rule.uid).and_then(Value::as_u64).unwrap_or(0),
                warning: self.warning(rule, &spec),
            };
            standings.push((Some(standing), fault));
        }
        Ok(standings)
    }

    /// A field may be yet to come, or misspelt.
    fn warning(&self, rule: &Rule, spec: &Spec) -> Option<String> {
        let mappings = mappings(&rule.targets(spec, &self.coordinator.metadata.snapshot()).ok()?);
        let is_unmapped = |field: &&String| mappings.iter().all(|mapping| mapping.field(field).is_none());
        let field = [&spec.time_field].into_iter().chain(&spec.group_by).find(is_unmapped)?;
        Some(format!("no index of [{}] has the field [{field}] yet, so the rule sees no events", spec.index))
    }
}
