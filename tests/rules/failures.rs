//! Real nodes on the real clock, killed while their rules fire.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use shardfold_model::date::now_millis;

use super::{create_events, firings, rule};
use crate::support::{Client, Cluster, Receiver, Server, wait_for};

const RULES: [&str; 4] = ["r0", "r1", "r2", "r3"];
const HOSTS: usize = 5;
const STEP: i64 = 250;
const WINDOWS: i64 = 24;

/// Every host meets the condition in each of the windows that follow the time that it returns, and is suppressed in
/// two out of three.
fn prepare(client: &Client, receiver: &Receiver) -> i64 {
    let options =
        json!({"window": "250ms", "suppress_for": "750ms", "webhook": {"url": format!("{}/hush", receiver.url)}});
    RULES.iter().for_each(|name| _ = client.put(&format!("/_rules/{name}"), &rule(options.clone())));
    let start = (now_millis() / STEP + 1) * STEP;
    // In the order of their times, so that a window which gets its events late still has them before the next.
    for window in 0..WINDOWS {
        let event = |host| json!({"ts": start + window * STEP, "host": format!("h{host}"), "bytes": 100});
        client.bulk("events", (0..HOSTS).map(event));
    }
    start
}

fn check(client: &Client, receiver: &Receiver, start: i64) {
    // A rule that has come this far has also looked for the events that were sent late.
    let end = now_millis().max(start + WINDOWS * STEP);
    for name in RULES {
        wait_for("the rule to finish", || {
            let status = client.try_get(&format!("/_rules/{name}"))?["status"].take();
            let is_past = status["evaluated_until"].as_i64() > Some(end);
            (is_past && status["late_windows"] == 0).then_some(()).ok_or(status.to_string())
        });
        let stored = firings(client, name);
        for host in (0..HOSTS).map(|host| format!("h{host}")) {
            let own = stored.iter().filter(|firing| firing["group"]["host"] == host);
            let windows: Vec<i64> =
                own.map(|firing| (firing["window_start"].as_i64().unwrap() - start) / STEP).collect();
            assert!(windows.windows(2).all(|pair| pair[1] - pair[0] >= 3), "{name} doubled for {host}: {windows:?}");
            let is_covered = |window: i64| windows.iter().any(|fired| (fired - window).abs() < 3);
            assert!((0..WINDOWS).all(is_covered), "{name} missed a window for {host}: {windows:?}");
        }
    }
    let hits = client.post("/rule-firings/_search", &json!({"size": 10_000}))["hits"]["hits"].take();
    let id = |hit: &Value| hit["_id"].as_str().unwrap().to_owned();
    let ids: BTreeSet<String> = hits.as_array().unwrap().iter().map(id).collect();
    wait_for("a delivery of each firing, and of nothing else", || {
        let keys: BTreeSet<String> = receiver.calls().iter().map(|call| call.key().to_owned()).collect();
        (keys == ids).then_some(()).ok_or(format!("{:?}", keys.symmetric_difference(&ids)))
    });
}

#[test]
fn crashes_neither_lose_nor_double_a_firing() {
    let (mut server, receiver) = (Server::start(), Receiver::start());
    create_events(&server, 2);
    let start = prepare(&server, &receiver);
    for share in 1..=3 {
        receiver.wait_for(share * RULES.len() * HOSTS + 1, 200);
        assert!(!server.log().contains("hush"));
        server.restart();
    }
    check(&server, &receiver, start);
}

#[test]
fn failover_neither_loses_nor_doubles_a_firing() {
    let Some(mut cluster) = Cluster::start(3) else { return };
    let receiver = Receiver::start();
    create_events(cluster.client(), 2);
    let start = prepare(cluster.client(), &receiver);
    cluster.wait_until_green();
    receiver.wait_for(1, 200);
    let victim = cluster.primary("rule-firings", 0);
    cluster.nodes[victim].kill();
    check(cluster.client(), &receiver, start);
}
