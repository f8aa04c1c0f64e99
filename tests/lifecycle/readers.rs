//! Requests by wildcard, while one of their indices comes and goes.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use serde_json::{Value, json};

use super::{persist_events, persisted_count};
use crate::support::{Client, Cluster, Server, StopOnDrop};

/// As often as a read starts again, since every one of them may overtake the same read.
const DELETIONS: usize = 8;

/// Each gives the number of documents with `is_kept`.
const READS: &[fn(&Client) -> Value] = &[
    |client| client.get("/logs-*/_count?q=is_kept:true")["count"].take(),
    |client| client.get("/logs-*/_search?sort=is_kept:desc")["hits"]["hits"][0]["_source"]["n"].take(),
    |client| {
        client.post("/logs-*/_refresh", &json!({}));
        client.get("/logs-kept/_count")["count"].take()
    },
    #[cfg(feature = "sql")]
    |client| {
        let query = r#"SELECT count(*) FILTER (WHERE is_kept) FROM "logs-*""#;
        client.post("/_sql", &json!({"query": query, "pushdown": false}))["rows"][0][0].take()
    },
];

#[test]
fn a_deletion_fails_no_request_that_only_a_wildcard_led_to_the_index() {
    let (server, is_done) = (Server::start(), AtomicBool::new(false));
    let mappings = json!({"properties": {"is_kept": {"type": "boolean"}, "n": {"type": "long"}}});
    let template = json!({"settings": {"number_of_shards": 3}, "mappings": mappings});
    server.put("/_index_template/logs", &json!({"index_patterns": ["logs-*"], "template": template}));
    server.bulk("logs-kept", [json!({"is_kept": true, "n": 1})]);
    thread::scope(|scope| {
        let _stop = StopOnDrop(&is_done);
        for read in READS {
            scope.spawn(|| {
                while !is_done.load(SeqCst) {
                    assert_eq!(read(&server), 1);
                }
            });
        }
        for number in 0..DELETIONS {
            server.bulk(&format!("logs-{number}"), vec![json!({"is_kept": false, "n": 0}); 6]);
            server.delete(&format!("/logs-{number}"));
        }
    });
}

#[test]
fn history_is_read_whole_while_nodes_hear_of_a_deletion_one_by_one() {
    let Some(cluster) = Cluster::start(3) else { return };
    persist_events(cluster.client());
    for (round, deleter) in (1..=DELETIONS).zip(cluster.nodes.iter().cycle()) {
        deleter.client.put(&format!("/events-{round}"), &json!({"settings": {"number_of_shards": 3}}));
        deleter.client.bulk(&format!("events-{round}"), vec![json!({"at": 1}); 6]);
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            let _stop = StopOnDrop(&is_done);
            for node in &cluster.nodes {
                scope.spawn(|| {
                    while !is_done.load(SeqCst) {
                        assert_eq!(persisted_count(&node.client), 6 * round as u64);
                    }
                });
            }
            deleter.client.delete(&format!("/events-{round}"));
        });
    }
}
