use serde_json::json;

use super::tasks::{cancelled, endless_search, load};
use super::{metric, values};
use crate::support::{Cluster, assert_matches, wait_for};

#[test]
fn any_node_reports_on_all_and_cancels_on_any() {
    let Some(mut cluster) = Cluster::start(2) else { return };
    cluster.add(&["--roles=coordinator", "--zone=b"]);
    let (first, last) = (&cluster.nodes[0].client, &cluster.nodes[2].client);
    load(last);
    cluster.wait_until_green();
    last.post("/slow/_refresh", &json!({}));

    let sums = json!({"primaries": {"docs": {"count": 20_000}}, "total": {"docs": {"count": 40_000}}});
    assert_matches(&last.get("/_stats"), &json!({"_shards": {"total": 4, "successful": 4, "failed": 0}, "_all": sums}));
    let counts = json!({"total": 3, "data": 2, "coordinating_only": 1});
    assert_matches(
        &first.get("/_cluster/stats"),
        &json!({"nodes": {"count": counts}, "indices": {"docs": {"count": 20_000}}}),
    );
    for (filter, names) in
        [("_local", &["n0"][..]), ("zone:b", &["n2"]), ("_all,data:false", &["n2"]), ("n1,n2", &["n1", "n2"])]
    {
        let info = first.get(&format!("/_nodes/{filter}/http"));
        assert_eq!(values(&info["nodes"]).iter().map(|node| &node["name"]).collect::<Vec<_>>(), names, "{filter}");
    }
    let sniffed = first.get("/_nodes/n2/http");
    assert_eq!(
        format!("http://{}", values(&sniffed["nodes"])[0]["http"]["publish_address"].as_str().unwrap()),
        last.url()
    );

    cancelled(last, first, "/slow/_search", &endless_search(), "indices:data/read/search");
}

#[test]
fn a_lost_node_makes_its_shards_red_with_a_reason() {
    let Some(mut cluster) = Cluster::start(2) else { return };
    cluster.client().put("/single", &json!({"settings": {"number_of_shards": 2, "number_of_replicas": 0}}));
    cluster.wait_until_green();

    cluster.nodes[1].kill();

    let client = cluster.client();
    wait_for("the node to leave", || client.try_get("/_cluster/health?wait_for_nodes=1"));
    let health =
        json!({"status": "red", "active_shards": 1, "delayed_unassigned_shards": 1, "reasons": ["$contains:[n1]"]});
    assert_matches(&client.get("/_cluster/health"), &health);
    let shards = json!({"total": 2, "successful": 1, "failed": 1, "failures": [{"index": "single"}]});
    assert_matches(&client.get("/single/_stats")["_shards"], &shards);
    assert_matches(&client.get("/_cat/indices?format=json"), &json!([{"docs.count": null, "error": "$contains:[n1]"}]));
}

/// Without etcd, the frozen node stays a member.
#[test]
fn without_etcd_health_says_so_and_a_frozen_node_is_reported_as_failed() {
    let Some(mut cluster) = Cluster::start(2) else { return };
    cluster.client().put("/pair", &json!({}));
    cluster.wait_until_green();
    assert_eq!(metric(cluster.client(), "shardfold_etcd_reachable"), 1.0);

    cluster.etcd.pause();

    let health = wait_for("the lease to lapse", || {
        let health = cluster.client().get("/_cluster/health");
        if health["etcd_reachable"] == false { Ok(health) } else { Err(health) }
    });
    assert_matches(
        &health,
        &json!({"status": "yellow", "discovered_cluster_manager": false, "reasons": ["$contains:etcd"]}),
    );
    assert_eq!(metric(cluster.client(), "shardfold_etcd_reachable"), 0.0);

    cluster.nodes[1].pause();

    let (client, failures) = (cluster.client(), json!([{"caused_by": {"reason": "$contains:[n1]"}}]));
    let nodes = json!({"total": 2, "successful": 1, "failed": 1, "failures": failures});
    assert_matches(&client.get("/_nodes/stats?timeout=100ms")["_nodes"], &nodes);
    assert_matches(&client.get("/_tasks?timeout=100ms")["node_failures"], &failures);
    assert_matches(&client.get("/_stats?timeout=100ms")["_shards"], &json!({"successful": 0, "failed": 2}));
    assert_eq!(client.get("/_cluster/health")["status"], "red");
    let rows = json!([{"name": "n0", "error": null}, {"name": "n1", "cpu": null, "error": "$contains:[n1]"}]);
    assert_matches(&client.get("/_cat/nodes?format=json&timeout=100ms"), &rows);
}
