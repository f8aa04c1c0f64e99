//! Settings of the whole cluster.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shardfold_model::pattern::glob_matches;
use shardfold_model::{Error, Result};

use super::{COUNT, Kind, POSITIVE, Settings, duration, millis};

const MAX_BUCKETS: &str = "search.max_buckets";
const DEFAULT_KEEP_ALIVE: &str = "search.default_keep_alive";
const MAX_KEEP_ALIVE: &str = "search.max_keep_alive";
const MAX_SCROLLS: &str = "search.max_open_scroll_context";
const MAX_SHARDS: &str = "cluster.max_shards_per_node";
const ALLOCATION: &str = "cluster.routing.allocation.enable";
const REBALANCE: &str = "cluster.routing.rebalance.enable";
const EXCLUDED_NAMES: &str = "cluster.routing.allocation.exclude._name";
const CONCURRENT_MOVES: &str = "cluster.routing.allocation.cluster_concurrent_rebalance";
const AUTO_CREATE: &str = "action.auto_create_index";
const REQUIRES_NAME: &str = "action.destructive_requires_name";
const MAX_SET: &str = "correlation.max_aggregation_set_per_group";
const SLOW_REQUEST: &str = "cluster.search.request.slowlog.threshold.warn";
const SCRUB_INTERVAL: &str = "cluster.scrub.interval";
const FIRING_RETENTION: &str = "rules.firing_retention";
const MESSAGE_RETENTION: &str = "sql.job_message_retention";

const DEFAULT_SCRUB_INTERVAL: Duration = Duration::from_hours(24);
const DEFAULT_FIRING_RETENTION: &str = "365d";
const DEFAULT_MESSAGE_RETENTION: &str = "30d";
const DEFAULT_SLOW_REQUEST: Duration = Duration::from_secs(5);

const LIVE: &[(&str, Kind)] = &[
    (MAX_BUCKETS, COUNT),
    (DEFAULT_KEEP_ALIVE, Kind::Time),
    (MAX_KEEP_ALIVE, Kind::Time),
    (MAX_SCROLLS, COUNT),
    (MAX_SHARDS, POSITIVE),
    (ALLOCATION, Kind::OneOf(&["all", "primaries", "new_primaries", "none"])),
    (REBALANCE, Kind::OneOf(&["all", "none"])),
    (EXCLUDED_NAMES, Kind::Any),
    (CONCURRENT_MOVES, POSITIVE),
    (AUTO_CREATE, Kind::Any),
    (REQUIRES_NAME, Kind::Flag),
    (MAX_SET, POSITIVE),
    (SLOW_REQUEST, Kind::Time),
    (SCRUB_INTERVAL, Kind::Time),
    (FIRING_RETENTION, Kind::Time),
    (MESSAGE_RETENTION, Kind::Time),
];

/// These tune machinery that we do not have.
const INERT: &[(&str, Kind)] = &[
    ("cluster.routing.allocation.allow_rebalance", Kind::Any),
    ("cluster.routing.allocation.awareness.*", Kind::Any),
    ("cluster.routing.allocation.balance.*", Kind::Any),
    ("cluster.routing.allocation.disk.*", Kind::Any),
    ("cluster.routing.allocation.node_*", Kind::Any),
    ("cluster.routing.allocation.same_shard.host", Kind::Any),
    ("cluster.routing.use_adaptive_replica_selection", Kind::Any),
    ("cluster.info.*", Kind::Any),
    ("indices.breaker.*", Kind::Any),
    ("indices.recovery.*", Kind::Any),
    ("logger.*", Kind::Any),
    ("script.max_compilations_rate", Kind::Any),
    ("search.concurrent*", Kind::Any),
    ("search.max_aggregation_rewrite_filters", Kind::Any),
    ("search.low_level_cancellation", Kind::Flag),
    ("search_backpressure.*", Kind::Any),
];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterSettings {
    pub persistent: Settings,
    /// Overrides `persistent` until every node has stopped.
    pub transient: Settings,
}

impl ClusterSettings {
    pub fn defaults() -> Settings {
        let (unset, mut defaults) = (Self::default(), Settings::default());
        defaults.set(MAX_BUCKETS, unset.max_buckets());
        defaults.set(DEFAULT_KEEP_ALIVE, format!("{}m", unset.default_keep_alive().as_secs() / 60));
        defaults.set(MAX_KEEP_ALIVE, format!("{}h", unset.max_keep_alive().as_secs() / 3600));
        defaults.set(MAX_SCROLLS, unset.max_open_scrolls());
        defaults.set(MAX_SHARDS, unset.max_shards_per_node());
        defaults.set(ALLOCATION, "all");
        defaults.set(REBALANCE, "all");
        defaults.set(CONCURRENT_MOVES, unset.concurrent_moves());
        defaults.set(AUTO_CREATE, true);
        defaults.set(REQUIRES_NAME, unset.destructive_requires_name());
        defaults.set(MAX_SET, unset.max_set_per_group());
        defaults.set(SLOW_REQUEST, format!("{}s", DEFAULT_SLOW_REQUEST.as_secs()));
        defaults.set(SCRUB_INTERVAL, format!("{}h", DEFAULT_SCRUB_INTERVAL.as_secs() / 3600));
        defaults.set(FIRING_RETENTION, DEFAULT_FIRING_RETENTION);
        defaults.set(MESSAGE_RETENTION, DEFAULT_MESSAGE_RETENTION);
        defaults
    }

    pub fn max_buckets(&self) -> usize {
        self.get(MAX_BUCKETS).unwrap_or(65_535)
    }

    fn default_keep_alive(&self) -> Duration {
        self.duration(DEFAULT_KEEP_ALIVE).unwrap_or(Duration::from_mins(5))
    }

    pub fn max_keep_alive(&self) -> Duration {
        self.duration(MAX_KEEP_ALIVE).unwrap_or(Duration::from_hours(24))
    }

    pub fn max_open_scrolls(&self) -> usize {
        self.get(MAX_SCROLLS).unwrap_or(500)
    }

    pub fn max_shards_per_node(&self) -> u32 {
        self.get(MAX_SHARDS).unwrap_or(10_000)
    }

    fn destructive_requires_name(&self) -> bool {
        self.get(REQUIRES_NAME).unwrap_or(false)
    }

    /// Refuses to delete the indices of a wildcard, if the settings say so.
    pub fn check_deletable(&self, expression: &str) -> Result<()> {
        if self.destructive_requires_name() && (expression == "_all" || expression.contains('*')) {
            return Err(Error::illegal_argument(format!("[{REQUIRES_NAME}] is set: name each index")));
        }
        Ok(())
    }

    /// How many distinct values a rule's `dc` or `values` keeps for a group.
    pub fn max_set_per_group(&self) -> usize {
        self.get(MAX_SET).unwrap_or(100_000)
    }

    /// `None` keeps the firings of rules for ever.
    pub fn firing_retention_millis(&self) -> Option<i64> {
        millis(self.text(FIRING_RETENTION).unwrap_or(DEFAULT_FIRING_RETENTION)).map(u64::cast_signed)
    }

    /// `None` keeps the messages of SQL jobs for ever.
    pub fn message_retention_millis(&self) -> Option<i64> {
        millis(self.text(MESSAGE_RETENTION).unwrap_or(DEFAULT_MESSAGE_RETENTION)).map(u64::cast_signed)
    }

    /// A request that takes this long is logged. `None` logs none.
    pub fn slow_request_time(&self) -> Option<Duration> {
        self.time_or_never(SLOW_REQUEST, DEFAULT_SLOW_REQUEST)
    }

    /// Between the starts of two checks of all of a node's files. `None` makes none.
    pub fn scrub_interval(&self) -> Option<Duration> {
        self.time_or_never(SCRUB_INTERVAL, DEFAULT_SCRUB_INTERVAL).map(|interval| interval.max(Duration::from_secs(1)))
    }

    fn time_or_never(&self, name: &str, default: Duration) -> Option<Duration> {
        match self.text(name) {
            None => Some(default),
            Some(never) if never.starts_with('-') => None,
            Some(time) => Some(Duration::from_millis(millis(time).unwrap_or(0))),
        }
    }

    /// The setting is `true`, `false` or patterns such as `+logs-*,-*`, of which the first that fits decides.
    pub fn auto_creates(&self, index: &str) -> bool {
        match self.patterns(AUTO_CREATE)[..] {
            [] | ["true"] => true,
            ["false"] => false,
            ref patterns => {
                let fits = |pattern: &&&str| glob_matches(pattern.trim_start_matches(['+', '-']), index);
                patterns.iter().find(fits).is_some_and(|pattern| !pattern.starts_with('-'))
            }
        }
    }

    pub fn changed(&self, persistent: &Settings, transient: &Settings) -> Result<Self> {
        let mut next = self.clone();
        for (settings, change) in [(&mut next.persistent, persistent), (&mut next.transient, transient)] {
            change.check(&[LIVE, INERT])?;
            settings.apply(change);
        }
        if next.default_keep_alive() > next.max_keep_alive() {
            return Err(Error::illegal_argument(format!("[{DEFAULT_KEEP_ALIVE}] must not exceed [{MAX_KEEP_ALIVE}]")));
        }
        Ok(next)
    }

    pub(crate) fn allocates_replicas(&self) -> bool {
        self.text(ALLOCATION).is_none_or(|allowed| allowed == "all")
    }

    pub(crate) fn allocates_primaries(&self) -> bool {
        self.text(ALLOCATION) != Some("none")
    }

    pub(crate) fn rebalances(&self) -> bool {
        self.allocates_replicas() && self.text(REBALANCE) != Some("none")
    }

    pub(crate) fn concurrent_moves(&self) -> usize {
        self.get(CONCURRENT_MOVES).unwrap_or(2)
    }

    pub(crate) fn excludes(&self, node_name: &str) -> bool {
        self.patterns(EXCLUDED_NAMES).iter().any(|pattern| glob_matches(pattern, node_name))
    }

    /// They may be in a list or between commas.
    fn patterns(&self, key: &str) -> Vec<&str> {
        let settings = if self.transient.contains(key) { &self.transient } else { &self.persistent };
        settings.list(key).into_iter().flat_map(|patterns| patterns.split(',')).map(str::trim).collect()
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.transient.text(key).or_else(|| self.persistent.text(key))
    }

    fn get<T: FromStr>(&self, key: &str) -> Option<T> {
        self.transient.get(key).or_else(|| self.persistent.get(key))
    }

    fn duration(&self, key: &str) -> Option<Duration> {
        duration(self.text(key)?)
    }
}
