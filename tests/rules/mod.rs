//! Rules: their functions by replay, their schedule on a clock that the test moves, and real crashes.

mod clocked;
mod failures;
mod random;
mod scale;
mod schedule;
mod webhooks;

use serde_json::{Value, json};

use crate::support::Client;

/// 2016-01-01T00:00Z.
const T: i64 = 1_451_606_400_000;

fn at(seconds: i64) -> i64 {
    T + seconds * 1000
}

fn create_events(client: &Client, shards: u32) {
    let properties = json!({"ts": {"type": "date"}, "host": {"type": "keyword"}, "bytes": {"type": "long"}});
    client.put("/events", &json!({"settings": {"number_of_shards": shards}, "mappings": {"properties": properties}}));
}

/// Adds events of a second after `T`, a host and bytes.
fn send(client: &Client, events: &[(i64, &str, i64)]) {
    client.bulk(
        "events",
        events.iter().map(|(second, host, bytes)| json!({"ts": at(*second), "host": host, "bytes": bytes})),
    );
}

/// Fires for a host with 100 bytes in a minute, unless `changes` say otherwise.
fn rule(changes: Value) -> Value {
    let mut rule = json!({
        "index": "events*", "time_field": "ts", "group_by": ["host"], "window": "1m",
        "metrics": {"total": {"function": "sum", "field": "bytes"}}, "condition": "total >= 100",
    });
    rule.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    rule
}

/// The stored firings of a rule, by window and then by group.
fn firings(client: &Client, rule: &str) -> Vec<Value> {
    client.post("/rule-firings/_refresh", &json!({}));
    let answer = client.post("/rule-firings/_search", &json!({"size": 10_000, "query": {"term": {"rule": rule}}}));
    in_order(answer["hits"]["hits"].as_array().unwrap().iter().map(|hit| hit["_source"].clone()).collect())
}

fn replay(client: &Client, rule: &str, start: i64, end: i64) -> Vec<Value> {
    let answer = client.post(&format!("/_rules/{rule}/_test"), &json!({"start": start, "end": end}));
    in_order(answer["firings"].as_array().unwrap().clone())
}

fn in_order(mut firings: Vec<Value>) -> Vec<Value> {
    firings
        .sort_by_key(|firing| (firing["window_end"].as_i64(), firing["group"].to_string(), firing["kind"].to_string()));
    firings
}

/// Each as `HOST@SECOND`, where its window ends, followed by its kind if it has one.
fn brief(firings: &[Value]) -> Vec<String> {
    let brief = |firing: &Value| {
        let (host, kind) = (firing["group"]["host"].as_str().unwrap_or(""), firing["kind"].as_str().unwrap_or(""));
        format!("{host}@{} {kind}", (firing["window_end"].as_i64().unwrap() - T) / 1000).trim_end().to_owned()
    };
    firings.iter().map(brief).collect()
}
