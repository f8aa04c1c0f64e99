//! The demo's data: a week of web logs, and then more every second.

use std::convert::Infallible;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::json;
use shardfold_import::{Index, Place};
use shardfold_loadtest::{WebLog, WebLogs};
use tokio::time::MissedTickBehavior;

pub const INDEX: &str = "demo-logs";
const SHARDS: u32 = 2;
const SEED: u64 = 1;
const WEEK_SECONDS: u64 = 7 * 24 * 3600;
/// One request stalls this often, so that the rule soon has something to report.
const SECONDS_BETWEEN_STALLS: u64 = 30;
const STALL_MILLIS: f64 = 1500.0;

/// Adds only the logs that an earlier run on the same directory has not.
pub fn fill(index: &Index, logs: u64) -> Result<()> {
    if index.mappings()?.is_none() {
        index.create(&json!({"settings": {"number_of_shards": SHARDS}, "mappings": WebLogs::mapping()}))?;
    }
    let stored = index.count()?;
    if stored >= logs {
        return Ok(writeln!(io::stdout(), "{INDEX} already holds {stored} web logs.")?);
    }
    let started = Instant::now();
    let loaded = load(index, WebLogs::new(SEED, logs - stored, Timestamp::now()))?;
    let seconds = started.elapsed().as_secs_f64();
    Ok(writeln!(io::stdout(), "Loaded {loaded} web logs into {INDEX} in {seconds:.1} s.")?)
}

/// Goes on at the pace of a week with `weekly_logs`, but with at least one a second.
pub async fn keep_arriving(index: Arc<Index>, weekly_logs: u64) -> Result<Infallible> {
    let mut source = WebLogs::new(SEED + 1, u64::MAX, Timestamp::now());
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut second = 0_u64;
    loop {
        ticks.tick().await;
        let timestamp = Timestamp::now();
        let arrivals = source.by_ref().take((weekly_logs / WEEK_SECONDS).max(1) as usize);
        let mut batch: Vec<_> = arrivals.map(|log| WebLog { timestamp, ..log }).collect();
        if let Some(stalled) = batch.first_mut().filter(|_| second.is_multiple_of(SECONDS_BETWEEN_STALLS)) {
            stalled.latency_ms = stalled.latency_ms.round() + STALL_MILLIS;
        }
        second += 1;
        let index = index.clone();
        // The user may have blocked the index, which is no reason to stop the node.
        if let Err(error) = tokio::task::spawn_blocking(move || load(&index, batch.into_iter())).await? {
            tracing::warn!(%error, "cannot add new web logs");
        }
    }
}

fn load(index: &Index, logs: impl Iterator<Item = WebLog>) -> Result<u64> {
    let summary = index.load(&|rejection| tracing::warn!("rejected {rejection}"), |bulk| {
        let mut document = Vec::new();
        (1..).zip(logs).try_for_each(|(row, log)| {
            document.clear();
            serde_json::to_writer(&mut document, &log).map_err(io::Error::from)?;
            bulk.add(Place::Row(row), &document)
        })
    })?;
    ensure!(summary.rejected == 0, "the index {INDEX} refused {} of them", summary.rejected);
    Ok(summary.loaded)
}
