//! What the server says of itself: `GET /` and `_cluster/health`.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use serde_json::{Value, json};
use shardfold_cluster::{IndexMetadata, IndicesOptions, Right};
use shardfold_coordinator::{Coordinator, Health, Status};
use shardfold_model::{Error, ErrorKind, Result};
use tokio::time::{Instant, timeout_at};

use crate::answer::{Answer, ok, with_status};
use crate::params::Params;
use crate::{Api, Routes};

const CLUSTER_NAME: &str = "shardfold";
const NODES: u64 = 1;
const DEFAULT_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_hours(24);

pub(crate) fn routes() -> Routes {
    Routes::new().anyone("/", get(about)).indices(Right::Monitor, "/_cluster/health", get(health)).indices(
        Right::Monitor,
        "/_cluster/health/{index}",
        get(health),
    )
}

async fn about(State(coordinator): Api, params: Params) -> Answer {
    params.finish()?;
    ok(&json!({
        "name": "node-1",
        "cluster_name": CLUSTER_NAME,
        "cluster_uuid": coordinator.metadata.snapshot().cluster_uuid,
        "version": {
            "distribution": "opensearch",
            "number": "3.5.0",
            "build_flavor": "default",
            "build_type": "shardfold",
            "build_hash": option_env!("SHARDFOLD_BUILD_HASH").unwrap_or("unknown"),
        },
        "shardfold": {"version": env!("CARGO_PKG_VERSION"), "note": "version above names the API dialect"},
        "tagline": "shardfold: independent, OpenSearch-compatible",
    }))
}

async fn health(State(coordinator): Api, mut params: Params) -> Answer {
    let expression = params.index();
    let options = IndicesOptions { expand_hidden: true, ..params.indices_options()? };
    let statuses = [("green", Status::Green), ("yellow", Status::Yellow), ("red", Status::Red)];
    let wanted_status = params.choice("wait_for_status", &statuses)?.unwrap_or(Status::Red);
    let wanted_shards = params.text("wait_for_active_shards");
    let has_nodes = params.text("wait_for_nodes").map_or(Ok(true), |condition| holds(&condition, NODES))?;
    let lists_indices = params.choice("level", &[("cluster", false), ("indices", true)])?.unwrap_or(false);
    let deadline = Instant::now() + params.duration("timeout")?.unwrap_or(DEFAULT_WAIT).min(LONGEST_WAIT);
    params.ignore(&["wait_for_events", "wait_for_no_initializing_shards", "wait_for_no_relocating_shards"]);
    params.finish_administrative()?;

    let mut changes = coordinator.metadata.watch();
    loop {
        let indices = match coordinator.indices(&expression, options.clone()) {
            Err(error) if error.kind == ErrorKind::IndexNotFound => None,
            found => Some(found?),
        };
        let (mut total, by_index) = survey(&coordinator, indices.as_deref().unwrap_or_default()).await;
        if indices.is_none() {
            total.status = Status::Red;
        }
        let has_shards = match wanted_shards.as_deref() {
            None => true,
            Some("all") => total.unassigned_shards == 0,
            Some(count) => holds(&format!(">={count}"), total.active_shards)?,
        };
        let satisfied = indices.is_some() && total.status <= wanted_status && has_shards && has_nodes;
        if satisfied || timeout_at(deadline, changes.changed()).await.is_err() {
            let status = if satisfied { StatusCode::OK } else { StatusCode::REQUEST_TIMEOUT };
            return with_status(status, &report(total, !satisfied, lists_indices.then_some(by_index)));
        }
    }
}

/// The health of all the indices together, and of each.
async fn survey(coordinator: &Coordinator, indices: &[Arc<IndexMetadata>]) -> (Health, Value) {
    let (mut total, mut by_index) = (Health::default(), json!({}));
    for index in indices {
        let health = coordinator.health(index).await;
        total += health;
        by_index[index.name()] = json!({
            "status": health.status,
            "number_of_shards": index.definition.shards,
            "number_of_replicas": index.settings.replicas(),
            "active_primary_shards": health.active_shards,
            "active_shards": health.active_shards,
            "unassigned_shards": health.unassigned_shards,
        });
    }
    (total, by_index)
}

fn report(total: Health, timed_out: bool, indices: Option<Value>) -> Value {
    let mut report = json!({
        "cluster_name": CLUSTER_NAME,
        "status": total.status,
        "timed_out": timed_out,
        "number_of_nodes": NODES,
        "number_of_data_nodes": NODES,
        "discovered_master": true,
        "discovered_cluster_manager": true,
        "active_primary_shards": total.active_shards,
        "active_shards": total.active_shards,
        "relocating_shards": 0,
        "initializing_shards": 0,
        "unassigned_shards": total.unassigned_shards,
        "delayed_unassigned_shards": 0,
        "number_of_pending_tasks": 0,
        "number_of_in_flight_fetch": 0,
        "task_max_waiting_in_queue_millis": 0,
        "active_shards_percent_as_number": total.active_percent(),
    });
    if let Some(indices) = indices {
        report["indices"] = indices;
    }
    report
}

/// Whether `actual` meets a condition such as `3`, `>=1` or `lt(2)`.
fn holds(condition: &str, actual: u64) -> Result<bool> {
    let refusal = || Error::illegal_argument(format!("[{condition}] is not a count such as 3 or >=1"));
    let (operator, count) = condition.split_at(condition.find(|c: char| c.is_ascii_digit()).ok_or_else(refusal)?);
    let count = count.trim_end_matches(')').parse().map_err(|_| refusal())?;
    match operator {
        "" => Ok(actual == count),
        ">=" | "ge(" => Ok(actual >= count),
        "<=" | "le(" => Ok(actual <= count),
        ">" | "gt(" => Ok(actual > count),
        "<" | "lt(" => Ok(actual < count),
        _ => Err(refusal()),
    }
}
