//! Writes that race, and bulks of every mixture.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

use crate::support::Server;

const WRITERS: usize = 8;

#[test]
fn concurrent_first_writes_share_one_index_and_one_mapping() {
    let server = Server::start();
    server.put("/_template/t", &json!({"index_patterns": "*", "settings": {"number_of_shards": 3}}));

    let answers = concurrently(|writer| {
        server.bulk("fresh", (0..20).map(|n| json!({"shared": n, format!("own_{writer}_{}", n % 4): n})))
    });

    let items = answers.iter().flat_map(|answer| answer["items"].as_array().unwrap());
    let ids: BTreeSet<&str> = items.map(|item| item["index"]["_id"].as_str().unwrap()).collect();
    assert_eq!(ids.len(), WRITERS * 20);
    assert_eq!(server.get("/_cat/indices?format=json")[0]["docs.count"], ids.len().to_string());
    let mapping = server.get("/fresh/_mapping");
    assert_eq!(mapping["fresh"]["mappings"]["properties"].as_object().unwrap().len(), 1 + WRITERS * 4);
}

#[test]
fn concurrent_updates_of_one_document_lose_nothing() {
    let server = Server::start();

    concurrently(|writer| {
        for round in 0..5 {
            let update = json!({"doc": {format!("f_{writer}_{round}"): 1}, "doc_as_upsert": true});
            server.post("/a/_update/1?retry_on_conflict=1000", &update);
        }
    });

    let document = server.get("/a/_doc/1");
    assert_eq!(document["_version"], WRITERS * 5);
    assert_eq!(document["_source"].as_object().unwrap().len(), WRITERS * 5);
}

#[test]
fn generated_ids_rise_and_do_not_repeat_after_a_restart() {
    let mut server = Server::start();
    let generate = |server: &Server| -> Vec<String> {
        let answer = server.bulk("a", (0..300).map(|_| json!({})));
        answer["items"].as_array().unwrap().iter().map(|item| item["index"]["_id"].as_str().unwrap().into()).collect()
    };
    let before = generate(&server);
    server.restart();
    let after = generate(&server);

    assert!(before.is_sorted_by(|a, b| a < b));
    assert!(after.iter().all(|id| id.len() == 20 && !before.contains(id)));
}

/// Few ids and ever new fields, so that batches are cut by updates and retried for mappings.
#[test]
fn a_bulk_equals_its_actions_applied_one_by_one() {
    let server = Server::start();
    for seed in 0..6 {
        let mut random = StdRng::seed_from_u64(seed);
        server.put(&format!("/i{seed}"), &json!({"settings": {"number_of_shards": 1 + seed % 3}}));
        let mut documents = BTreeMap::<u32, Map<String, Value>>::new();
        let (mut body, mut expected) = (String::new(), Vec::new());
        for step in 0..80 {
            let id = random.random_range(0..8);
            let verb = ["index", "create", "update", "update", "delete"][random.random_range(0..5)];
            let fields = Map::from_iter([(format!("f{}", random.random_range(0..=step / 4)), json!(step))]);
            body += &format!("{}\n", json!({verb: {"_id": id}}));
            match verb {
                "delete" => {}
                "update" => body += &format!("{}\n", json!({"doc": fields})),
                _ => body += &format!("{}\n", json!(fields)),
            }
            expected.push(apply(&mut documents, verb, id, fields));
        }

        let answer = server.request("POST", &format!("/i{seed}/_bulk"), &body).body;

        let status = |item: &Value| item.as_object().unwrap().values().next().unwrap()["status"].as_u64().unwrap();
        assert_eq!(answer["items"].as_array().unwrap().iter().map(status).collect::<Vec<_>>(), expected, "seed {seed}");
        let stored = server.post(&format!("/i{seed}/_mget"), &json!({"ids": Vec::from_iter(0..8)}));
        for id in 0..8 {
            assert_eq!(stored["docs"][id as usize]["_source"].as_object(), documents.get(&id), "seed {seed}");
        }
    }
}

/// Returns the status.
fn apply(documents: &mut BTreeMap<u32, Map<String, Value>>, verb: &str, id: u32, fields: Map<String, Value>) -> u64 {
    match (verb, documents.get_mut(&id)) {
        ("update" | "delete", None) => 404,
        ("create", Some(_)) => 409,
        ("update", Some(document)) => {
            document.extend(fields);
            200
        }
        ("delete", Some(_)) => documents.remove(&id).map_or(404, |_| 200),
        _ => documents.insert(id, fields).map_or(201, |_| 200),
    }
}

fn concurrently<T: Send>(work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..WRITERS).map(|writer| scope.spawn(move || work(writer))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn a_bulk_creates_only_the_indices_that_the_node_has_room_for() {
    let server = Server::start();
    server.put("/_cluster/settings", &json!({"persistent": {"cluster.max_shards_per_node": 2}}));
    let body = ["a", "b", "c"].map(|name| format!("{}\n{{}}\n", json!({"index": {"_index": name}}))).concat();

    server.request("POST", "/_bulk?refresh=true", &body);

    assert_eq!(server.get("/_count")["count"], 2);
    assert_eq!(server.request("GET", "/c", "").status, 404);
}
