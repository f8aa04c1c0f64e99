//! `_cluster/health`.

use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use serde_json::{Map, Value, json};
use shardfold_cluster::{IndexMetadata, Right};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_ops::{Health, Ops, Status, Survey};
use tokio::time::{Instant, sleep_until};

use super::{ANSWER_TIME, CLUSTER_NAME, DEFAULT_WAIT, Operations, POLL_INTERVAL, Selection, merged, timeout};
use crate::Routes;
use crate::answer::{Answer, with_status};
use crate::params::Params;

/// The health of some indices, and of the nodes, at one time.
pub(super) struct Checkup {
    survey: Survey,
    /// `None` if one that was named does not exist.
    indices: Option<Vec<Arc<IndexMetadata>>>,
    pub total: Health,
    pub nodes: u64,
    pub data_nodes: u64,
    pub has_controller: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    Cluster,
    Indices,
    Shards,
}

/// What the request waits for.
struct Conditions {
    status: Status,
    nodes: Counts,
    active_shards: Counts,
    all_active: bool,
    none_relocating: bool,
    none_initializing: bool,
}

type Counts = (Bound<u64>, Bound<u64>);

pub(super) fn routes() -> Routes {
    let paths = ["/_cluster/health", "/_cluster/health/{index}"];
    paths.into_iter().fold(Routes::new(), |routes, path| routes.indices(Right::Monitor, path, get(health)))
}

async fn health(State(ops): Operations, mut params: Params) -> Answer {
    let (selection, conditions) = (Selection::read(&mut params)?.with_hidden(), Conditions::read(&mut params)?);
    let level = Level::read(&mut params)?.unwrap_or(Level::Cluster);
    let deadline = Instant::now() + timeout(&mut params, DEFAULT_WAIT)?;
    params.ignore(&["wait_for_events"]);
    params.finish_administrative()?;
    loop {
        let checkup = Checkup::take(&ops, &selection).await?;
        let is_met = conditions.are_met_by(&checkup);
        if is_met || Instant::now() >= deadline {
            let status = if is_met { StatusCode::OK } else { StatusCode::REQUEST_TIMEOUT };
            return with_status(status, &checkup.report(&ops, !is_met, level));
        }
        sleep_until(deadline.min(Instant::now() + POLL_INTERVAL)).await;
    }
}

impl Checkup {
    pub(super) async fn take(ops: &Ops, selection: &Selection) -> Result<Self> {
        let survey = ops.survey(ANSWER_TIME).await?;
        let (indices, of_indices) = match selection.resolve(&survey.metadata) {
            Ok(indices) => {
                let health = indices.iter().map(|index| survey.health(index)).sum();
                (Some(indices), health)
            }
            Err(error) if error.kind == ErrorKind::IndexNotFound => (None, Health::troubled(Status::Red, error.reason)),
            Err(error) => return Err(error),
        };
        let live = || survey.metadata.live_members();
        Ok(Self {
            total: [ops.control_health(), of_indices].into_iter().sum(),
            nodes: live().count() as u64,
            data_nodes: live().filter(|member| member.roles.shard).count() as u64,
            has_controller: ops.controller().is_some(),
            indices,
            survey,
        })
    }

    fn report(&self, ops: &Ops, timed_out: bool, level: Level) -> Value {
        let head = json!({
            "cluster_name": CLUSTER_NAME,
            "status": self.total.status.name(),
            "timed_out": timed_out,
            "number_of_nodes": self.nodes,
            "number_of_data_nodes": self.data_nodes,
            "discovered_master": self.has_controller,
            "discovered_cluster_manager": self.has_controller,
            "active_primary_shards": self.total.active_primaries,
        });
        // Nothing queues for a controller to do, but clients expect these.
        let tail = json!({
            "delayed_unassigned_shards": self.total.delayed,
            "number_of_pending_tasks": 0,
            "number_of_in_flight_fetch": 0,
            "task_max_waiting_in_queue_millis": 0,
            "active_shards_percent_as_number": self.total.active_percent(),
        });
        let mut report = merged(merged(head, counts(&self.total)), tail);
        if self.survey.metadata.is_clustered() {
            report["etcd_reachable"] = ops.membership.is_current().into();
        }
        if level != Level::Cluster {
            let entry = |index: &Arc<IndexMetadata>| (index.name().to_owned(), self.of_index(index, level));
            report["indices"] = self.indices.iter().flatten().map(entry).collect::<Map<_, _>>().into();
        }
        report
    }

    fn of_index(&self, index: &IndexMetadata, level: Level) -> Value {
        let health = self.survey.health(index);
        let head = json!({
            "status": health.status.name(),
            "number_of_shards": index.definition.shards,
            "number_of_replicas": index.settings.replicas(),
            "active_primary_shards": health.active_primaries,
        });
        let mut report = merged(head, counts(&health));
        if level == Level::Shards {
            for (shard, copies) in self.survey.copies(index).iter().enumerate() {
                let health = Health::of_shard(index, copies);
                let head = json!({"status": health.status.name(), "primary_active": health.active_primaries > 0});
                report["shards"][shard.to_string()] = merged(head, counts(&health));
            }
        }
        report
    }
}

impl Level {
    pub(super) fn read(params: &mut Params) -> Result<Option<Self>> {
        params.choice("level", &[("cluster", Self::Cluster), ("indices", Self::Indices), ("shards", Self::Shards)])
    }
}

impl Conditions {
    fn read(params: &mut Params) -> Result<Self> {
        let shards = params.text("wait_for_active_shards");
        let least_shards = shards.as_deref().filter(|count| *count != "all").unwrap_or("0");
        Ok(Self {
            status: params.choice("wait_for_status", &Status::NAMED)?.unwrap_or(Status::Red),
            nodes: parse_counts(params.text("wait_for_nodes").as_deref().unwrap_or(">=0"))?,
            active_shards: parse_counts(&format!(">={least_shards}"))?,
            all_active: shards.as_deref() == Some("all"),
            none_relocating: params.flag("wait_for_no_relocating_shards")?,
            none_initializing: params.flag("wait_for_no_initializing_shards")?,
        })
    }

    fn are_met_by(&self, Checkup { indices, total, nodes, .. }: &Checkup) -> bool {
        indices.is_some()
            && total.status <= self.status
            && self.nodes.contains(nodes)
            && self.active_shards.contains(&total.active)
            && (!self.all_active || total.initializing + total.unassigned == 0)
            && (!self.none_relocating || total.relocating == 0)
            && (!self.none_initializing || total.initializing == 0)
    }
}

fn counts(health: &Health) -> Value {
    let mut counts = json!({
        "active_shards": health.active,
        "relocating_shards": health.relocating,
        "initializing_shards": health.initializing,
        "unassigned_shards": health.unassigned,
    });
    if health.status != Status::Green {
        counts["reasons"] = health.reasons().into();
    }
    counts
}

/// Reads a condition such as `3`, `>=1` or `lt(2)`.
fn parse_counts(condition: &str) -> Result<Counts> {
    let refusal = || Error::illegal_argument(format!("[{condition}] is not a count such as 3 or >=1"));
    let (operator, count) = condition.split_at(condition.find(|c: char| c.is_ascii_digit()).ok_or_else(refusal)?);
    let count = count.trim_end_matches(')').parse().map_err(|_| refusal())?;
    match operator {
        "" => Ok((Included(count), Included(count))),
        ">=" | "ge(" => Ok((Included(count), Unbounded)),
        "<=" | "le(" => Ok((Unbounded, Included(count))),
        ">" | "gt(" => Ok((Excluded(count), Unbounded)),
        "<" | "lt(" => Ok((Unbounded, Excluded(count))),
        _ => Err(refusal()),
    }
}
