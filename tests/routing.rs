//! Requests that go to any coordinator of a real cluster, also while nodes fail.

use std::collections::HashSet;
use std::thread;

use serde_json::{Value, json};

use crate::support::{Client, Cluster, assert_matches, wait_until};

fn clients(cluster: &Cluster) -> Vec<Client> {
    cluster.nodes.iter().map(|node| node.client.clone()).collect()
}

fn create(client: &Client, index: &str, shards: u32, replicas: u32) {
    let settings = json!({"settings": {"number_of_shards": shards, "number_of_replicas": replicas}});
    let answer = client.put(&format!("/{index}?wait_for_active_shards=all"), &settings);
    assert_eq!(answer["shards_acknowledged"], true);
}

fn numbers(count: u64) -> impl Iterator<Item = Value> {
    (0..count).map(|n| json!({"n": n}))
}

#[test]
fn a_client_sees_its_changes_on_every_coordinator() {
    let Some(cluster) = Cluster::start(3) else { return };
    let clients = clients(&cluster);
    let mut turns = clients.iter().cycle();
    let mut next = || turns.next().unwrap();
    // An index of the same name each time, and a number of steps that shifts the turns.
    for round in 1..=3 {
        create(next(), "shop", 3, 1);
        next().put("/shop/_mapping", &json!({"properties": {"colour": {"type": "keyword"}}}));
        next().bulk("shop", (0..10 * round).map(|n| json!({"n": n, "colour": if n < round { "red" } else { "blue" }})));
        let sum = next().post("/sh*/_search", &json!({"aggs": {"top": {"max": {"field": "n"}}}}));
        assert_eq!(sum["aggregations"]["top"]["value"], f64::from(10 * round - 1));
        next().put("/shop/_alias/red", &json!({"filter": {"term": {"colour": "red"}}}));
        assert_eq!(next().get("/red/_count")["count"], round);
        next().put("/shop/_settings", &json!({"index.blocks.write": true}));
        assert_eq!(next().request("POST", "/shop/_doc", "{}").status, 403);
        next().delete("/shop");
        assert_eq!(next().request("GET", "/shop/_search", "").status, 404);
    }

    create(next(), "pages", 2, 1);
    next().bulk("pages", numbers(25));
    let mut page = next().get("/pages/_search?scroll=5m&size=4&preference=_replica");
    // The copies that the scroll reads go away.
    next().put("/pages/_settings", &json!({"number_of_replicas": 0}));
    wait_until("the replicas are dropped", || cluster.copies("pages").len() == 2);
    let (id, mut seen) = (page["_scroll_id"].clone(), Vec::new());
    while let Some(hits) = page["hits"]["hits"].as_array().filter(|hits| !hits.is_empty()) {
        seen.extend(hits.iter().map(|hit| hit["_source"]["n"].as_u64().unwrap()));
        page = next().post("/_search/scroll", &json!({"scroll_id": id}));
    }
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..25));
    assert_eq!(next().delete(&format!("/_search/scroll/{}", id.as_str().unwrap()))["num_freed"], 1);
    assert_eq!(next().request("POST", "/_search/scroll", &json!({"scroll_id": id}).to_string()).status, 404);

    first_writes_race_safely(&clients);
}

/// Each coordinator creates the index, adds fields of its own, and gives one shared field another type.
fn first_writes_race_safely(clients: &[Client]) {
    let write = |(writer, client): (usize, &Client)| {
        let document =
            |n| json!({format!("own_{writer}_{n}"): n, "shared": if writer == 0 { json!("7") } else { json!(7) }});
        let answers = (0..5).map(|n| client.post("/raced/_doc", &document(n)));
        answers.map(|answer| answer["_id"].to_string()).collect::<Vec<_>>()
    };
    let ids: HashSet<String> = thread::scope(|scope| {
        let writers: Vec<_> = clients.iter().enumerate().map(|writer| scope.spawn(move || write(writer))).collect();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    assert_eq!(ids.len(), 15);
    clients[0].post("/raced/_refresh", &json!({}));
    for client in clients {
        assert_eq!(client.get("/raced/_count?q=shared:7")["count"], 15);
        assert_eq!(client.get("/raced/_mapping")["raced"]["mappings"]["properties"].as_object().unwrap().len(), 16);
    }
}

#[test]
fn requests_go_on_while_a_primary_is_frozen_or_killed() {
    let Some(mut cluster) = Cluster::start(2) else { return };
    let coordinator = cluster.add(&["--roles=coordinator"]);
    let client = cluster.nodes[coordinator].client.clone();
    create(&client, "logs", 2, 1);
    let written = client.put("/logs/_doc/a", &json!({"n": 0}));
    assert_matches(&written, &json!({"_shards": {"total": 2, "successful": 2, "failed": 0}}));
    assert_matches(&client.post("/logs/_refresh", &json!({})), &json!({"_shards": {"total": 4, "successful": 4}}));

    let mut count = 1;
    for is_killed in [false, true] {
        cluster.wait_until_green();
        let victim = cluster.primary("logs", 0);
        if is_killed {
            cluster.nodes[victim].kill()
        } else {
            cluster.nodes[victim].pause()
        }
        let whole = json!({"count": count, "_shards": {"successful": 2, "failed": 0}});
        thread::scope(|scope| {
            let updater = scope.spawn(|| client.post("/logs/_update/a", &json!({"doc": {"n": count}})));
            assert_matches(&client.get("/logs/_count?preference=_primary_first"), &whole);
            assert_matches(&updater.join().unwrap(), &json!({"result": "updated", "_shards": {"successful": 1}}));
        });
        client.bulk("logs", numbers(20));
        count += 20;
        assert_eq!(client.get("/logs/_doc/a")["_source"]["n"], count - 20);

        let refused = client.request("POST", "/logs/_doc?wait_for_active_shards=all&timeout=100ms", "{}");
        assert_matches(&refused.body, &json!({"status": 503, "error": {"reason": "$contains:was not applied"}}));
        if is_killed {
            cluster.nodes[victim].restart()
        } else {
            cluster.nodes[victim].resume()
        }
        client.post("/logs/_update/a?wait_for_active_shards=2&refresh=true", &json!({"doc": {"back": count}}));
    }
    cluster.wait_until_green();
    client.post("/logs/_refresh", &json!({}));
    for node in ["n0", "n1"] {
        assert_eq!(client.get(&format!("/logs/_count?preference=_only_nodes:{node}"))["count"], count);
    }
}

#[test]
fn a_red_shard_says_why_and_is_never_left_out_silently() {
    let Some(mut cluster) = Cluster::start(2) else { return };
    let client = cluster.nodes[0].client.clone();
    create(&client, "alone", 2, 0);
    client.bulk("alone", numbers(40));
    let lost = cluster.copies("alone").iter().find(|copy| copy.node == Some(1)).unwrap().shard;
    let left = client.get(&format!("/alone/_count?preference=_shards:{}", 1 - lost))["count"].clone();
    cluster.nodes[1].kill();
    assert_eq!(client.request("GET", "/alone/_count", "").status, 503);

    wait_until("the node has left", || client.get("/_cluster/health")["number_of_nodes"] == 1);
    let red = json!({"reason": "$contains:n1"});
    assert_matches(&client.request("GET", "/alone/_search", "").body, &json!({"status": 503, "error": red}));
    let partial = client.get("/alone/_search?allow_partial_search_results=true");
    let failures = json!([{"shard": lost, "reason": red}]);
    assert_matches(
        &partial,
        &json!({"_shards": {"failed": 1, "failures": failures}, "hits": {"total": {"value": left}}}),
    );
    let bulk = client.request("POST", "/alone/_bulk?timeout=100ms", &"{\"index\":{}}\n{}\n".repeat(40)).body;
    let (stored, failed): (Vec<_>, Vec<_>) =
        bulk["items"].as_array().unwrap().iter().partition(|item| item["index"]["status"] == 201);
    assert_matches(&failed[0]["index"], &json!({"status": 503, "error": red}));

    // A write waits for the node to return.
    thread::scope(|scope| {
        scope.spawn(|| client.bulk("alone", numbers(40)));
        cluster.nodes[1].restart();
    });
    assert_eq!(client.get("/alone/_count")["count"], 80 + stored.len());
}
