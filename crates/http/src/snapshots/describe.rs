//! Snapshots and restores as answers show them.

use serde_json::{Value, json};
use shardfold_backup::{RestoreRecord, ShardStage, ShardSummary, SnapshotState, Summary, Volume};
use shardfold_model::date::{DateFormat, Zone};
use shardfold_model::index::is_system_name;

pub(super) fn brief(summary: &Summary) -> Value {
    let indices: Vec<_> = summary.user_indices().collect();
    json!({"snapshot": summary.name, "uuid": summary.uuid, "indices": indices, "data_streams": [], "state": summary.state})
}

pub(super) fn snapshot(summary: &Summary) -> Value {
    let failures = summary.shards().filter_map(|(index, shard, ShardSummary { reason, .. })| {
        Some(json!({"index": index, "shard_id": shard, "reason": reason.as_ref()?, "status": "INTERNAL_SERVER_ERROR"}))
    });
    let ended_millis = summary.ended_millis().unwrap_or(0);
    let details = json!({
        "include_global_state": summary.include_global_state,
        "metadata": summary.metadata,
        "reason": summary.reason,
        "start_time": date(summary.started_millis),
        "start_time_in_millis": summary.started_millis,
        "end_time": date(ended_millis),
        "end_time_in_millis": ended_millis,
        "duration_in_millis": summary.took_millis(),
        "failures": failures.collect::<Value>(),
        "shards": {
            "total": summary.shards().count(),
            "failed": summary.count(ShardStage::Failure),
            "successful": summary.count(ShardStage::Done),
        },
    });
    joined([brief(summary), details])
}

pub(super) fn status(repository: &str, summary: &Summary) -> Value {
    let indices = summary.indices.iter().map(|(name, index)| {
        let shards = index.shards.iter().enumerate().map(|(number, shard)| {
            let stats = stats([shard].into_iter());
            (number.to_string(), joined([json!({"stage": shard.stage, "stats": stats, "reason": shard.reason})]))
        });
        let (counts, stats) = (counts(index.shards.iter()), stats(index.shards.iter()));
        (name, json!({"shards_stats": counts, "stats": stats, "shards": shards.collect::<Value>()}))
    });
    let shards = summary.shards().map(|(_, _, shard)| shard);
    json!({
        "snapshot": summary.name,
        "repository": repository,
        "uuid": summary.uuid,
        "state": if summary.state == SnapshotState::InProgress { json!("STARTED") } else { json!(summary.state) },
        "include_global_state": summary.include_global_state,
        "shards_stats": counts(shards.clone()),
        "stats": stats(shards),
        "indices": indices.collect::<Value>(),
    })
}

pub(super) fn restore(record: &RestoreRecord) -> Value {
    joined([json!({
        "repository": record.repository,
        "snapshot": record.snapshot,
        "indices": record.indices.keys().filter(|name| !is_system_name(name)).collect::<Vec<_>>(),
        "state": if record.failure.is_some() { SnapshotState::Failed } else { SnapshotState::InProgress },
        "reason": record.failure,
        "start_time_in_millis": record.started_millis,
    })])
}

fn counts<'a>(shards: impl Iterator<Item = &'a ShardSummary> + Clone) -> Value {
    let count = |stage| shards.clone().filter(|shard| shard.stage == stage).count();
    json!({
        "initializing": count(ShardStage::Init),
        "started": count(ShardStage::Started),
        "finalizing": 0,
        "done": count(ShardStage::Done),
        "failed": count(ShardStage::Failure),
        "total": shards.clone().count(),
    })
}

fn stats<'a>(shards: impl Iterator<Item = &'a ShardSummary> + Clone) -> Value {
    let begun = shards.filter(|shard| shard.stage != ShardStage::Init);
    let start = begun.clone().map(|shard| shard.started_millis).min().unwrap_or(0);
    let end = begun.clone().map(|shard| shard.started_millis.saturating_add(shard.took_millis)).max().unwrap_or(0);
    json!({
        "incremental": begun.clone().map(|shard| shard.incremental).sum::<Volume>(),
        "total": begun.map(|shard| shard.total).sum::<Volume>(),
        "start_time_in_millis": start,
        "time_in_millis": end.saturating_sub(start),
    })
}

fn date(millis: i64) -> String {
    DateFormat::default().print(millis, &Zone::UTC)
}

/// The members of these objects that are not null.
fn joined<const N: usize>(objects: [Value; N]) -> Value {
    let members = objects.iter().filter_map(Value::as_object).flatten();
    members.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, value.clone())).collect()
}
