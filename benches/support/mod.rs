//! Generated events as columns in memory, so that the engine is timed without storage or a network.

mod recording;
mod shard;

pub use recording::{Recording, reduce_cases};
pub use shard::MemoryShard;

use std::sync::Arc;

use serde_json::{Value, json};
use shardfold_agg_core::limits::{Limits, MemoryPool};
use shardfold_agg_core::search::{SearchOptions, SearchRequest};
use shardfold_loadtest::{EventOptions, Events};
use shardfold_model::Result;
use shardfold_model::mapping::Mapping;

/// As in the server.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `cargo bench` passes `--bench`. Without it, as under `cargo test --benches`, a run only shows that the code works.
pub fn is_timed() -> bool {
    std::env::args().any(|argument| argument == "--bench")
}

/// The JSON of the events that one of `shards` holds.
pub fn events(shard: u64, shards: u64, rows_per_shard: u64) -> impl Iterator<Item = String> {
    let events = Events::new(EventOptions { rows: shards * rows_per_shard, ..EventOptions::default() });
    (0..rows_per_shard).map(move |row| {
        let mut json = String::new();
        events.write(row * shards + shard, &mut json);
        json
    })
}

pub fn request(aggs: &Value) -> Result<Arc<SearchRequest>> {
    let options = SearchOptions { now: 0, max_buckets: 65_535, max_result_window: 10_000 };
    let mapping = Arc::new(Mapping::parse(&Events::mapping())?);
    SearchRequest::parse(json!({"size": 0, "aggs": aggs}), &[mapping], options).map(Arc::new)
}

pub fn limits() -> Limits {
    Limits::new(MemoryPool::new(1 << 40), None)
}

pub fn terms(field: &str, size: u32, aggs: Value) -> Value {
    json!({field: {"terms": {"field": field, "size": size}, "aggs": aggs}})
}

pub fn metric(kind: &str, field: &str) -> Value {
    json!({kind: {kind: {"field": field}}})
}
