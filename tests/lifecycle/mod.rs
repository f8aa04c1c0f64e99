//! The end of an index: deletion, retention, and both on a full disk.

mod deletion;
mod full_disk;
mod readers;
mod retention;

use serde_json::json;

use crate::support::{Client, wait_until};

/// Persists the count of `events*`, whose documents have a time in `at`.
fn persist_events(client: &Client) {
    let template = json!({"mappings": {"properties": {"at": {"type": "date"}}}});
    client.put("/_index_template/events", &json!({"index_patterns": ["events*"], "template": template}));
    let aggs = json!({"last": {"max": {"field": "at"}}});
    let definition = json!({"index": "events*", "time_field": "at", "interval": "1h", "aggs": aggs});
    client.put("/_persisted/events/hourly", &definition);
}

fn persisted_count(client: &Client) -> u64 {
    let answer = client.post("/_persisted/events/hourly/_read", &json!({"span": "all"}));
    answer["buckets"][0]["doc_count"].as_u64().unwrap()
}

fn exists(client: &Client, index: &str) -> bool {
    client.request("HEAD", &format!("/{index}"), "").status == 200
}

fn wait_until_deleted(client: &Client, index: &str) {
    wait_until(&format!("the deletion of {index}"), || !exists(client, index));
}
