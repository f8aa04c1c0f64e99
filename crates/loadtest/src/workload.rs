//! A workload's TOML file.

use std::collections::{BTreeMap, HashSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Error, EventOptions, Result};

/// Names and files.
pub const READY_WORKLOADS: [(&str, &str); 6] = [
    ("ingest", include_str!("../workloads/ingest.toml")),
    ("dashboard", include_str!("../workloads/dashboard.toml")),
    ("beside-heavy", include_str!("../workloads/beside-heavy.toml")),
    ("1000-shards", include_str!("../workloads/1000-shards.toml")),
    ("100m-rows", include_str!("../workloads/100m-rows.toml")),
    ("statsd", include_str!("../workloads/statsd.toml")),
];

/// The phase that loads the rows.
pub(crate) const LOAD_PHASE: &str = "load";
pub(crate) const MAX_SECONDS: f64 = 86_400.0;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    #[serde(default)]
    pub description: String,
    /// A request that takes longer is an error.
    #[serde(default = "default_timeout")]
    pub timeout_seconds: f64,
    #[serde(default)]
    pub index: Index,
    #[serde(default)]
    pub statsd: Statsd,
    #[serde(default)]
    pub events: EventOptions,
    #[serde(default)]
    pub(crate) searches: BTreeMap<String, Search>,
    #[serde(default)]
    pub(crate) phases: Vec<Phase>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Statsd {
    pub address: SocketAddr,
    /// Whether to ask the server's metrics how many lines it took, which only shardfold can answer.
    pub confirm: bool,
}

/// So many StatsD lines at a time, each for one of so many contexts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Burst {
    pub lines: u32,
    pub contexts: u32,
    /// Whether contexts differ in their tags. Otherwise they differ in their names, which every server can tell.
    #[serde(default)]
    pub tags: bool,
}

/// A workload that only sends StatsD needs none.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Index {
    pub name: String,
    pub shards: u32,
    pub replicas: u32,
    pub(crate) settings: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Search {
    /// The JSON of a `_search`.
    pub body: String,
    /// Confines it to the latest hours.
    pub hours: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Phase {
    pub name: String,
    pub seconds: f64,
    #[serde(default)]
    pub warm_up_seconds: f64,
    #[serde(default)]
    pub loads: Vec<Load>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Load {
    pub name: String,
    #[serde(default = "one")]
    pub clients: u32,
    /// Requests a second, over all clients. Without it, each client sends as soon as it has its last answer.
    pub rate: Option<f64>,
    pub send: Requests,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Requests {
    /// So many events at a time.
    Bulk(u32),
    /// These, in turn.
    Searches(Vec<String>),
    Refresh,
    Statsd(Burst),
}

impl Default for Statsd {
    fn default() -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, 8125).into(), confirm: true }
    }
}

impl Default for Index {
    fn default() -> Self {
        Self { name: String::new(), shards: 1, replicas: 0, settings: Map::new() }
    }
}

impl Workload {
    /// A ready workload, or else a file.
    pub fn find(name: &str) -> Result<Self> {
        match READY_WORKLOADS.iter().find(|(ready, _)| *ready == name) {
            Some((_, text)) => Self::parse(text),
            None if !Path::new(name).exists() => Err(Error::UnknownWorkload(name.to_owned())),
            None => {
                Self::parse(&std::fs::read_to_string(name).map_err(|source| Error::Read { path: name.into(), source })?)
            }
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        Ok(toml::from_str(text)?)
    }

    /// Gives every phase this length, and no longer a warm-up.
    pub fn set_seconds(&mut self, seconds: f64) {
        for phase in &mut self.phases {
            (phase.seconds, phase.warm_up_seconds) = (seconds, phase.warm_up_seconds.min(seconds));
        }
    }

    pub(crate) fn writes(&self) -> bool {
        self.requests().any(|requests| matches!(requests, Requests::Bulk(_)))
    }

    pub(crate) fn sends_statsd(&self) -> bool {
        self.requests().any(|requests| matches!(requests, Requests::Statsd(_)))
    }

    pub(crate) fn uses_index(&self) -> bool {
        let is_statsd = |requests| matches!(requests, &Requests::Statsd(_));
        !(self.index.name.is_empty() && self.sends_statsd() && self.requests().all(is_statsd))
    }

    fn requests(&self) -> impl Iterator<Item = &Requests> {
        self.phases.iter().flat_map(|phase| &phase.loads).map(|load| &load.send)
    }

    pub(crate) fn check(&self) -> Result<()> {
        // The name goes into paths, where a pattern or a list would reach other indices.
        let name = &self.index.name;
        let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
        let is_fit =
            name.starts_with(is_plain) && name.chars().all(|letter| is_plain(letter) || "-_.".contains(letter));
        if self.uses_index() && !is_fit {
            return invalid(format!(
                "the index `{name}` must start with one of a-z and 0-9, and hold only those, -, _ and ."
            ));
        }
        if self.phases.is_empty() && self.events.rows == 0 {
            return invalid("it does nothing; give it [[phases]], or `rows` under [events]".into());
        }
        within("timeout_seconds", self.timeout_seconds, 0.001..=3_600.0)?;
        within("rows", self.events.rows as f64, 0.0..=1e12)?;
        within("overwritten", self.events.overwritten, 0.0..=1.0)?;
        for hours in self.searches.values().filter_map(|search| search.hours) {
            within("hours", hours, 0.001..=1e6)?;
        }
        distinct("phase", self.phases.iter().map(|phase| phase.name.as_str()).chain([LOAD_PHASE]))?;
        for phase in &self.phases {
            within("seconds", phase.seconds, 0.001..=MAX_SECONDS)?;
            within("warm_up_seconds", phase.warm_up_seconds, 0.0..=MAX_SECONDS)?;
            distinct("load", phase.loads.iter().map(|load| load.name.as_str()))?;
            for load in &phase.loads {
                within("clients", load.clients.into(), 1.0..=1_024.0)?;
                load.rate.map(|rate| within("rate", rate, 0.001..=1e6)).transpose()?;
                match &load.send {
                    Requests::Bulk(events) => within("bulk", (*events).into(), 1.0..=100_000.0)?,
                    Requests::Searches(names) => within("the number of searches", names.len() as f64, 1.0..=1_000.0)?,
                    Requests::Refresh => {}
                    Requests::Statsd(Burst { lines, contexts, .. }) => {
                        within("lines", (*lines).into(), 1.0..=100_000.0)?;
                        within("contexts", (*contexts).into(), 1.0..=1e8)?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn within(key: &str, value: f64, range: RangeInclusive<f64>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    invalid(format!("{key} must be from {} to {}, not {value}", range.start(), range.end()))
}

fn distinct<'a>(what: &str, mut names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    names.find(|name| !seen.insert(*name)).map_or(Ok(()), |name| invalid(format!("the {what} name `{name}` is taken")))
}

fn invalid(reason: String) -> Result<()> {
    Err(Error::Invalid(reason))
}

fn one() -> u32 {
    1
}

fn default_timeout() -> f64 {
    120.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_that_only_a_flag_names_has_one_shard() {
        for text in ["", "[index]\nreplicas = 1"] {
            assert_eq!(Workload::parse(text).unwrap().index.shards, 1, "{text}");
        }
    }
}
