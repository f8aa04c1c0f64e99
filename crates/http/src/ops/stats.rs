//! `_stats`, and the sections of figures that the statistics of nodes share with it.

use axum::extract::State;
use axum::routing::get;
use serde_json::{Map, Value, json};
use shardfold_cluster::Right;
use shardfold_metrics::Reading;
use shardfold_model::Result;
use shardfold_ops::ShardCopy;
use shardfold_wire::Figures;

use super::health::Level;
use super::{ANSWER_TIME, Operations, Selection, chosen, merged, timeout};
use crate::Routes;
use crate::answer::{Answer, Cause, ok};
use crate::params::Params;

type Section = (&'static str, fn(&Figures) -> Value);

const SECTIONS: &[Section] = &[
    ("docs", |it| json!({"docs": {"count": it.docs, "deleted": it.deleted_docs}})),
    ("store", |it| json!({"store": {"size_in_bytes": it.disk_bytes}})),
    ("indexing", |Figures { activity, .. }| {
        json!({"indexing": {
            "index_total": activity.indexed,
            "index_time_in_millis": millis(activity.writes),
            "index_current": activity.writes.current,
            "index_failed": activity.refused,
            "delete_total": activity.deleted,
        }})
    }),
    ("get", |it| json!({"get": work(it.activity.gets, ["total", "time_in_millis", "current"])})),
    (
        "search",
        |it| json!({"search": work(it.activity.queries, ["query_total", "query_time_in_millis", "query_current"])}),
    ),
    ("merge", |it| json!({"merges": work(it.activity.merges, UPKEEP)})),
    ("refresh", |it| json!({"refresh": work(it.activity.refreshes, UPKEEP)})),
    ("flush", |it| json!({"flush": work(it.activity.flushes, UPKEEP)})),
    ("segments", |it| json!({"segments": {"count": it.segments}})),
    ("translog", |it| json!({"translog": {"size_in_bytes": it.log_bytes}})),
    ("replication", |it| json!({"replication": {"lag_operations": it.lag}})),
];
const UPKEEP: [&str; 3] = ["total", "total_time_in_millis", "current"];

/// The sections that a request asks for.
pub(super) struct Sections(Vec<&'static Section>);

pub(super) fn routes() -> Routes {
    let paths = ["/_stats", "/_stats/{metric}", "/{index}/_stats", "/{index}/_stats/{metric}"];
    paths.into_iter().fold(Routes::new(), |routes, path| routes.indices(Right::Monitor, path, get(stats)))
}

/// The sums over the primaries, and over all copies.
pub(super) fn sums<'a>(copies: impl Iterator<Item = &'a ShardCopy> + Clone) -> (Figures, Figures) {
    let primaries = copies.clone().filter(|copy| copy.is_primary);
    (primaries.filter_map(|copy| copy.figures).sum(), copies.filter_map(|copy| copy.figures).sum())
}

/// The `_shards` of an answer.
pub(super) fn shards_header<'a>(copies: impl Iterator<Item = &'a ShardCopy> + Clone) -> Value {
    let failure = |copy: &ShardCopy| {
        let (error, node) = (copy.failure()?, copy.node.as_ref().map(|node| &node.id));
        Some(json!({"shard": copy.shard, "index": error.index, "node": node, "reason": Cause::from(error)}))
    };
    let failures: Vec<_> = copies.clone().filter_map(failure).collect();
    let (total, successful) =
        (copies.clone().map(|copy| copy.count).sum::<u64>(), copies.filter(|copy| copy.is_active()).count());
    let mut header = json!({"total": total, "successful": successful, "failed": failures.len()});
    if !failures.is_empty() {
        header["failures"] = failures.into();
    }
    header
}

impl Sections {
    pub(super) fn named(names: Option<Vec<String>>) -> Result<Self> {
        chosen(names, SECTIONS).map(Self)
    }

    pub(super) fn of(&self, figures: &Figures) -> Value {
        self.0.iter().map(|(_, section)| section(figures)).fold(json!({}), merged)
    }

    fn of_all<'a>(&self, copies: impl Iterator<Item = &'a ShardCopy> + Clone) -> Value {
        let (primaries, total) = sums(copies);
        json!({"primaries": self.of(&primaries), "total": self.of(&total)})
    }

    fn of_copy(&self, copy: &ShardCopy) -> Option<Value> {
        let routing = json!({"routing": {
            "state": copy.state.name(),
            "primary": copy.is_primary,
            "node": copy.node.as_ref()?.id,
            "relocating_node": copy.moving_to.as_ref().map(|node| &node.id),
        }});
        Some(merged(routing, self.of(&copy.figures?)))
    }
}

async fn stats(State(ops): Operations, mut params: Params) -> Answer {
    let selection = Selection::read(&mut params)?;
    // Spares the nodes a request that is refused anyway.
    selection.resolve(&ops.metadata.snapshot())?;
    let sections = Sections::named(params.list("metric"))?;
    let (level, timeout) = (Level::read(&mut params)?.unwrap_or(Level::Indices), timeout(&mut params, ANSWER_TIME)?);
    params.ignore(&["forbid_closed_indices", "include_unloaded_segments"]);
    params.finish()?;

    let survey = ops.survey(timeout).await?;
    let (mut all, mut by_index) = (Vec::new(), Map::new());
    for index in selection.resolve(&survey.metadata)? {
        let shards = survey.copies(&index);
        let mut report = merged(json!({"uuid": index.definition.uuid}), sections.of_all(shards.iter().flatten()));
        for (shard, copies) in shards.iter().enumerate().filter(|_| level == Level::Shards) {
            report["shards"][shard.to_string()] = copies.iter().filter_map(|copy| sections.of_copy(copy)).collect();
        }
        by_index.insert(index.name().to_owned(), report);
        all.extend(shards.into_iter().flatten());
    }
    let mut answer = json!({"_shards": shards_header(all.iter()), "_all": sections.of_all(all.iter())});
    if level != Level::Cluster {
        answer["indices"] = by_index.into();
    }
    ok(&answer)
}

fn work(reading: Reading, [total, time, current]: [&str; 3]) -> Value {
    json!({total: reading.total, time: millis(reading), current: reading.current})
}

fn millis(reading: Reading) -> u64 {
    reading.nanos / 1_000_000
}
