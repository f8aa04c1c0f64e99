//! The documents that come of lines, and what happens to them when nodes stop and indices fail.

use std::os::unix::net::UnixDatagram;

use serde_json::json;

use super::{ENDLESS, Node, QUICK};
use crate::support::{Cluster, assert_matches, wait_until};

#[test]
fn each_type_becomes_its_documents() {
    let node = Node::start(&format!("{QUICK}hist_config = ['max', 0.5]"));
    node.send(
        "c:1:2|c|#host:web,service:shop,service.name:cart,bare,zone:b,zone:a\ng:-2|g\ns:a|s\nh:1:3|ms\nd:7|d|@0.25\n\
         old:5|c|T1500000003\n_e{5,7}:Hello|a\\nshop|#env:prod\n_sc|db|2|h:web|m:no answer",
    );
    let tags = json!({"bare": "", "host": "web", "service": "shop", "service.name": "cart", "zone": ["a", "b"]});
    let expected = json!([
        {"metric": "c", "entity": "web", "tags": tags, "value": 3.0, "count": 3.0, "type": "counter"},
        {"metric": "d", "value": 7.0, "count": 4.0, "sum": 28.0, "sketch": {"values": [7.0], "counts": [4]}},
        {"metric": "g", "entity": "unknown", "value": -2.0, "count": "$absent"},
        {"metric": "h.50percentile", "value": 1.0},
        {"metric": "h.max", "value": 3.0},
        {"metric": "old", "@timestamp": "2017-07-14T02:40:03Z", "count": 5.0},
        {"metric": "s", "value": 1.0},
    ]);
    assert_matches(&node.documents("series*", &["metric"], 7), &expected);
    let query = "tags.service:shop AND tags.service.name:cart AND tags.zone:a AND _exists_:tags.bare";
    assert_eq!(node.get(&format!("/series-statsd-*/_count?q={query}"))["count"], 1);
    assert_eq!(node.get("/series-statsd-2017/_count")["count"], 1);
    let expected = json!([
        {"type": "event", "title": "Hello", "text": "a\nshop", "tags": {"env": "prod"}},
        {"type": "service_check", "name": "db", "status": 2, "entity": "web", "message": "no answer"},
    ]);
    assert_matches(&node.documents("statsd-events-*", &["type"], 2), &expected);
}

#[test]
fn two_parts_of_a_window_add_up_across_a_restart() {
    let mut node = Node::start(&format!("{ENDLESS}flush_open_windows = true"));
    for (host, values) in [("a", 1..=3_000), ("b", 3_001..=10_000)] {
        let values: Vec<String> = values.map(|value| value.to_string()).collect();
        node.send(&format!("c:5|c\ng:1|g\nd:{}|d|#host:{host}", values.join(":")));
        assert!(node.terminate().success());
        node.restart();
    }
    node.documents("series*", &["metric"], 6);
    assert_matches(&node.aggregate("c", &json!({"n": {"sum": {"field": "count"}}})), &json!({"n": {"value": 10.0}}));
    let percentiles = |field| json!({"percentiles": {"field": field, "percents": [0, 10, 50, 99, 100]}});
    let found = node.aggregate("d", &json!({"value": percentiles("value"), "sketch": percentiles("sketch")}));
    node.put("/raw", &json!({"mappings": {"properties": {"value": {"type": "double"}}}}));
    node.bulk("raw", (1..=10_000).map(|value| json!({"value": value})));
    let raw =
        node.post("/raw/_search", &json!({"aggs": {"value": percentiles("value"), "sketch": percentiles("value")}}));
    assert_eq!(found, raw["aggregations"]);
}

#[test]
fn two_nodes_that_flush_one_context_overwrite_nothing() {
    let Some(mut cluster) = Cluster::start(0) else { return };
    let sockets = ["a", "b"].map(|name| cluster.folder().join(name));
    sockets.iter().for_each(|socket| _ = cluster.add(&["--statsd-socket", socket.to_str().unwrap()]));
    for (socket, value) in sockets.iter().zip([1, 3]) {
        let lines = ["c", "g", "d"].map(|kind| format!("{kind}:{value}|{kind}|#new:tag|T1500000000")).join("\n");
        UnixDatagram::unbound().unwrap().send_to(lines.as_bytes(), socket).unwrap();
    }
    wait_until("both flushes", || cluster.client().try_get("/series*/_count").is_ok_and(|found| found["count"] == 6));
    let aggs =
        json!({"n": {"sum": {"field": "count"}}, "p": {"percentiles": {"field": "value", "percents": [0, 100]}}});
    let search = json!({"aggs": {"metrics": {"terms": {"field": "metric"}, "aggs": aggs}}});
    let bucket = |key, sum, [low, high]: [f64; 2]| json!({"key": key, "doc_count": 2, "n": {"value": sum}, "p": {"values": {"0.0": low, "100.0": high}}});
    let expected = json!([bucket("c", 4.0, [0.1, 0.3]), bucket("d", 2.0, [1.0, 3.0]), bucket("g", 0.0, [1.0, 3.0])]);
    assert_matches(
        &cluster.client().post("/series*/_search", &search)["aggregations"]["metrics"]["buckets"],
        &expected,
    );
}

#[test]
fn by_default_a_stop_stores_what_is_due_and_no_open_window() {
    let mut node = Node::start(&format!("{ENDLESS}passthrough_idle_flush_timeout = '1d'"));
    node.send("open:1|c\npoint:1|g|T1500000000");
    assert!(node.terminate().success());
    node.restart();
    assert_matches(&node.documents("series*", &["metric"], 1), &json!([{"metric": "point"}]));
}

#[test]
fn a_failing_index_loses_nothing_and_does_not_stop_the_socket() {
    let node = Node::start(QUICK);
    node.send("a:1|c\nold:1|g|T1500000000");
    node.documents("series*", &["metric"], 2);
    node.put("/series*/_settings", &json!({"blocks.write": true}));
    // Only an index of an earlier day is given up on.
    node.send("old:2|g|T1500000000");
    node.await_metric("lost_documents_total", 1.0);
    for count in [2, 4] {
        node.send(&format!("a:{count}|c"));
        node.await_metric("failed_writes_total", node.metric("failed_writes_total") + 1.0);
    }
    node.put("/series*/_settings", &json!({"blocks.write": false}));
    wait_until("the counts to add up", || {
        node.aggregate("a", &json!({"n": {"sum": {"field": "count"}}}))["n"]["value"] == 7.0
    });
    assert_eq!(node.metric("lost_documents_total"), 1.0);
}

#[test]
fn tags_beyond_the_limit_of_fields_are_kept() {
    let node = Node::start(QUICK);
    node.send("a:1|g|T1500000000");
    node.documents("series*", &["metric"], 1);
    let fields =
        node.get("/series*/_mapping")["series-statsd-2017"]["mappings"]["properties"].as_object().unwrap().len();
    node.put("/series*/_settings", &json!({"mapping.total_fields.limit": fields + 1}));
    node.send("b:1|g|T1500000000|#rare:1,usual:1,:x\nc:1|g|T1500000000|#usual:2");
    let b = json!({"tags": {"usual": "1", "rare": "$absent"}, "other_tags": {"": "x", "rare": "1"}, "tag_set": "=x;rare=1;usual=1"});
    assert_matches(&node.documents("series*", &["metric"], 3), &json!([{}, b, {"tags": {"usual": "2"}}]));
}

#[test]
fn retention_reaches_earlier_indices_and_new_ones() {
    let mut node = Node::start(QUICK);
    node.send("old:1|g|T1500000000");
    node.documents("series*", &["metric"], 1);
    std::fs::write(&node.config, format!("[statsd]\n{QUICK}retention = '7d'")).unwrap();
    node.restart();
    node.send("new:1|g");
    node.await_metric("stored_documents_total", 1.0);
    wait_until("the old index to expire", || node.request("GET", "/series-statsd-2017", "").status == 404);
    assert_matches(&node.documents("series*", &["metric"], 1), &json!([{"metric": "new"}]));
    let settings = node.get("/series*/_settings");
    assert!(
        settings.as_object().unwrap().values().all(|index| index["settings"]["index"]["retention"] == "7d"),
        "{settings}"
    );
}
