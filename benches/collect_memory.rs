//! The heap that one request takes in each collect mode, on two nested terms of high cardinality.
//!
//! Runs a whole node in this process, and counts at the allocator.

use std::time::Instant;

use anyhow::{Result, ensure};
use peak_alloc::PeakAlloc;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use shardfold::{Node, ServeArgs};

const DOCUMENTS: usize = 2_000_000;
const BULK_DOCUMENTS: usize = 20_000;
const USERS: f64 = 100_000.0;
const PATHS: f64 = 50_000.0;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

fn main() -> Result<()> {
    let (runtime, data) = (tokio::runtime::Runtime::new()?, tempfile::tempdir()?);
    let any_port = Some("127.0.0.1:0".parse()?);
    let args = ServeArgs { data: Some(data.path().into()), http: any_port, grpc: any_port, ..ServeArgs::default() };
    let node = runtime.block_on(Node::start(args.resolve()?))?;
    let index = format!("http://{}/visits", node.http_address);
    load(&index)?;

    println!("| collect_mode | peak heap, MB | ms |\n|---|--:|--:|");
    let (depth_bytes, depth_answer) = measure(&index, "depth_first")?;
    let (breadth_bytes, breadth_answer) = measure(&index, "breadth_first")?;
    ensure!(depth_answer == breadth_answer, "the modes disagree");
    println!("breadth-first takes {:.1}% of depth-first's memory", 100.0 * breadth_bytes as f64 / depth_bytes as f64);
    runtime.block_on(node.shutdown())
}

fn load(index: &str) -> Result<()> {
    let properties = json!({"user": {"type": "keyword"}, "path": {"type": "keyword"}});
    ureq::put(index).send_json(json!({"settings": {"number_of_shards": 2}, "mappings": {"properties": properties}}))?;
    let mut rng = StdRng::seed_from_u64(1);
    let mut skewed = |distinct: f64| (rng.random::<f64>().powi(2) * distinct) as u32;
    for _ in 0..DOCUMENTS / BULK_DOCUMENTS {
        let visits = (0..BULK_DOCUMENTS)
            .map(|_| json!({"user": format!("u{}", skewed(USERS)), "path": format!("/{}", skewed(PATHS))}));
        let body: String = visits.map(|visit| format!("{{\"index\":{{}}}}\n{visit}\n")).collect();
        ureq::post(format!("{index}/_bulk")).send(body)?;
    }
    // Merges and flushes in the background would be counted too.
    for task in ["_refresh", "_forcemerge?max_num_segments=1", "_flush"] {
        ureq::post(format!("{index}/{task}")).send_empty()?;
    }
    Ok(())
}

/// The most that the heap grew during the request, and the answer.
fn measure(index: &str, mode: &str) -> Result<(usize, Value)> {
    let paths = json!({"paths": {"terms": {"field": "path", "size": 5}}});
    let users = json!({"terms": {"field": "user", "size": 10, "collect_mode": mode}, "aggs": paths});
    let search = || -> Result<Value> {
        let mut response =
            ureq::post(format!("{index}/_search")).send_json(json!({"size": 0, "aggs": {"users": users}}))?;
        Ok(response.body_mut().read_json::<Value>()?["aggregations"].take())
    };
    // The first run fills the column cache, and its state is freed a moment after it answers.
    search()?;
    std::thread::sleep(std::time::Duration::from_secs(2));
    HEAP.reset_peak_usage();
    let (before, start) = (HEAP.current_usage(), Instant::now());
    let answer = search()?;
    let (bytes, millis) = (HEAP.peak_usage() - before, start.elapsed().as_secs_f64() * 1e3);
    println!("| {mode} | {:.1} | {millis:.1} |", bytes as f64 / 1e6);
    Ok((bytes, answer))
}
