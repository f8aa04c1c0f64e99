//! Copies of a shard on real nodes. The simulation in `crates/shard` goes through many more histories.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use serde_json::{Value, json};

use crate::support::{Client, Cluster, wait_for, wait_until};

/// The index `events`, with one shard, on three nodes.
fn start(settings: Value) -> Option<Cluster> {
    let cluster = Cluster::start(3)?;
    cluster.client().put("/events", &json!({"settings": settings}));
    cluster.wait_until_green();
    Some(cluster)
}

/// What the copy on one node shows of its documents.
fn content(cluster: &Cluster, node: usize) -> Result<Value, String> {
    let sum = |field| json!({"sum": {"field": field}});
    let aggs = json!({"n": sum("n"), "seq_no": sum("_seq_no"), "arrival": sum("_arrival_nanos")});
    let (path, body) = (
        format!("/events/_search?preference=_only_nodes:n{node}"),
        json!({"size": 0, "aggs": aggs, "track_total_hits": true}),
    );
    let found = cluster.nodes[node].client.request("POST", &path, &body.to_string());
    let content = json!({"docs": found.body["hits"]["total"]["value"], "sums": found.body["aggregations"]});
    if found.is_success() { Ok(content) } else { Err(found.body.to_string()) }
}

/// Every copy has the documents whose `n` is below `count`, once each.
#[track_caller]
fn assert_copies_hold(cluster: &Cluster, count: u64) {
    let copies = [0, 1, 2].map(|node| wait_for("a copy that serves", || content(cluster, node)));
    assert_eq!(
        (&copies[0]["docs"], &copies[0]["sums"]["n"]["value"]),
        (&json!(count), &json!((0..count).sum::<u64>() as f64))
    );
    assert!(copies.iter().all(|copy| *copy == copies[0]), "{copies:?}");
    wait_for("equal checksums", || {
        let rows = cluster.client().try_get("/_cat/shards/events?format=json&h=checksum")?;
        let is_whole = rows[0]["checksum"].as_str().is_some_and(|it| it.starts_with(&format!("{count}:{count}:")));
        (is_whole && rows == json!([rows[0], rows[0], rows[0]])).then_some(()).ok_or(rows.to_string())
    });
}

/// Adds documents with generated ids through `client` before, during and after `event`. Returns their number.
fn writing(client: &Client, first: u64, event: impl FnOnce()) -> u64 {
    let (next, is_over) = (AtomicU64::new(first), AtomicBool::new(false));
    let write = || {
        let first = next.fetch_add(10, SeqCst);
        client.bulk("events", (first..first + 10).map(|n| json!({"n": n})));
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| std::iter::repeat_with(write).take_while(|()| !is_over.load(SeqCst)).count());
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            write();
            event();
            write();
        }));
        is_over.store(true, SeqCst);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
    next.into_inner()
}

#[test]
fn a_refresh_shows_a_write_on_every_copy() {
    let Some(cluster) = start(json!({"number_of_replicas": 2, "refresh_interval": "-1"})) else { return };
    let client = cluster.client();
    for (n, refresh) in (0..).zip(["true", "wait_for"]) {
        let written = client.post(&format!("/events/_doc?refresh={refresh}"), &json!({"n": n}));
        assert_eq!(written["_shards"], json!({"total": 3, "successful": 3, "failed": 0}));
        assert_copies_hold(&cluster, n + 1);
    }
    // Larger than gRPC's usual limit.
    client.post("/events/_doc", &json!({"n": 2, "padding": " ".repeat(5 << 20)}));
    assert_eq!(client.request("POST", "/events/_refresh", "").body["_shards"]["successful"], 3);
    assert_copies_hold(&cluster, 3);

    client.post("/events/_doc", &json!({"n": 3}));
    client.put("/events/_settings", &json!({"refresh_interval": "100ms"}));
    for node in 0..3 {
        wait_until("an idle copy shows the last write", || content(&cluster, node).is_ok_and(|copy| copy["docs"] == 4));
    }
}

#[test]
fn writes_are_applied_once_while_the_primary_is_killed_and_a_replica_is_frozen() {
    let Some(mut cluster) = start(json!({"number_of_replicas": 2})) else { return };
    let primary = cluster.primary("events", 0);
    let client = cluster.nodes[(primary + 1) % 3].client.clone();
    let count = writing(&client, 0, || cluster.nodes[primary].kill());
    let count = writing(&client, count, || {
        cluster.nodes[primary].restart();
        cluster.wait_until_green();
    });
    assert_copies_hold(&cluster, count);

    let primary = cluster.primary("events", 0);
    let (client, replica) = (cluster.nodes[primary].client.clone(), (primary + 1) % 3);
    let count = writing(&client, count, || cluster.nodes[replica].pause());
    cluster.nodes[replica].resume();
    assert_copies_hold(&cluster, count);
}

#[test]
fn copies_are_built_under_writes_and_survive_damage_and_a_crash_of_all_nodes() {
    let Some(mut cluster) = start(json!({"number_of_replicas": 0})) else { return };
    let client = cluster.client().clone();
    client.bulk("events", (0..5_000).map(|n| json!({"n": n})));
    let count = writing(&client, 5_000, || {
        client.put("/events/_settings", &json!({"number_of_replicas": 2}));
        cluster.wait_until_green();
    });
    assert_copies_hold(&cluster, count);

    let (primary, settings) = (cluster.primary("events", 0), client.get("/events/_settings"));
    let uuid = settings["events"]["settings"]["index"]["uuid"].as_str().unwrap();
    client.post("/events/_doc", &json!({"n": count}));
    cluster.nodes.iter_mut().for_each(|node| node.kill());
    fs::write(cluster.nodes[primary].data.join(format!("indices/{uuid}/0/manifest")), "damaged").unwrap();
    cluster.nodes.iter_mut().for_each(|node| node.respawn());
    cluster.nodes.iter().for_each(|node| node.wait_until_ready());
    cluster.wait_until_green();
    assert_copies_hold(&cluster, count + 1);
}
