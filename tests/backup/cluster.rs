//! Several nodes and a folder that they share.

use std::thread;

use serde_json::json;

use super::{Held, Vault, add_numbers, assert_numbers, renamed, restore, snapshot, state};
use crate::support::{Cluster, assert_matches, wait_until};

fn start(vault: &Vault, nodes: usize) -> Option<Cluster> {
    let cluster = Cluster::start_with(nodes, &[&vault.flag()])?;
    cluster.wait_until_green();
    vault.register(cluster.client());
    Some(cluster)
}

#[test]
fn snapshots_move_between_clusters_of_other_sizes() {
    let vault = Vault::new();
    let Some(mut cluster) = start(&vault, 3) else { return };
    let single = vault.server();
    single.put("/logs", &json!({"settings": {"number_of_shards": 4}}));
    add_numbers(&single, "logs", 0..500);
    snapshot(&single, "single", &json!({}));

    restore(cluster.client(), "single", &json!({"index_settings": {"number_of_replicas": 1}}));
    assert_numbers(&cluster.nodes[1].client, "logs", 500);
    add_numbers(&cluster.nodes[2].client, "logs", 500..600);
    cluster.wait_until_green();
    assert_eq!(cluster.copies("logs").iter().filter(|copy| copy.is_started).count(), 8);

    // This snapshot has to wait for replicas to take over.
    let victim = cluster.primary("logs", 0);
    cluster.nodes[victim].kill();
    assert_eq!(snapshot(cluster.client(), "cluster", &json!({}))["state"], "SUCCESS");
    single.delete("/logs");
    restore(&single, "cluster", &json!({}));
    add_numbers(&single, "logs", 600..700);
    assert_numbers(&single, "logs", 700);
}

#[test]
fn one_coordinator_deletes_while_another_shares_the_same_files() {
    let vault = Vault::new();
    let Some(cluster) = start(&vault, 2) else { return };
    let (taker, deleter) = (&cluster.nodes[0].client, &cluster.nodes[1].client);
    taker.put("/logs", &json!({"settings": {"number_of_shards": 2}}));
    add_numbers(taker, "logs", 0..100);
    snapshot(taker, "s1", &json!({}));
    for round in 2..7 {
        add_numbers(taker, "logs", (round - 1) * 100..round * 100);
        thread::scope(|scope| {
            scope.spawn(|| deleter.delete(&format!("/_snapshot/vault/s{}", round - 1)));
            snapshot(taker, &format!("s{round}"), &json!({"indices": "logs"}));
        });
        restore(deleter, &format!("s{round}"), &renamed(&round.to_string()));
        assert_numbers(taker, &format!("logs{round}"), round * 100);
    }
}

#[test]
fn a_lost_shard_fails_a_snapshot_unless_it_may_be_partial() {
    let vault = Vault::new();
    let Some(mut cluster) = start(&vault, 2) else { return };
    cluster.client().put("/logs", &json!({"settings": {"number_of_shards": 2, "number_of_replicas": 0}}));
    add_numbers(cluster.client(), "logs", 0..100);
    cluster.wait_until_green();
    let victim = cluster.primary("logs", 0);
    cluster.nodes[victim].kill();
    let client = cluster.client();
    client.put("/_snapshot/vault/partial", &json!({"partial": true}));
    let failed = client.request("PUT", "/_snapshot/vault/whole?wait_for_completion=true", "");
    assert_matches(&failed.body, &json!({"status": 500, "error": {"reason": "$contains:shard [0] of [logs]"}}));
    wait_until("the partial snapshot", || state(client, "partial") != "IN_PROGRESS");
    let partial = json!({"state": "PARTIAL", "failures": [{"index": "logs", "shard_id": 0}]});
    assert_matches(&client.get("/_snapshot/vault/_all"), &json!({"snapshots": [partial, {"state": "FAILED"}]}));

    let single = vault.server();
    for name in ["whole", "partial"] {
        assert_eq!(single.request("POST", &format!("/_snapshot/vault/{name}/_restore"), "").status, 500);
    }
    let restored = restore(&single, "partial", &json!({"partial": true}));
    assert_eq!(restored["shards"], json!({"total": 2, "failed": 1, "successful": 1}));
    assert!((1..100).contains(&single.get("/logs/_count")["count"].as_u64().unwrap()));
}

#[test]
fn the_others_give_up_a_restore_whose_coordinator_dies() {
    let vault = Vault::new();
    let Some(mut cluster) = start(&vault, 2) else { return };
    add_numbers(cluster.client(), "logs", 0..2_000);
    snapshot(cluster.client(), "s", &json!({}));
    cluster.client().delete("/logs");
    let held = Held::new(vault.files("data").remove(0));
    cluster.nodes[0].client.post("/_snapshot/vault/s/_restore", &json!({}));
    cluster.nodes[0].kill();
    drop(held);

    let client = cluster.client();
    wait_until("the restore to fail", || client.get("/_snapshot/_restore")["restores"][0]["state"] == "FAILED");
    assert_eq!(client.request("GET", "/logs", "").status, 404);
    restore(client, "s", &json!({}));
    assert_numbers(client, "logs", 2_000);
}

#[test]
fn a_folder_that_a_node_does_not_share_is_refused() {
    let (vault, private) = (Vault::new(), Vault::new());
    let Some(mut cluster) = start(&vault, 1) else { return };
    cluster.add(&[&private.flag()]);
    cluster.wait_until_green();
    let body = json!({"type": "fs", "settings": {"location": "relative"}}).to_string();
    let refused = cluster.client().request("PUT", "/_snapshot/split", &body);
    assert_matches(&refused.body, &json!({"error": {"reason": "$contains:node [n1] cannot use"}}));
    assert_eq!(cluster.client().request("GET", "/_snapshot/split", "").status, 404);
}
