//! Settings of one index.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use shardfold_model::mapping::MappingSettings;
use shardfold_model::pattern::glob_matches;
use shardfold_model::{Error, Result};

use super::{COUNT, Kind, POSITIVE, Settings, duration, millis, span};

const SHARDS: &str = "index.number_of_shards";
const ROUTING_SHARDS: &str = "index.number_of_routing_shards";
const REPLICAS: &str = "index.number_of_replicas";
const AUTO_EXPAND: &str = "index.auto_expand_replicas";
const REBUILD_DELAY: &str = "index.unassigned.node_left.delayed_timeout";
const REFRESH_INTERVAL: &str = "index.refresh_interval";
const MAX_RESULT_WINDOW: &str = "index.max_result_window";
const MAX_TERMS_COUNT: &str = "index.max_terms_count";
const TIME_FIELD: &str = "index.time_field";
const SORT_FIELD: &str = "index.sort.field";
const WAIT_FOR_ACTIVE_SHARDS: &str = "index.write.wait_for_active_shards";
const HIDDEN: &str = "index.hidden";
const RETENTION: &str = "index.retention";

const MAX_SHARDS: u32 = 1024;
const DEFAULT_REBUILD_DELAY: &str = "1m";
const DEFAULT_REFRESH_INTERVAL: &str = "1s";

/// Given when the index is created, and never changed.
const FIXED: &[(&str, Kind)] = &[
    (SHARDS, Kind::Number(1, MAX_SHARDS)),
    (ROUTING_SHARDS, POSITIVE),
    (TIME_FIELD, Kind::Name),
    ("index.sort.*", Kind::Any),
    ("index.analysis.*", Kind::Any),
    ("index.mapping.coerce", Kind::Flag),
    ("index.mapping.ignore_malformed", Kind::Flag),
];

const LIVE: &[(&str, Kind)] = &[
    (REPLICAS, COUNT),
    (AUTO_EXPAND, Kind::Span),
    (REBUILD_DELAY, Kind::Time),
    (REFRESH_INTERVAL, Kind::Time),
    (MAX_RESULT_WINDOW, POSITIVE),
    (MAX_TERMS_COUNT, POSITIVE),
    (HIDDEN, Kind::Flag),
    (RETENTION, Kind::Time),
    (WAIT_FOR_ACTIVE_SHARDS, Kind::Copies),
    ("index.mapping.depth.limit", POSITIVE),
    ("index.mapping.nested_objects.limit", COUNT),
    ("index.mapping.total_fields.limit", COUNT),
    ("index.blocks.write", Kind::Flag),
    ("index.blocks.read_only", Kind::Flag),
    ("index.blocks.read_only_allow_delete", Kind::Flag),
];

/// These tune machinery that we do not have, raise limits that we do not set, or may only hold their default.
const INERT: &[(&str, Kind)] = &[
    ("index.append_only.enabled", Kind::OneOf(&["false"])),
    ("index.blocks.*", Kind::OneOf(&["false"])),
    ("index.default_pipeline", Kind::OneOf(&["_none"])),
    ("index.final_pipeline", Kind::OneOf(&["_none"])),
    ("index.knn", Kind::OneOf(&["false"])),
    ("index.query.default_field", Kind::OneOf(&["*"])),
    ("index.routing_partition_size", Kind::OneOf(&["1"])),
    ("index.codec*", Kind::Any),
    ("index.compound_format", Kind::Any),
    ("index.fielddata.cache", Kind::Any),
    ("index.gc_deletes", Kind::Time),
    ("index.highlight.max_analyzed_offset", POSITIVE),
    ("index.indexing.slowlog.*", Kind::Any),
    ("index.load_fixed_bitset_filters_eagerly", Kind::Flag),
    ("index.mapping.field_name_length.limit", POSITIVE),
    ("index.mapping.nested_fields.limit", COUNT),
    ("index.max_adjacency_matrix_filters", COUNT),
    ("index.max_docvalue_fields_search", COUNT),
    ("index.max_inner_result_window", COUNT),
    ("index.max_ngram_diff", COUNT),
    ("index.max_refresh_listeners", COUNT),
    ("index.max_regex_length", COUNT),
    ("index.max_rescore_window", COUNT),
    ("index.max_script_fields", COUNT),
    ("index.max_shingle_diff", COUNT),
    ("index.max_slices_per_scroll", COUNT),
    ("index.merge.*", Kind::Any),
    ("index.merge_on_flush.*", Kind::Any),
    ("index.optimize_doc_id_lookup.*", Kind::Any),
    ("index.priority", COUNT),
    ("index.queries.cache.enabled", Kind::Flag),
    ("index.replication.type", Kind::Any),
    ("index.requests.cache.enable", Kind::Flag),
    ("index.routing.allocation.*", Kind::Any),
    ("index.routing.rebalance.*", Kind::Any),
    ("index.search.concurrent*", Kind::Any),
    ("index.search.idle.after", Kind::Time),
    ("index.search.slowlog.*", Kind::Any),
    ("index.shard.check_on_startup", Kind::Any),
    ("index.soft_deletes.*", Kind::Any),
    ("index.store.*", Kind::Any),
    ("index.translog.*", Kind::Any),
    ("index.use_compound_file", Kind::Any),
    ("index.warmer.enabled", Kind::Flag),
];

/// Checked settings, whose keys all start with `index.`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct IndexSettings(Settings);

impl IndexSettings {
    pub fn parse(json: &Map<String, Value>) -> Result<Self> {
        let with_prefix = |key: String| if key.starts_with("index.") { key } else { format!("index.{key}") };
        let settings = Settings(Settings::parse(json)?.0.into_iter().map(|(k, v)| (with_prefix(k), v)).collect());
        settings.check(&[FIXED, LIVE, INERT])?;
        Ok(Self(settings))
    }

    pub fn defaults() -> Settings {
        let (unset, mut defaults) = (Self::default(), Settings::default());
        defaults.set(REFRESH_INTERVAL, DEFAULT_REFRESH_INTERVAL);
        defaults.set(REBUILD_DELAY, DEFAULT_REBUILD_DELAY);
        defaults.set(MAX_RESULT_WINDOW, unset.max_result_window());
        defaults.set(MAX_TERMS_COUNT, unset.max_terms_count());
        defaults.set("index.mapping.total_fields.limit", MappingSettings::default().total_fields_limit);
        defaults.set(HIDDEN, unset.hidden());
        defaults
    }

    pub fn all(&self) -> &Settings {
        &self.0
    }

    pub fn replicas(&self) -> u32 {
        self.0.get(REPLICAS).unwrap_or(0)
    }

    pub fn wait_for_active_shards(&self) -> Option<&str> {
        self.0.text(WAIT_FOR_ACTIVE_SHARDS)
    }

    pub fn max_result_window(&self) -> usize {
        self.0.get(MAX_RESULT_WINDOW).unwrap_or(10_000)
    }

    pub fn max_terms_count(&self) -> usize {
        self.0.get(MAX_TERMS_COUNT).unwrap_or(65_536)
    }

    pub fn hidden(&self) -> bool {
        self.0.get(HIDDEN).unwrap_or(false)
    }

    /// `None` keeps the index for ever.
    pub fn retention_millis(&self) -> Option<i64> {
        millis(self.0.text(RETENTION)?).map(u64::cast_signed)
    }

    /// Those of these settings that `existing` does not have.
    pub fn absent_from(&self, existing: &Self) -> Self {
        Self(self.0.filtered(|key, _| !existing.0.contains(key)))
    }

    /// The number of replicas that follows from `auto_expand_replicas` or the cluster's default, if it is not yet set.
    pub(crate) fn due_replicas(&self, is_clustered: bool, other_nodes: u32) -> Option<u32> {
        let set = self.0.get(REPLICAS);
        match self.0.text(AUTO_EXPAND).and_then(span) {
            Some((min, max)) => Some(other_nodes.clamp(min, max)).filter(|due| set != Some(*due)),
            None => (is_clustered && set.is_none()).then_some(1),
        }
    }

    pub(crate) fn set_replicas(&mut self, replicas: u32) {
        self.0.set(REPLICAS, replicas);
    }

    /// How long a copy waits for its node to come back.
    pub(crate) fn rebuild_delay(&self) -> Duration {
        duration(self.0.text(REBUILD_DELAY).unwrap_or(DEFAULT_REBUILD_DELAY)).unwrap_or(Duration::MAX)
    }

    pub(crate) fn shards(&self) -> u32 {
        self.0.get(SHARDS).unwrap_or(1)
    }

    /// By default the shards are doubled as often as fits in 1,024, and at least once.
    pub(crate) fn routing_shards(&self) -> Result<u32> {
        let shards = self.shards();
        let doublings = (MAX_SHARDS / shards.next_power_of_two()).ilog2().max(1);
        match self.0.get(ROUTING_SHARDS).unwrap_or(shards << doublings) {
            routing_shards if routing_shards.is_multiple_of(shards) => Ok(routing_shards),
            _ => Err(Error::illegal_argument(format!("[{ROUTING_SHARDS}] must be a multiple of [{SHARDS}]"))),
        }
    }

    pub(crate) fn refresh_interval_millis(&self) -> Option<u64> {
        millis(self.0.text(REFRESH_INTERVAL).unwrap_or(DEFAULT_REFRESH_INTERVAL))
    }

    pub(crate) fn for_mapping(&self) -> Result<MappingSettings> {
        MappingSettings::parse(self.0.0.iter().map(|(key, value)| (key.as_str(), value)))
    }

    pub(crate) fn time_field(&self) -> Option<&str> {
        self.0.text(TIME_FIELD)
    }

    pub(crate) fn first_sort_field(&self) -> Option<&str> {
        self.0.list(SORT_FIELD).first().copied()
    }

    /// The first of `blocks` that is switched on.
    pub(crate) fn block<'a>(&self, blocks: &[&'a str]) -> Option<&'a str> {
        blocks.iter().copied().find(|key| self.0.get(key) == Some(true))
    }

    pub fn overlay(&mut self, other: &Self) {
        self.0.apply(&other.0);
    }

    pub(crate) fn changed(&self, change: &Self) -> Result<Self> {
        let is_fixed = |key: &str| FIXED.iter().any(|(pattern, _)| glob_matches(pattern, key));
        if let Some(key) = change.0.0.keys().find(|key| is_fixed(key)) {
            return Err(Error::illegal_argument(format!("[{key}] can only be set when an index is created")));
        }
        let mut next = self.clone();
        next.overlay(change);
        next.0.apply(&self.0.filtered(|key, _| is_fixed(key)));
        Ok(next)
    }

    /// With the facts that `GET _settings` reports although nobody set them.
    pub(crate) fn reported(&self, facts: &[(&str, &str)]) -> Settings {
        let mut reported = self.0.clone();
        reported.set(SHARDS, self.shards());
        reported.set(REPLICAS, self.replicas());
        facts.iter().for_each(|(key, value)| reported.set(key, value));
        reported
    }
}
