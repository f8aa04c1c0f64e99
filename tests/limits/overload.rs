//! Many clients send the most expensive requests at once. `OVERLOAD_ONLY=TEXT` keeps those with `TEXT` in their names.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::watch::with_cap;
use super::{expensive, wait_until_idle};
use crate::support::{Client, Cluster, Server};

const CLIENTS: usize = 32;
const MEMORY: [&str; 2] = ["--memory", "1g"];
/// The allocator keeps what is freed for a moment.
const CAP_MB: u64 = 1300;

#[test]
fn one_node_survives() {
    let server = Server::start_with(&MEMORY);
    overload(&server, &[server.id()]);
    assert!(!server.log().contains("panicked"));
}

#[test]
fn a_coordinator_and_its_shard_nodes_survive() {
    let Some(mut cluster) = Cluster::start(0) else { return };
    for roles in ["coordinator", "shard", "shard"] {
        cluster.add(&[&MEMORY[..], &["--roles", roles]].concat());
    }
    overload(cluster.client(), &cluster.nodes.iter().map(|node| node.process().id()).collect::<Vec<_>>());
    cluster.wait_until_green();
    assert!(cluster.nodes.iter().all(|node| node.is_running() && !node.process().log().contains("panicked")));
}

fn overload(client: &Client, processes: &[u32]) {
    let seconds = std::env::var("OVERLOAD_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let (documents, patience) =
        if seconds == 0 { (2000, Duration::from_secs(1)) } else { (200_000, Duration::from_secs(20)) };
    expensive::load(client, documents);
    let (mut requests, only) = (expensive::requests(), std::env::var("OVERLOAD_ONLY").unwrap_or_default());
    requests.retain(|(name, _)| name.contains(&only));

    let (sent, end) = (AtomicUsize::new(0), Instant::now() + Duration::from_secs(seconds));
    let (tally, faults) = (Mutex::new(BTreeMap::<_, BTreeMap<_, usize>>::new()), Mutex::new(BTreeMap::new()));
    let keep_sending = || {
        // However slow the machine is, each request is sent once.
        while let Some(turn) =
            Some(sent.fetch_add(1, Relaxed)).filter(|turn| *turn < requests.len() || Instant::now() < end)
        {
            let (name, call) = &requests[turn % requests.len()];
            let outcome = call.send(client, patience);
            let label = match &outcome {
                Ok(answer) => answer.status.to_string(),
                Err(ureq::Error::Timeout(_)) => "given up".to_owned(),
                Err(_) => "cut off".to_owned(),
            };
            let is_sound = match &outcome {
                Ok(answer) if answer.status == 429 => answer.has_retry_after,
                Ok(answer) => [200, 400, 503].contains(&answer.status),
                // An SQL answer that has begun can only be broken off.
                Err(_) => label == "given up" || name.starts_with("SQL"),
            };
            if !is_sound {
                faults.lock().unwrap().insert(*name, format!("{outcome:?}"));
            }
            *tally.lock().unwrap().entry(*name).or_default().entry(label).or_default() += 1;
        }
    };
    let peaks = with_cap(processes, CAP_MB, || {
        thread::scope(|scope| (0..CLIENTS).for_each(|_| _ = scope.spawn(keep_sending)));
        tally.lock().unwrap().iter().for_each(|(name, outcomes)| println!("{name}: {outcomes:?}"));
        client.delete("/_search/scroll/_all");
        wait_until_idle(client);
    });
    println!("peak memory in MB: {peaks:?}");

    assert_eq!(faults.into_inner().unwrap(), BTreeMap::new());
    let answer = client.post("/events/_search", &json!({"size": 0, "aggs": {"sum": {"sum": {"field": "n"}}}}));
    assert_eq!(answer["aggregations"]["sum"]["value"], (documents * (documents - 1) / 2) as f64);
    client.bulk("written", [json!({"n": 1})]);
}
