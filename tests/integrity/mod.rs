//! A flipped byte gives the right answers or an error that names its file, and is always found.
//!
//! `FLIP_SEEDS=0..20` runs more seeds.

mod cluster;
#[cfg(feature = "sql")]
mod every_file;
mod single;

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Client, files_under};

const DOCUMENTS: u64 = 6_000;

fn seeds() -> Range<u64> {
    let seeds = std::env::var("FLIP_SEEDS").unwrap_or("0..1".into());
    let (first, end) = seeds.split_once("..").expect("FLIP_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Makes the index `logs`, of one segment in which every part has pages of its own.
fn add_logs(client: &Client, replicas: u32) {
    let properties = json!({"n": {"type": "long"}, "key": {"type": "keyword"}, "text": {"type": "text"}});
    let settings = json!({"number_of_replicas": replicas, "refresh_interval": "-1"});
    client.put("/logs", &json!({"mappings": {"properties": properties}, "settings": settings}));
    let line = |id: u64| {
        let noise = id.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let document =
            json!({"n": noise >> 12, "key": format!("{noise:x}"), "text": format!("line {id} of {}", noise % 9973)});
        format!("{}\n{document}\n", json!({"index": {"_id": id.to_string()}}))
    };
    assert!(client.request("POST", "/logs/_bulk", &(0..DOCUMENTS).map(line).collect::<String>()).is_success());
    client.post("/logs/_forcemerge?max_num_segments=1", &json!({}));
    client.post("/logs/_refresh", &json!({}));
}

/// Each reads other parts of the segment. An answer is the error, if there is one.
fn ask_logs(client: &Client) -> Vec<Value> {
    let searches = [
        json!({"size": 0, "aggs": {"n": {"stats": {"field": "n"}}}}),
        json!({"size": 0, "aggs": {"keys": {"terms": {"field": "key", "order": {"_key": "desc"}}}}}),
        json!({"size": 0, "query": {"prefix": {"key": "a"}}}),
        json!({"size": 0, "query": {"match_phrase": {"text": "line 77 of"}}}),
        json!({"query": {"ids": {"values": (0..DOCUMENTS).step_by(101).map(|id| id.to_string()).collect::<Value>()}},
               "size": 100, "version": true, "seq_no_primary_term": true}),
    ];
    let ask = |search: &Value| {
        let mut answer = client.request("POST", "/logs/_search", &search.to_string()).body;
        answer["took"].take();
        answer
    };
    searches.iter().map(ask).chain([client.request("GET", "/logs/_doc/4321", "").body]).collect()
}

/// The largest of a node's files whose name ends so.
fn find_file(data: &Path, end: &str) -> PathBuf {
    let files = files_under(data).into_iter().filter(|file| name(file).ends_with(end));
    files.max_by_key(|file| file.metadata().map_or(0, |found| found.len())).unwrap()
}

fn name(file: &Path) -> &str {
    file.file_name().unwrap().to_str().unwrap()
}

fn scrub_often(client: &Client) {
    client.put("/_cluster/settings", &json!({"persistent": {"cluster.scrub.interval": "1s"}}));
}

fn metric(client: &Client, name: &str) -> f64 {
    let metrics = client.get("/metrics");
    let value = metrics.as_str().unwrap().lines().find_map(|line| line.strip_prefix(&format!("shardfold_{name} ")));
    value.unwrap().parse().unwrap()
}
