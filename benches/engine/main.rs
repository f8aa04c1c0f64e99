//! The kernels and reduce, each beside tantivy's own aggregations on the same events and on one core.
//!
//! `cargo bench --bench engine -- [FILTER]`

mod baseline;
#[path = "../support/mod.rs"]
mod support;

use anyhow::{Result, ensure};
use baseline::TantivyShard;
use criterion::{Criterion, Throughput};
use serde_json::{Value, json};
use shardfold_agg_core::search::Matches;
use shardfold_loadtest::{EventOptions, Events};
use support::{MemoryShard, Recording, events, is_timed, limits, metric, reduce_cases, request, terms};

const REDUCED_SHARDS: u64 = 16;
const BULK_EVENTS: u64 = 10_000;

fn main() -> Result<()> {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let rows = if is_timed() { 2_000_000 } else { 20_000 };
    kernels(&mut criterion, rows)?;
    reduce(&mut criterion, rows / REDUCED_SHARDS)?;
    generator(&mut criterion);
    criterion.final_summary();
    Ok(())
}

/// From a shard's columns to its partial state.
fn kernels(criterion: &mut Criterion, rows: u64) -> Result<()> {
    let (ours, theirs) = (MemoryShard::new(events(0, 1, rows))?, TantivyShard::new(events(0, 1, rows))?);
    for (name, aggs) in kernel_cases() {
        let (our_request, their_request) = (request(&aggs)?, serde_json::from_value(aggs.clone())?);
        let (our_json, _) = Recording::new(&aggs, std::slice::from_ref(&ours))?.replay()?;
        let their_json = baseline::reduce(&their_request, &[theirs.answer(&their_request)?])?;
        let counts =
            [doc_counts(&serde_json::from_slice(&our_json)?), doc_counts(&serde_json::from_slice(&their_json)?)];
        ensure!(counts[0] == counts[1], "the engines count different documents in {name}");

        let mut group = criterion.benchmark_group(format!("kernels/{name}"));
        group.throughput(Throughput::Elements(rows));
        group.bench_function("shardfold", |timer| {
            timer.iter(|| Matches::find(&our_request, ours.clone(), 0, limits()).unwrap().collect(1).unwrap());
        });
        group.bench_function("tantivy", |timer| timer.iter(|| theirs.collect(&their_request).unwrap()));
    }
    Ok(())
}

/// From the shards' encoded states to JSON. tantivy merges truncated lists once, where shardfold refines them.
fn reduce(criterion: &mut Criterion, rows_per_shard: u64) -> Result<()> {
    let shards = || (0..REDUCED_SHARDS).map(|shard| events(shard, REDUCED_SHARDS, rows_per_shard));
    let ours = shards().map(MemoryShard::new).collect::<Result<Vec<_>, _>>()?;
    let theirs = shards().map(TantivyShard::new).collect::<Result<Vec<_>>>()?;
    for (name, aggs) in reduce_cases() {
        let (recording, their_request) = (Recording::new(&aggs, &ours)?, serde_json::from_value(aggs)?);
        let answers = theirs.iter().map(|shard| shard.answer(&their_request)).collect::<Result<Vec<_>>>()?;

        let mut group = criterion.benchmark_group(format!("reduce/{name}"));
        group.throughput(Throughput::Elements(REDUCED_SHARDS));
        group.bench_function("shardfold", |timer| timer.iter(|| recording.replay().unwrap()));
        group.bench_function("tantivy", |timer| timer.iter(|| baseline::reduce(&their_request, &answers).unwrap()));
    }
    Ok(())
}

/// What `shardfold loadtest` spends on making events.
fn generator(criterion: &mut Criterion) {
    let (events, mut group) = (Events::new(EventOptions::default()), criterion.benchmark_group("generator"));
    group.throughput(Throughput::Elements(BULK_EVENTS));
    group.bench_function("bulk", |timer| timer.iter(|| events.bulk(0..BULK_EVENTS)));
}

fn kernel_cases() -> Vec<(&'static str, Value)> {
    let hourly = |aggs| json!({"hours": {"date_histogram": {"field": "ts", "fixed_interval": "1h"}, "aggs": aggs}});
    let ranges = json!([{"to": 1_000}, {"from": 1_000, "to": 9_000}, {"from": 9_000}]);
    vec![
        ("stats", metric("stats", "latency")),
        ("sum", metric("sum", "bytes")),
        ("percentiles", metric("percentiles", "latency")),
        ("cardinality", metric("cardinality", "user")),
        ("terms_few", terms("service", 10, json!({}))),
        ("terms_many", terms("user", 10, json!({}))),
        ("terms_numeric", terms("status", 10, json!({}))),
        ("terms_stats", terms("host", 10, metric("stats", "latency"))),
        ("terms_percentiles", terms("service", 10, metric("percentiles", "latency"))),
        ("terms_cardinality", terms("region", 12, metric("cardinality", "user"))),
        ("three_levels", terms("region", 12, terms("service", 50, terms("status", 20, metric("sum", "bytes"))))),
        ("hourly", hourly(json!({}))),
        ("hourly_by_level", hourly(terms("level", 5, json!({})))),
        ("histogram", json!({"sizes": {"histogram": {"field": "bytes", "interval": 10_000, "min_doc_count": 1}}})),
        ("range", json!({"sizes": {"range": {"field": "bytes", "ranges": ranges}, "aggs": metric("avg", "latency")}})),
    ]
}

/// The sum of every count in an answer, which shows that both engines did the same work.
fn doc_counts(answer: &Value) -> u64 {
    match answer {
        Value::Array(items) => items.iter().map(doc_counts).sum(),
        Value::Object(members) => {
            let own: u64 = ["doc_count", "count"].iter().filter_map(|name| members.get(*name)?.as_u64()).sum();
            own + members.values().map(doc_counts).sum::<u64>()
        }
        _ => 0,
    }
}
