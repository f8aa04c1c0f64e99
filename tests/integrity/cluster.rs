//! Damage that another copy heals.

use std::path::Path;

use serde_json::json;

use super::{add_logs, ask_logs, find_file, metric, name, scrub_often};
use crate::support::{Client, Cluster, assert_matches, check, files_under, flip, wait_until};

fn never_scrub(client: &Client) {
    client.put("/_cluster/settings", &json!({"persistent": {"cluster.scrub.interval": "-1"}}));
}

#[test]
fn a_damaged_primary_or_replica_is_rebuilt_from_the_other() {
    let Some(mut cluster) = Cluster::start(2) else { return };
    never_scrub(cluster.client());
    add_logs(cluster.client(), 1);
    cluster.wait_until_green();
    let expected = ask_logs(cluster.client());
    let assert_healed = |cluster: &Cluster, node: usize, segment: &Path| {
        wait_until("the damaged file to go", || !segment.exists());
        cluster.wait_until_green();
        assert!(cluster.nodes[node].process().log().contains(name(segment)));
        assert!(metric(&cluster.nodes[node].client, "damage_found_total") >= 1.0);
        cluster.nodes.iter().for_each(|node| assert_eq!(ask_logs(&node.client), expected));
    };

    // A request comes across it, and the other copy answers. A member's copy of the metadata is replaced too.
    let replica = 1 - cluster.primary("logs", 0);
    cluster.nodes[replica].terminate();
    let segment = find_file(&cluster.nodes[replica].data, ".segment");
    flip(&segment, 100, 1);
    flip(&find_file(&cluster.nodes[replica].data, "metadata.json"), 100, 1);
    cluster.nodes[replica].restart();
    cluster.wait_until_green();
    wait_until("a request to read the damaged page", || {
        let found = cluster.nodes[replica].client.get("/logs/_search?q=_id:0&preference=_local");
        assert_matches(&found["hits"]["hits"], &json!([{"_source": {"n": 0, "text": "line 0 of 0"}}]));
        cluster.nodes[replica].process().log().contains(name(&segment))
    });
    assert_healed(&cluster, replica, &segment);

    // Nothing reads it but the scrub.
    let primary = cluster.primary("logs", 0);
    let segment = find_file(&cluster.nodes[primary].data, ".segment");
    flip(&segment, 100, 1);
    scrub_often(cluster.client());
    assert_healed(&cluster, primary, &segment);
    assert_ne!(cluster.primary("logs", 0), primary);

    cluster.client().put("/logs/_doc/later", &json!({}));
    for node in &mut cluster.nodes {
        node.terminate();
        assert_eq!(check(&node.data).0, 0);
    }
}

#[test]
fn a_file_that_was_damaged_after_its_last_check_is_not_copied_to_a_new_replica() {
    let Some(mut cluster) = Cluster::start(2) else { return };
    never_scrub(cluster.client());
    add_logs(cluster.client(), 0);
    let (client, primary) = (cluster.client().clone(), cluster.primary("logs", 0));
    let set_replicas = |count| client.put("/logs/_settings", &json!({"number_of_replicas": count}));
    set_replicas(1);
    cluster.wait_until_green();
    set_replicas(0);
    let other = cluster.nodes[1 - primary].data.join("indices");
    wait_until("the replica to go", || files_under(&other).is_empty());
    let segment = find_file(&cluster.nodes[primary].data, ".segment");
    flip(&segment, 100, 1);

    set_replicas(1);
    wait_until("the primary to name its file", || client.get("/_cluster/health").to_string().contains(name(&segment)));
    assert_eq!(client.get("/_cluster/health")["status"], "red");
    cluster.nodes[primary].kill();
    assert!(segment.exists());
}
