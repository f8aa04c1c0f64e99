//! `_cluster/stats`.

use std::collections::BTreeSet;

use axum::extract::State;
use axum::routing::get;
use itertools::Itertools;
use serde_json::json;
use shardfold_cluster::Right;
use shardfold_model::date::now_millis;
use shardfold_ops::{Health, NodeReport, Survey, roles};

use super::nodes::{disk, memory};
use super::stats::{shards_header, sums};
use super::{ANSWER_TIME, CLUSTER_NAME, Operations, nodes_header, timeout};
use crate::answer::{Answer, ok};
use crate::params::Params;
use crate::{Dialect, Routes};

pub(super) fn routes() -> Routes {
    let paths = ["/_cluster/stats", "/_cluster/stats/nodes/{nodes}"];
    paths.into_iter().fold(Routes::new(), |routes, path| routes.cluster(Right::Monitor, path, get(stats)))
}

async fn stats(State(ops): Operations, State(dialect): State<Dialect>, mut params: Params) -> Answer {
    let (nodes, timeout) = (ops.nodes(&params.list("nodes").unwrap_or_default())?, timeout(&mut params, ANSWER_TIME)?);
    params.ignore(&["flat_settings"]);
    params.finish()?;
    let metadata = ops.metadata.snapshot();
    let replies = ops.reports(nodes, timeout).await;
    let shards = replies
        .iter()
        .map(|reply| (reply.node.id.clone(), reply.answer.as_ref().map(NodeReport::holdings).map_err(Clone::clone)));
    let survey = Survey::new(metadata.clone(), shards);

    let health: Health =
        metadata.indices.values().map(|index| survey.health(index)).chain([ops.control_health()]).sum();
    let copies = metadata.indices.values().flat_map(|index| survey.copies(index)).flatten();
    let copies: Vec<_> = copies.filter(|copy| copy.figures.is_some() || !copy.is_active()).collect();
    let active = || copies.iter().filter(|copy| copy.is_active());
    let ((primaries, total), primary_count) = (sums(active()), active().filter(|copy| copy.is_primary).count());

    let answered: Vec<_> =
        replies.iter().filter_map(|reply| Some((&reply.node, reply.answer.as_ref().ok()?))).collect();
    let sum = |figure: fn(&NodeReport) -> u64| answered.iter().map(|(_, report)| figure(report)).sum::<u64>();
    // Nodes on one machine share its memory and, as a rule, its disk.
    let machines: Vec<_> = answered.iter().unique_by(|(node, _)| node.host()).map(|(_, report)| &report.host).collect();
    let disks = answered.iter().unique_by(|(node, report)| (node.host(), report.host.disk.total));
    let with_role = |role| answered.iter().filter(|(node, _)| roles(node).contains(&role)).count();
    ok(&json!({
        "_nodes": nodes_header(&replies),
        "_shards": shards_header(copies.iter()),
        "cluster_name": CLUSTER_NAME,
        "cluster_uuid": metadata.cluster_uuid,
        "timestamp": now_millis(),
        "status": health.status.name(),
        "indices": {
            "count": metadata.indices.len(),
            "shards": {
                "total": active().count(),
                "primaries": primary_count,
                "replication": (active().count() - primary_count) as f64 / primary_count.max(1) as f64,
            },
            "docs": {"count": primaries.docs, "deleted": primaries.deleted_docs},
            "store": {"size_in_bytes": total.disk_bytes},
            "fielddata": {"memory_size_in_bytes": sum(|report| report.shards.column_cache.bytes)},
            "segments": {"count": total.segments},
        },
        "nodes": {
            "count": {
                "total": answered.len(),
                "cluster_manager": with_role("cluster_manager"),
                "coordinator": with_role("coordinator"),
                "coordinating_only": answered.len() - with_role("data"),
                "data": with_role("data"),
            },
            "versions": [dialect.version()],
            "shardfold": {"versions": answered.iter().map(|(_, it)| &it.host.version).collect::<BTreeSet<_>>()},
            "os": {
                "available_processors": machines.iter().map(|machine| machine.processors).sum::<u64>(),
                "mem": memory(machines.iter().map(|machine| machine.memory).sum()),
            },
            "jvm": {
                "max_uptime_in_millis": answered.iter().map(|(_, report)| report.host.uptime_millis).max(),
                "mem": {
                    "heap_used_in_bytes": sum(|report| report.memory().bytes),
                    "heap_max_in_bytes": sum(|report| report.memory().limit),
                },
            },
            "fs": disk(disks.map(|(_, report)| report.host.disk).sum()),
        },
    }))
}
