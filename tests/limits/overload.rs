//! Many clients send the most expensive requests at once. `OVERLOAD_ONLY=TEXT` keeps those with `TEXT` in their names.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::call::Call;
use super::watch::with_cap;
use super::{expensive, wait_until_holding};
use crate::support::{Client, Cluster, Server};

const CLIENTS: usize = 32;
const MEMORY: [&str; 2] = ["--memory", "1g"];
/// The allocator keeps what is freed for a moment.
const CAP_MB: u64 = 1300;
/// Of the limits other than memory that these requests meet.
const REFUSALS: [&str; 4] = ["too_many_buckets", "too_many_clauses", "script_exception", "to plan"];
const PATIENCE: Duration = Duration::from_secs(20);
const LITTLE_PATIENCE: Duration = Duration::from_secs(2);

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
    let documents = (2000 + 1000 * seconds as usize).min(200_000);
    expensive::load(client, documents);
    // Persisted states are cached in the requests' memory.
    client.post("/_persisted/v/t/_read", &json!({"start": 0, "span": "all"}));
    let cached_bytes = wait_until_holding(client, u64::MAX);
    let patience = if seconds == 0 { LITTLE_PATIENCE } else { PATIENCE };
    let send = |name: &str, call: &Call| {
        send(client, name, call, if name.contains("endless") { LITTLE_PATIENCE } else { patience })
    };
    let (mut requests, only) = (expensive::requests(), std::env::var("OVERLOAD_ONLY").unwrap_or_default());
    requests.retain(|(name, _)| name.contains(&only));

    // In a crowd, a request may be refused before it reaches what it was made for.
    for (name, call) in requests.iter().filter(|_| seconds > 0) {
        let (start, mut outcome) = (Instant::now(), String::new());
        let peaks = with_cap(processes, CAP_MB, || {
            outcome = send(name, call);
            wait_until_holding(client, cached_bytes);
        });
        println!("alone, {name}: {outcome} in {:.1?}, with {peaks:?} MB", start.elapsed());
    }

    let (sent, end) = (AtomicUsize::new(0), Instant::now() + Duration::from_secs(seconds));
    let tally = Mutex::new(BTreeMap::<_, usize>::new());
    // However slow the machine is, each request is sent once.
    let next = || Some(sent.fetch_add(1, Relaxed)).filter(|turn| *turn < requests.len() || Instant::now() < end);
    let keep_sending = || {
        while let Some((name, call)) = next().map(|turn| &requests[turn % requests.len()]) {
            let outcome = send(name, call);
            *tally.lock().unwrap().entry(outcome).or_default() += 1;
        }
    };
    let peaks = with_cap(processes, CAP_MB, || {
        thread::scope(|scope| (0..CLIENTS).for_each(|_| _ = scope.spawn(keep_sending)));
        wait_until_holding(client, cached_bytes);
    });
    let tally = tally.into_inner().unwrap();
    println!("together: {tally:?}, with {peaks:?} MB");
    // The short form's clients may all give up first on a slow machine.
    if seconds > 0 {
        assert!(tally.contains_key("429") || !only.is_empty(), "nothing was refused");
        assert!(tally.contains_key("200"), "nothing was answered");
    }

    let answer = client.post("/events/_search", &json!({"size": 0, "aggs": {"sum": {"sum": {"field": "n"}}}}));
    assert_eq!(answer["aggregations"]["sum"]["value"], (documents * (documents - 1) / 2) as f64);
    client.bulk("written", [json!({"n": 1})]);
}

/// Says how the request ended, and panics unless that is a way in which it may.
fn send(client: &Client, name: &str, call: &Call, patience: Duration) -> String {
    match call.send(client, patience) {
        Ok(answer) if answer.status == 429 && answer.has_retry_after => "429".to_owned(),
        Ok(answer) if answer.status == 200 => "200".to_owned(),
        Ok(answer) if REFUSALS.iter().any(|words| answer.start.contains(words)) => answer.status.to_string(),
        // This body alone is malformed, which shows once there is memory to parse it.
        Ok(answer) if name == "tree" && answer.status == 400 && answer.start.contains("an object") => "400".to_owned(),
        Err(ureq::Error::Timeout(_)) => "given up".to_owned(),
        // An answer that has begun can only be broken off.
        Err(_) if name.starts_with("SQL") => "broken off".to_owned(),
        outcome => panic!("{name}: {outcome:?}"),
    }
}
