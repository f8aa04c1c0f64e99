//! `_nodes` and `_nodes/stats`.

use axum::extract::State;
use axum::routing::get;
use serde_json::{Map, Value, json};
use shardfold_cluster::{Member, Presence, Right};
use shardfold_ops::{NodeReport, Ops, Space, roles};

use super::stats::Sections;
use super::{ANSWER_TIME, BUILD_HASH, CLUSTER_NAME, Operations, chosen, merged, nodes_header, timeout};
use crate::answer::{Answer, ok};
use crate::params::Params;
use crate::{Dialect, Routes};

/// `null` leaves the part out.
type Info = (&'static str, fn(&Member, &NodeReport) -> Value);
type Statistic = (&'static str, fn(&NodeReport, &Sections) -> Value);

const INFO: &[Info] = &[
    ("os", |_, NodeReport { host, .. }| {
        json!({"os": {
            "name": host.os,
            "arch": host.arch,
            "available_processors": host.processors,
            "allocated_processors": host.processors,
        }})
    }),
    ("process", |_, it| json!({"process": {"id": it.host.pid}})),
    ("jvm", |_, it| json!({"jvm": {"pid": it.host.pid, "mem": {"heap_max_in_bytes": it.memory().limit}}})),
    ("transport", |node, _| json!({"transport": {"publish_address": node.addresses.grpc}})),
    // Clients that sniff send requests to every node that has this.
    ("http", |node, _| {
        node.roles.coordinator.then(|| json!({"http": {"publish_address": node.addresses.http}})).into()
    }),
    ("plugins", |_, _| json!({"plugins": [], "modules": []})),
];

const STATISTICS: &[Statistic] = &[
    ("indices", |it, sections| {
        let mut indices = sections.of(&it.figures());
        if let Some(search) = indices.get_mut("search") {
            search["open_contexts"] = it.shards.search_contexts.into();
        }
        json!({"indices": merged(indices, json!({"fielddata": {"memory_size_in_bytes": it.shards.column_cache.bytes}}))})
    }),
    ("os", |NodeReport { host, .. }, _| {
        let load = host.load.map(|[one, five, fifteen]| json!({"1m": one, "5m": five, "15m": fifteen}));
        json!({"os": {"cpu": {"percent": host.cpu_percent, "load_average": load}, "mem": memory(host.memory)}})
    }),
    ("process", |NodeReport { host, .. }, _| {
        json!({"process": {
            "open_file_descriptors": host.open_files,
            "max_file_descriptors": host.max_open_files,
            "cpu": {"total_in_millis": host.process_cpu_millis},
            "mem": {"resident_in_bytes": host.resident_bytes, "total_virtual_in_bytes": host.virtual_bytes},
        }})
    }),
    // The heap is the budget of `--memory`. Nothing is ever collected, but tools need collectors and pools.
    ("jvm", |it, _| {
        let (memory, never) = (it.memory(), json!({"collection_count": 0, "collection_time_in_millis": 0}));
        json!({"jvm": {
            "uptime_in_millis": it.host.uptime_millis,
            "mem": {
                "heap_used_in_bytes": memory.bytes,
                "heap_used_percent": it.memory_percent(),
                "heap_max_in_bytes": memory.limit,
                "pools": {},
            },
            "gc": {"collectors": {"young": never, "old": never}},
        }})
    }),
    (
        "fs",
        |NodeReport { host, .. }, _| json!({"fs": {"total": disk(host.disk), "data": [merged(json!({"path": host.data_path}), disk(host.disk))]}}),
    ),
    ("breaker", |it, _| {
        let breakers = it.pools().map(|(name, pool)| {
            (name.to_owned(), json!({"limit_size_in_bytes": pool.limit, "estimated_size_in_bytes": pool.bytes}))
        });
        json!({"breakers": Map::from_iter(breakers)})
    }),
];

pub(super) fn routes() -> Routes {
    let mut routes = Routes::new();
    for path in ["/_nodes", "/_nodes/{nodes}", "/_nodes/{nodes}/{metric}", "/_nodes/{nodes}/info/{metric}"] {
        routes = routes.cluster(Right::Monitor, path, get(info));
    }
    for nodes in ["", "/{nodes}"] {
        for metrics in ["", "/{metric}", "/{metric}/{index_metric}"] {
            routes = routes.cluster(Right::Monitor, &format!("/_nodes{nodes}/stats{metrics}"), get(stats));
        }
    }
    routes
}

/// What every listing of nodes says of one.
pub(super) fn identity(node: &Member) -> Value {
    let mut attributes = Map::new();
    attributes.extend(node.zone.as_deref().map(|zone| ("zone".to_owned(), zone.into())));
    for (state, _) in
        [("draining", node.draining), ("stopping", node.presence == Presence::Stopping)].iter().filter(|it| it.1)
    {
        attributes.insert((*state).to_owned(), "true".into());
    }
    json!({
        "name": node.name,
        "transport_address": node.addresses.grpc,
        "host": node.host(),
        "ip": node.host(),
        "roles": roles(node),
        "attributes": attributes,
    })
}

pub(super) fn memory(memory: Space) -> Value {
    json!({
        "total_in_bytes": memory.total,
        "free_in_bytes": memory.available,
        "used_in_bytes": memory.used(),
        "free_percent": 100 - memory.used_percent(),
        "used_percent": memory.used_percent(),
    })
}

pub(super) fn disk(disk: Space) -> Value {
    json!({"total_in_bytes": disk.total, "available_in_bytes": disk.available})
}

async fn info(State(ops): Operations, State(dialect): State<Dialect>, mut params: Params) -> Answer {
    let (mut filters, mut metrics) = (params.list("nodes").unwrap_or_default(), params.list("metric"));
    // `_nodes/http` names a metric, and `_nodes/node-1` a node.
    if metrics.is_none() && chosen(Some(filters.clone()), INFO).is_ok() {
        metrics = Some(std::mem::take(&mut filters));
    }
    let parts = chosen(metrics, INFO)?;
    params.ignore(&["flat_settings"]);
    describe(&ops, &filters, params, |node, report| {
        let version = json!({
            "version": dialect.version(),
            "build_type": "shardfold",
            "build_hash": BUILD_HASH,
            "shardfold": {"version": report.host.version},
        });
        parts.iter().map(|(_, part)| part(node, report)).fold(merged(identity(node), version), merged)
    })
    .await
}

async fn stats(State(ops): Operations, mut params: Params) -> Answer {
    let filters = params.list("nodes").unwrap_or_default();
    let (parts, sections) = (chosen(params.list("metric"), STATISTICS)?, Sections::named(params.list("index_metric"))?);
    params.choice("level", &[("node", ())])?;
    describe(&ops, &filters, params, |node, report| {
        let head = merged(json!({"timestamp": report.host.timestamp_millis}), identity(node));
        parts.iter().map(|(_, part)| part(report, &sections)).fold(head, merged)
    })
    .await
}

async fn describe(
    ops: &Ops,
    filters: &[String],
    mut params: Params,
    describe: impl Fn(&Member, &NodeReport) -> Value,
) -> Answer {
    let timeout = timeout(&mut params, ANSWER_TIME)?;
    params.finish()?;
    let replies = ops.reports(ops.nodes(filters)?, timeout).await;
    let answered = replies.iter().filter_map(|reply| Some((&reply.node, reply.answer.as_ref().ok()?)));
    let nodes: Map<_, _> = answered.map(|(node, report)| (node.id.to_string(), describe(node, report))).collect();
    ok(&json!({"_nodes": nodes_header(&replies), "cluster_name": CLUSTER_NAME, "nodes": nodes}))
}
