//! What operators see of running requests, broken shards and silent nodes.

mod cluster;
mod metrics;
mod slow_log;
mod tasks;

use serde_json::Value;

use crate::support::Client;

/// The values of an object whose keys are the ids of nodes or tasks.
fn values(object: &Value) -> Vec<&Value> {
    object.as_object().unwrap().values().collect()
}

/// The value of a series such as `shardfold_shards{state="started"}`.
#[track_caller]
fn metric(client: &Client, series: &str) -> f64 {
    let text = client.get("/metrics");
    let value = text.as_str().unwrap().lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in {}", text.as_str().unwrap())).parse().unwrap()
}
