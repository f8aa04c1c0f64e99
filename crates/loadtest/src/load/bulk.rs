//! Events through `_bulk`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Failure, Prepared, Source, Target};
use crate::server::{describe, parse};

pub struct Bulks {
    pub target: Arc<Target>,
    pub batch: u64,
    /// The number of the first event that is not sent.
    pub end: u64,
}

/// Skipping the items keeps a good answer cheap to read.
#[derive(Deserialize)]
struct Summary {
    errors: bool,
    items: Vec<IgnoredAny>,
}

impl Source for Bulks {
    fn unit(&self) -> &'static str {
        "documents"
    }

    fn prepare(&self, _: u64) -> Option<Prepared<'_>> {
        let Target { server, index, events, next_event, .. } = &*self.target;
        let after = |first: u64| first.saturating_add(self.batch).min(self.end);
        let first = next_event.fetch_update(Relaxed, Relaxed, |first| (first < self.end).then(|| after(first))).ok()?;
        let (body, units) = (events.bulk(first..after(first)), after(first) - first);
        let send = move || check(&server.call("POST", &format!("/{index}/_bulk"), &body)?, units);
        Some(Prepared { part: None, units, send: Box::new(send) })
    }
}

fn check(answer: &[u8], sent: u64) -> Result<(), Failure> {
    let Summary { errors, items } = parse(answer)?;
    if items.len() as u64 != sent {
        return Err("a bulk's answer has the wrong number of items".to_owned().into());
    }
    if !errors {
        return Ok(());
    }
    let answer: Value = parse(answer)?;
    let items = answer["items"].as_array().into_iter().flatten();
    let failures: Vec<&Value> = items.filter_map(|item| item["index"].get("error")).collect();
    Err(Failure {
        reason: format!("bulk items failed: {}", describe(failures.first().unwrap_or(&&Value::Null))),
        units: (!failures.is_empty()).then_some(failures.len() as u64),
    })
}
