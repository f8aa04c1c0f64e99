//! What clients notice when a primary's node is killed while etcd is healthy.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Client, Cluster, StopOnDrop, announce, wait_until};

const SHARDS: u32 = 3;
const BATCH_LEN: usize = 30;
const PAUSE: Duration = Duration::from_millis(25);

/// Kills each node in turn, so one of them is the controller too. Prints how long writes paused.
#[test]
fn no_search_fails_and_writes_resume() {
    let Some(mut cluster) = Cluster::start(3) else { return };
    cluster.client().put("/failover", &json!({"settings": {"number_of_shards": SHARDS}}));
    let written = AtomicUsize::new(0);
    for victim in 0..cluster.nodes.len() {
        cluster.wait_until_green();
        let primaries = cluster.copies("failover").iter().filter(|c| c.is_primary && c.node == Some(victim)).count();
        let role = if cluster.controller() == victim { " and the controller" } else { "" };
        let (client, stop) = (cluster.nodes[(victim + 1) % 3].client.clone(), AtomicBool::new(false));
        let wait_for_batches = |count: usize| {
            let target = written.load(SeqCst) + count * BATCH_LEN;
            wait_until("writes", || written.load(SeqCst) >= target);
        };
        let (longest_write, (searches, longest_search)) = thread::scope(|scope| {
            let stopper = StopOnDrop(&stop);
            let writer = scope.spawn(|| repeat(&stop, || write(&client, &written)).1);
            let searcher = scope.spawn(|| repeat(&stop, || search(&client, &written)));
            wait_for_batches(5);
            cluster.nodes[victim].kill();
            wait_for_batches(10);
            drop(stopper);
            (writer.join().unwrap(), searcher.join().unwrap())
        });
        announce(&format!(
            "killed n{victim} with {primaries} of {SHARDS} primaries{role}: writes paused for {longest_write:.2?}; \
             none of {searches} searches failed, and the slowest took {longest_search:.2?}"
        ));
        cluster.nodes[victim].restart();
    }
    assert_eq!(cluster.client().get("/failover/_count")["count"], written.load(SeqCst));
}

/// Large enough to reach every shard.
fn write(client: &Client, written: &AtomicUsize) {
    client.bulk("failover", (0..BATCH_LEN).map(|n| json!({"n": n})));
    written.fetch_add(BATCH_LEN, SeqCst);
}

fn search(client: &Client, written: &AtomicUsize) {
    let least = written.load(SeqCst) as u64;
    let count = client.get("/failover/_count")["count"].as_u64().unwrap();
    assert!(count >= least, "a search counted {count} of {least} documents");
}

/// How often the request was made, and the longest that it took.
fn repeat(stop: &AtomicBool, request: impl Fn()) -> (usize, Duration) {
    let (mut count, mut longest) = (0, Duration::ZERO);
    while !stop.load(SeqCst) {
        let started = Instant::now();
        request();
        (count, longest) = (count + 1, longest.max(started.elapsed()));
        thread::sleep(PAUSE);
    }
    (count, longest)
}
