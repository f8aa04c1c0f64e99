//! Real nodes, steered through the API.

use serde_json::{Value, json};

use crate::support::{Client, Cluster, assert_matches, wait_for, wait_until};

const DOCUMENTS: u64 = 60;

fn fill(cluster: &Cluster, settings: Value) {
    cluster.client().put("/logs", &json!({"settings": settings}));
    cluster.wait_until_green();
    cluster.client().bulk("logs", (0..DOCUMENTS).map(|n| json!({"n": n})));
}

fn wait_for_count(client: &Client, expected: u64) {
    wait_for("the documents", || {
        let count = client.try_get("/logs/_count")?["count"].clone();
        (count == expected).then_some(()).ok_or(format!("there are {count}"))
    });
}

/// Waits until the nodes hold these numbers of started copies, and no others.
fn wait_for_spread(cluster: &Cluster, expected: &[usize]) {
    wait_for("the copies to move", || {
        let copies = cluster.copies("logs");
        let held = |node| copies.iter().filter(|copy| copy.is_started && copy.node == Some(node)).count();
        let is_spread = (0..expected.len()).map(held).eq(expected.iter().copied());
        (is_spread && copies.len() == expected.iter().sum::<usize>()).then_some(()).ok_or(format!("{copies:?}"))
    });
}

fn force(cluster: &Cluster, command: &str, node: usize) {
    let order = json!({"index": "logs", "shard": 0, "node": cluster.nodes[node].name, "accept_data_loss": true});
    cluster.client().post("/_cluster/reroute", &json!({"commands": [{command: order}]}));
}

fn wait_until_red(cluster: &Cluster) -> Value {
    wait_for("a red shard", || {
        let explanation = cluster.client().try_get("/_cluster/allocation/explain")?;
        (explanation["can_allocate"] == "no_valid_shard_copy")
            .then(|| explanation.clone())
            .ok_or(explanation.to_string())
    })
}

#[test]
fn copies_follow_new_drained_and_lost_nodes() {
    let Some(mut cluster) = Cluster::start(2) else { return };
    fill(&cluster, json!({"number_of_shards": 3, "unassigned.node_left.delayed_timeout": "1s"}));
    wait_for_spread(&cluster, &[3, 3]);
    cluster.add(&[]);
    wait_for_spread(&cluster, &[2, 2, 2]);

    let exclude = |name: Value| json!({"transient": {"cluster.routing.allocation.exclude._name": name}});
    cluster.client().put("/_cluster/settings", &exclude(json!("n0")));
    wait_for_spread(&cluster, &[0, 3, 3]);
    cluster.client().put("/_cluster/settings", &exclude(Value::Null));
    wait_for_spread(&cluster, &[2, 2, 2]);

    cluster.nodes[1].kill();
    wait_for_spread(&cluster, &[3, 0, 3]);
    cluster.client().put("/logs/_settings", &json!({"number_of_replicas": 0}));
    wait_until("the replicas go", || cluster.copies("logs").len() == 3);
    wait_for_count(cluster.client(), DOCUMENTS);
}

#[test]
fn a_stopping_node_hands_over_and_only_an_operator_gives_up_its_writes() {
    let Some(mut cluster) = Cluster::start(2) else { return };
    fill(&cluster, json!({}));
    let first = cluster.primary("logs", 0);
    let second = 1 - first;
    assert!(cluster.nodes[first].terminate().success());
    wait_until("the handover shows", || cluster.primary("logs", 0) == second);
    cluster.client().bulk("logs", [json!({"n": -1})]);

    cluster.nodes[second].kill();
    cluster.nodes[first].restart();
    let reason = format!("$contains:start [n{second}] again");
    assert_matches(&wait_until_red(&cluster), &json!({"primary": true, "allocate_explanation": reason}));
    force(&cluster, "allocate_stale_primary", first);
    wait_for_count(cluster.client(), DOCUMENTS);

    cluster.nodes[second].restart();
    cluster.wait_until_green();
    cluster.nodes[first].terminate();
    wait_for_count(cluster.client(), DOCUMENTS);
}

#[test]
fn a_wiped_node_is_not_taken_for_its_copy() {
    let Some(mut cluster) = Cluster::start(1) else { return };
    fill(&cluster, json!({"number_of_replicas": 0}));
    cluster.nodes[0].kill();
    std::fs::remove_dir_all(&cluster.nodes[0].data).unwrap();
    cluster.nodes[0].restart();
    wait_until_red(&cluster);
    assert_eq!(cluster.client().request("GET", "/logs/_count", "").status, 503);

    force(&cluster, "allocate_empty_primary", 0);
    wait_for_count(cluster.client(), 0);
}
