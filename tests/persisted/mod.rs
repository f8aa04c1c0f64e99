//! Persisted aggregations against the documents, through every way that those can change.
//! `PERSISTED_SEEDS=N` runs more histories.

mod history;
mod random;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use serde_json::json;

use crate::support::{Cluster, Server, StopOnDrop, assert_matches, wait_until};

#[test]
fn reads_equal_searches_of_the_documents() {
    let seeds = std::env::var("PERSISTED_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    (0..seeds).for_each(history::check);
}

#[test]
fn it_backfills_by_itself_and_catches_up_after_downtime() {
    let mut server = Server::start();
    let documents = |from: i64| (from..from + 100).map(|hour| json!({"ts": 1_600_000_000_000 + hour * 3_600_000}));
    server.put("/events", &json!({"mappings": {"properties": {"ts": {"type": "date"}}}}));
    server.bulk("events", documents(0));
    server.put("/_persisted/v/t", &json!({"index": "events", "time_field": "ts", "interval": "1h"}));
    wait_until("the backfill ends", || server.get("/_persisted/v/t")["progress"]["stored_docs"] == 100);
    server.bulk("events", documents(50));
    server.restart();
    wait_until("it catches up", || server.get("/_persisted/v/t")["progress"]["stored_docs"] == 200);
    assert_eq!(server.post("/_persisted/v/t/_run", &json!({}))["stored"], 0);
}

/// A run that saw the document in an hour which it has since left may be the last to write that hour.
#[test]
fn runs_that_overlap_leave_nothing_stale_in_a_deleted_index() {
    const HOURS: i64 = 4;
    let Some(cluster) = Cluster::start(3) else { return };
    let (client, aggs) = (cluster.client(), json!({"hour": {"sum": {"field": "hour"}}}));
    client.put("/_persisted/v/t", &json!({"index": "events", "time_field": "ts", "interval": "1h", "aggs": aggs}));
    for deleted in 1..=15 {
        client.put("/events", &json!({"mappings": {"properties": {"ts": {"type": "date"}, "hour": {"type": "long"}}}}));
        let stop = AtomicBool::new(false);
        thread::scope(|scope| {
            let _stop = StopOnDrop(&stop);
            for node in &cluster.nodes {
                let run = move || node.client.request("POST", "/_persisted/v/t/_run", "");
                let runs = std::iter::repeat_with(run).take_while(|_| !stop.load(SeqCst));
                scope.spawn(|| runs.count());
            }
            for hour in 1..=HOURS {
                client
                    .put("/events/_doc/1?refresh", &json!({"ts": 1_704_067_200_000 + hour * 3_600_000, "hour": hour}));
            }
            client.delete("/events");
        });
        let expected = json!({"buckets": [{"doc_count": deleted, "hour": {"value": deleted * HOURS}}]});
        assert_matches(&client.post("/_persisted/v/t/_read", &json!({})), &expected);
    }
}

#[test]
fn a_crash_in_a_run_neither_drops_nor_doubles() {
    const DOCS: i64 = 3000;
    let mut server = Server::start();
    server.put(
        "/events",
        &json!({"settings": {"number_of_shards": 2}, "mappings": {"properties": {"ts": {"type": "date"}}}}),
    );
    server.bulk("events", (0..DOCS).map(|number| json!({"ts": number * 7_777_777, "n": number})));
    let definition =
        json!({"index": "events", "time_field": "ts", "interval": "1m", "aggs": {"n": {"sum": {"field": "n"}}}});
    server.put("/_persisted/v/t", &definition);
    let all = json!({"buckets": [{"doc_count": DOCS, "n": {"value": DOCS * (DOCS - 1) / 2}}]});
    let size = |server: &Server| server.get("/_persisted/v/t")["progress"]["stored_docs"].as_i64().unwrap();
    for pause in [30, 100, 300] {
        let client = (*server).clone();
        let run = thread::spawn(move || client.try_request("POST", "/_persisted/v/t/_run", ""));
        thread::sleep(std::time::Duration::from_millis(pause));
        server.restart();
        let _ = run.join().unwrap();
        assert_matches(&server.post("/_persisted/v/t/_read", &json!({"span": "all"})), &all);
    }
    server.delete("/events");
    assert_eq!(size(&server), DOCS);
    assert_matches(&server.post("/_persisted/v/t/_read", &json!({"span": "all"})), &all);
}
