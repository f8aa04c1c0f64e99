//! Times every kind of aggregation on shardfold and on OpenSearch, on the same million generated orders.
//!
//! `cargo bench --bench beside_opensearch -- SHARDFOLD_URL OPENSEARCH_URL [NAME…]` uses the index `bench-orders` on
//! both servers, and loads it if it is not there.

mod orders;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};
use ureq::Agent;

const RUNS: usize = 7;
const WARM_UP: Duration = Duration::from_millis(700);

struct Index {
    agent: Agent,
    url: String,
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [ours, theirs, names @ ..] = &arguments[..] else { bail!("give the URLs of shardfold and of OpenSearch") };
    let [ours, theirs] = [ours, theirs].map(|server| Index::on(server));
    ours.load(false)?;
    theirs.load(true)?;

    let cases: Map<String, Value> = serde_json::from_str(include_str!("aggregations.json"))?;
    let mut speedups = Vec::new();
    println!("| median ms | shardfold | OpenSearch | speed-up |\n|---|--:|--:|--:|");
    for (name, case) in cases.iter().filter(|(name, _)| names.is_empty() || names.contains(name)) {
        let millis = ours.time(&case["aggs"]).with_context(|| format!("shardfold fails on {name}"))?;
        // A few aggregations are Elasticsearch's alone, and name the nearest one that OpenSearch has.
        match theirs.time(case.get("opensearch").unwrap_or(&case["aggs"])) {
            Ok(peer_millis) => {
                speedups.push((peer_millis / millis, name));
                println!("| {name} | {millis:.1} | {peer_millis:.1} | {:.1}x |", peer_millis / millis);
            }
            Err(error) => println!("| {name} | {millis:.1} | {error:.60} | |"),
        }
    }
    let mean = (speedups.iter().map(|(speedup, _)| speedup.ln()).sum::<f64>() / speedups.len() as f64).exp();
    let (worst, name) =
        speedups.iter().min_by(|left, right| left.0.total_cmp(&right.0)).context("nothing was timed")?;
    println!("geometric mean {mean:.1}x, worst {worst:.1}x ({name})");
    Ok(())
}

impl Index {
    fn on(server: &str) -> Self {
        let agent = Agent::config_builder().http_status_as_error(false).build().new_agent();
        Self { agent, url: format!("{}/bench-orders", server.trim_end_matches('/')) }
    }

    fn load(&self, force_merge: bool) -> Result<()> {
        let count = self.post("_count", "{}").ok().and_then(|answer| serde_json::from_slice::<Value>(&answer).ok());
        if count.is_some_and(|answer| answer["count"] == orders::DOCUMENTS) {
            return Ok(());
        }
        self.agent.delete(&self.url).call()?;
        let settings = json!({"number_of_shards": 2, "number_of_replicas": 0});
        let created =
            self.agent.put(&self.url).send_json(json!({"settings": settings, "mappings": orders::mapping()}))?;
        ensure!(created.status().is_success(), "cannot create {}", self.url);
        for bulk in orders::bulks() {
            ensure!(self.post("_bulk?filter_path=errors", &bulk)? == br#"{"errors":false}"#, "a document was refused");
        }
        if force_merge {
            self.post("_forcemerge?max_num_segments=1", "")?;
        }
        self.post("_refresh", "").map(drop)
    }

    fn time(&self, aggs: &Value) -> Result<f64> {
        let body = json!({"size": 0, "track_total_hits": false, "aggs": aggs}).to_string();
        let run = || {
            let start = Instant::now();
            self.post("_search?request_cache=false&allow_partial_search_results=false", &body)?;
            anyhow::Ok(start.elapsed().as_secs_f64() * 1e3)
        };
        run()?;
        let start = Instant::now();
        while start.elapsed() < WARM_UP {
            run()?;
        }
        let mut millis = (0..RUNS).map(|_| run()).collect::<Result<Vec<_>>>()?;
        millis.sort_by(f64::total_cmp);
        Ok(millis[RUNS / 2])
    }

    fn post(&self, path: &str, body: &str) -> Result<Vec<u8>> {
        let mut response =
            self.agent.post(format!("{}/{path}", self.url)).content_type("application/json").send(body)?;
        let answer = response.body_mut().read_to_vec()?;
        ensure!(response.status().is_success(), "{}", String::from_utf8_lossy(&answer));
        Ok(answer)
    }
}
