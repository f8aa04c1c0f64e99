//! Searches in turn, each with a time window that moves so that no cache can answer it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Prepared, Source, Target};
use crate::events::TIME_FIELD;
use crate::workload::Search;
use crate::{Error, Result, Workload};

const READY_SEARCHES: &str = include_str!("../../workloads/searches.toml");
/// A window ends up to a minute early. The two numbers are primes, so every millisecond comes up before any repeats.
const SHIFT_STEP_MILLIS: u64 = 7_919;
const MAX_SHIFT_MILLIS: u64 = 59_999;

pub struct Searches {
    target: Arc<Target>,
    path: String,
    templates: Vec<Template>,
}

struct Template {
    name: String,
    window_millis: Option<i64>,
    query: Value,
    rest: Map<String, Value>,
}

#[derive(Serialize)]
struct Body<'a> {
    query: Value,
    #[serde(flatten)]
    rest: &'a Map<String, Value>,
}

impl Searches {
    pub fn new(target: Arc<Target>, names: &[String], workload: &Workload) -> Result<Self> {
        let mut known: BTreeMap<String, Search> = toml::from_str(READY_SEARCHES)?;
        known.extend(workload.searches.clone());
        let template = |name: &String| {
            let search = known.get(name).ok_or_else(|| {
                let choices = known.keys().cloned().collect::<Vec<_>>().join(", ");
                Error::Invalid(format!("there is no search `{name}`; add it under [searches], or use one of {choices}"))
            })?;
            let mut rest: Map<String, Value> = serde_json::from_str(&search.body)
                .map_err(|error| Error::Invalid(format!("the body of `{name}` is not a JSON object: {error}")))?;
            rest.entry("size").or_insert(0.into());
            rest.entry("track_total_hits").or_insert(false.into());
            let query = rest.shift_remove("query").unwrap_or_else(|| json!({"match_all": {}}));
            let window_millis = search.hours.map(|hours| (hours * 3_600_000.0) as i64);
            Ok(Template { name: name.clone(), window_millis, query, rest })
        };
        let path = format!("/{}/_search?request_cache=false", target.index);
        Ok(Self { target, path, templates: names.iter().map(template).collect::<Result<_>>()? })
    }
}

impl Source for Searches {
    fn unit(&self) -> &'static str {
        "searches"
    }

    fn parts(&self) -> Vec<String> {
        self.templates.iter().map(|template| template.name.clone()).collect()
    }

    fn prepare(&self, turn: u64) -> Option<Prepared<'_>> {
        let part = turn as usize % self.templates.len();
        let Template { window_millis, query, rest, .. } = &self.templates[part];
        let query = window_millis.map_or_else(
            || query.clone(),
            |millis| {
                let shift = turn.wrapping_mul(SHIFT_STEP_MILLIS) % MAX_SHIFT_MILLIS;
                let end = self.target.events.latest_millis() - shift as i64;
                let window = json!({"gte": end - millis, "lt": end, "format": "epoch_millis"});
                json!({"bool": {"must": query, "filter": {"range": {TIME_FIELD: window}}}})
            },
        );
        let body = serde_json::to_string(&Body { query, rest }).ok()?;
        let send = move || Ok(self.target.server.post_to_all_shards(&self.path, &body)?);
        Some(Prepared { part: Some(part), units: 1, send: Box::new(send) })
    }
}
