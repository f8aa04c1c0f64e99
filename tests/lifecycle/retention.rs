use serde_json::{Value, json};
use shardfold_model::date::now_millis;

use super::{exists, persist_events, persisted_count, wait_until_deleted};
use crate::support::{Client, Cluster, Server};

const HOUR: i64 = 3_600_000;

fn create(server: &Client, index: &str, settings: Value) {
    let mappings = json!({"properties": {"at": {"type": "date"}}});
    server.put(&format!("/{index}"), &json!({"settings": settings, "mappings": mappings}));
}

fn hours_from_now(hours: i64) -> Value {
    json!({"at": now_millis() + hours * HOUR})
}

#[test]
fn an_index_goes_by_its_newest_document_that_is_not_in_the_future() {
    let server = Server::start();
    let (old, fresh, future) = (hours_from_now(-48), hours_from_now(-1), hours_from_now(9000));
    let fast_clock = json!({"at": now_millis() + 60_000});
    let kept = [
        ("fresh", vec![old.clone(), fresh.clone()]),
        ("fast-clock", vec![old.clone(), fast_clock]),
        ("only-future", vec![future.clone()]),
        ("undated", vec![old.clone(), json!({})]),
        ("empty", vec![]),
        ("protected", vec![old.clone()]),
    ];
    for (index, documents) in &kept {
        create(&server, index, json!({"number_of_shards": 2}));
        if !documents.is_empty() {
            server.bulk(index, documents.clone());
        }
    }
    server.put("/protected/_settings", &json!({"blocks.read_only": true}));
    create(&server, "unrefreshed", json!({"refresh_interval": -1}));
    server.bulk("unrefreshed", [old.clone()]);
    server.post("/unrefreshed/_doc", &fresh);
    server.put("/_all/_settings", &json!({"retention": "1d"}));

    let template = json!({"settings": {"retention": "1d"}, "mappings": {"properties": {"at": {"type": "date"}}}});
    server.put("/_index_template/expiring", &json!({"index_patterns": ["expiring-*"], "template": template}));
    // One after the other, so that the rest have had many chances to be deleted.
    for (index, documents) in [("expiring-old", vec![old.clone()]), ("expiring-future", vec![old, future])] {
        server.bulk(index, documents);
        wait_until_deleted(&server, index);
    }
    for (index, _) in kept {
        assert!(exists(&server, index), "{index} was deleted");
    }
    assert_eq!(server.get("/unrefreshed/_count")["count"], 2);
    server.post("/unrefreshed/_doc", &fresh);
}

#[test]
fn documents_without_a_usable_time_expire_by_their_arrival_also_after_a_restart() {
    let mut server = Server::start();
    create(&server, "only-future", json!({}));
    server.bulk("only-future", [hours_from_now(24)]);
    server.bulk("no-time-field", [json!({"n": 1})]);
    create(&server, "reprieved", json!({"retention": "1d"}));
    server.bulk("reprieved", [hours_from_now(-1)]);
    server.put("/reprieved/_settings", &json!({"retention": null}));
    server.put("/only-future,no-time-field/_settings", &json!({"retention": "3s"}));

    server.restart();
    wait_until_deleted(&server, "only-future");
    wait_until_deleted(&server, "no-time-field");
    assert!(exists(&server, "reprieved"));
    server.put("/reprieved/_settings", &json!({"retention": "30m"}));
    wait_until_deleted(&server, "reprieved");
}

#[test]
fn snapshots_outlive_an_expired_index() {
    let server = Server::start();
    persist_events(&server);
    create(&server, "events", json!({"retention": "1d", "refresh_interval": "100ms"}));
    server.bulk("events", [hours_from_now(-48), hours_from_now(-72)]);
    wait_until_deleted(&server, "events");
    assert_eq!(persisted_count(&server), 2);
}

#[test]
fn indices_expire_although_the_node_that_had_their_jobs_has_died() {
    let Some(mut cluster) = Cluster::start(3) else { return };
    let client = cluster.nodes[2].client.clone();
    persist_events(&client);
    let indices: Vec<String> = (0..6).map(|day| format!("events-{day}")).collect();
    for index in &indices {
        create(&client, index, json!({"retention": "1d"}));
    }
    cluster.wait_until_green();
    cluster.nodes[0].kill();
    indices.iter().for_each(|index| _ = client.bulk(index, [hours_from_now(-48)]));
    indices.iter().for_each(|index| wait_until_deleted(&client, index));
    assert_eq!(persisted_count(&client), 6);
}
