//! The `[statsd]` table of the configuration file.

use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use bytesize::ByteSize;
use itertools::Itertools;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use shardfold_model::date::parse_duration;
use shardfold_model::json::{FromJson, Object, choose};
use shardfold_model::{Error, Result};

use crate::line::is_name;

const MAX_PREFIX_BYTES: usize = 255;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub udp: Option<SocketAddr>,
    pub tcp: Option<SocketAddr>,
    /// A Unix socket for datagrams.
    pub socket: Option<PathBuf>,
    /// Whether it may listen where other machines can send.
    pub allow_remote: bool,
    pub window_duration_seconds: NonZeroU32,
    pub primary_flush_interval: Period,
    pub context_limit: NonZeroUsize,
    pub flush_open_windows: bool,
    pub counter_expiry_seconds: u32,
    pub passthrough_timestamped_metrics: bool,
    pub passthrough_idle_flush_timeout: Period,
    pub hist_config: HistConfig,
    /// The `index.retention` of the indices that it writes.
    pub retention: Option<String>,
    pub memory_limit: Option<ByteSize>,
}

/// A positive duration, written like `15s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Period {
    pub millis: i64,
}

/// What becomes of a histogram. A list alone stands for its `statistics`.
#[derive(Debug, Clone, PartialEq)]
pub struct HistConfig {
    pub(crate) statistics: Vec<Statistic>,
    /// What the name of its copy starts with, if it is also kept as a distribution.
    pub(crate) copy_prefix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Statistic {
    Max,
    Min,
    Median,
    Avg,
    Sum,
    Count,
    Percentile(u8),
}

const NAMED_STATISTICS: &[(&str, Statistic)] = &[
    ("max", Statistic::Max),
    ("min", Statistic::Min),
    ("median", Statistic::Median),
    ("avg", Statistic::Avg),
    ("sum", Statistic::Sum),
    ("count", Statistic::Count),
];

impl Default for Settings {
    fn default() -> Self {
        Self {
            udp: None,
            tcp: None,
            socket: None,
            allow_remote: false,
            window_duration_seconds: const { NonZeroU32::new(10).unwrap() },
            primary_flush_interval: Period { millis: 15_000 },
            context_limit: const { NonZeroUsize::new(1_000_000).unwrap() },
            flush_open_windows: false,
            counter_expiry_seconds: 300,
            passthrough_timestamped_metrics: true,
            passthrough_idle_flush_timeout: Period { millis: 1_000 },
            hist_config: HistConfig::default(),
            retention: None,
            memory_limit: None,
        }
    }
}

impl Settings {
    pub(crate) fn window(&self) -> i64 {
        self.window_duration_seconds.get().into()
    }

    /// The second at which the window around a moment starts.
    pub(crate) fn window_start(&self, millis: i64) -> i64 {
        millis.div_euclid(1_000 * self.window()) * self.window()
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const DAY: i64 = 86_400_000;
        let text = String::deserialize(deserializer)?;
        match parse_duration(&text).map_err(D::Error::custom)? {
            millis @ 1..=DAY => Ok(Self { millis }),
            _ => Err(D::Error::custom(format!("[{text}] must be from 1ms to 1d"))),
        }
    }
}

impl Default for HistConfig {
    fn default() -> Self {
        use Statistic::{Avg, Count, Max, Median, Percentile};
        Self { statistics: vec![Max, Median, Avg, Count, Percentile(95)], copy_prefix: None }
    }
}

impl HistConfig {
    fn parse(given: &Value) -> Result<Self> {
        let statistics = |list: &[&Value]| -> Result<Vec<_>> {
            list.iter().copied().map(Statistic::parse).process_results(|parsed| parsed.unique().collect())
        };
        if let Some(list) = given.as_array() {
            return Ok(Self { statistics: statistics(&list.iter().collect_vec())?, copy_prefix: None });
        }
        let mut table = Object::new("hist_config", given)?;
        let listed = table.optional::<Vec<&Value>>("statistics")?.map(|list| statistics(&list)).transpose()?;
        let copies = table.or("copy_to_distribution", false)?;
        let prefix = table.or("copy_to_distribution_prefix", String::new())?;
        table.finish()?;
        if prefix.len() > MAX_PREFIX_BYTES || !(prefix.is_empty() || is_name(&prefix)) {
            return Err(Error::illegal_argument(format!(
                "[copy_to_distribution_prefix] takes up to {MAX_PREFIX_BYTES} printable ASCII characters, without ':'"
            )));
        }
        Ok(Self { statistics: listed.unwrap_or(Self::default().statistics), copy_prefix: copies.then_some(prefix) })
    }
}

impl<'de> Deserialize<'de> for HistConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&Value::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl Statistic {
    fn parse(given: &Value) -> Result<Self> {
        match f64::from_json(given) {
            Some(share @ 0.0..=1.0) => Ok(Self::Percentile((share * 100.0).round() as u8)),
            Some(_) => Err(Error::illegal_argument(format!("the percentile {given} must be from 0 to 1, like 0.95"))),
            None => choose(&String::from_json(given).unwrap_or_else(|| given.to_string()), NAMED_STATISTICS),
        }
    }
}

/// How the name of its metric ends.
impl std::fmt::Display for Statistic {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Percentile(percent) => write!(out, "{percent}percentile"),
            _ => NAMED_STATISTICS.iter().filter(|(_, own)| own == self).try_for_each(|(name, _)| out.write_str(name)),
        }
    }
}
