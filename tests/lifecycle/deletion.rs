use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::{fs, thread};

use serde_json::json;
use shardfold_cluster::{Deletion, Metadata, Motive};

use super::{exists, persist_events, persisted_count, wait_until_deleted};
use crate::support::{Client, Cluster, Server, StopOnDrop, assert_matches, edit_metadata, wait_until};

#[test]
fn a_write_during_a_deletion_is_either_persisted_or_refused() {
    let server = Server::start();
    race_deletions(&[&server, &server, &server]);
}

#[test]
fn that_holds_for_writes_through_any_node() {
    let Some(cluster) = Cluster::start(3) else { return };
    race_deletions(&cluster.nodes.iter().map(|node| &node.client).collect::<Vec<_>>());
}

fn race_deletions(clients: &[&Client]) {
    persist_events(clients[0]);
    let (acknowledged, stop) = (AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        for client in clients {
            scope.spawn(|| {
                while !stop.load(SeqCst) {
                    let response = client.request("POST", "/events/_doc", r#"{"at": 1}"#);
                    assert!(matches!(response.status, 201 | 429), "{response:?}");
                    acknowledged.fetch_add(response.is_success().into(), SeqCst);
                }
            });
        }
        for client in clients.iter().cycle().take(6) {
            let target = acknowledged.load(SeqCst) + 20;
            wait_until("writes", || acknowledged.load(SeqCst) >= target);
            client.delete("/events");
        }
    });
    clients[0].delete("/events*");
    assert_eq!(persisted_count(clients[0]), acknowledged.load(SeqCst));
}

#[test]
fn deletions_that_overlap_all_succeed() {
    let server = Server::start();
    persist_events(&server);
    (0..8).for_each(|day| _ = server.bulk(&format!("events-{day}"), [json!({"at": 1})]));
    thread::scope(|scope| {
        for pattern in ["events-*", "events-*", "events-5*", "events-6*", "events-7*"] {
            let server = &server;
            scope.spawn(move || server.delete(&format!("/{pattern}")));
        }
    });
    assert_eq!(server.get("/events-*"), json!({}));
    assert_eq!(persisted_count(&server), 8);
}

#[test]
fn an_index_whose_snapshots_cannot_be_finished_needs_force() {
    let mut server = Server::start();
    persist_events(&server);
    server.bulk("events-sound", [json!({"at": 1})]);
    server.bulk("events-red", [json!({"at": 2})]);
    server.bulk("other-red", [json!({"at": 3})]);
    let settings = server.get("/*-red/_settings");
    server.terminate();
    for index in settings.as_object().unwrap().values() {
        let uuid = index["settings"]["index"]["uuid"].as_str().unwrap();
        fs::write(server.data().join("indices").join(uuid).join("0/manifest"), "damaged").unwrap();
    }
    server.restart();

    server.delete("/other-red");
    let swap = json!({"actions": [
        {"remove_index": {"index": "events-red"}},
        {"add": {"index": "events-sound", "alias": "current"}},
    ]});
    for (method, path, body) in [("DELETE", "/events-*", String::new()), ("POST", "/_aliases", swap.to_string())] {
        let refused = server.request(method, path, &body);
        assert_matches(&refused.body, &json!({"error": {"reason": "$contains:[events-red] was not deleted"}}));
    }
    assert!(exists(&server, "events-red") && !exists(&server, "current"));
    server.bulk("events-sound", [json!({"at": 4})]);

    server.post("/_aliases?force=true", &swap);
    assert!(!exists(&server, "events-red") && exists(&server, "current"));
    assert!(server.get("/_persisted/events/hourly").to_string().contains("events-red"), "the gap is not shown");
}

#[test]
fn a_single_node_finishes_a_deletion_after_a_crash() {
    let mut server = Server::start();
    persist_events(&server);
    server.post("/events/_doc", &json!({"at": 1}));
    server.kill();

    // What the first step of a deletion leaves.
    edit_metadata(server.data(), |file| {
        let mut metadata: Metadata = serde_json::from_value(file["content"].take()).unwrap();
        let deletion = Deletion::new(&[metadata.indices["events"].clone()], Motive::Request { force: false });
        metadata.begin_deletion(&deletion).unwrap();
        file["content"] = json!(metadata);
    });

    server.restart();
    wait_until_deleted(&server, "events");
    assert_eq!(persisted_count(&server), 1);
}

#[test]
fn another_node_finishes_the_deletion_of_one_that_died() {
    let Some(mut cluster) = Cluster::start(1) else { return };
    let [asked, other] = [(); 2].map(|()| cluster.add(&["--roles=coordinator"]));
    let client = cluster.nodes[other].client.clone();
    persist_events(&client);
    client.post("/events-1/_doc", &json!({"at": 1}));
    client.post("/events-2/_doc?refresh=true", &json!({"at": 2}));

    // The deletion cannot get past its refresh while the only shard node is paused.
    cluster.nodes[0].pause();
    let swap = json!({"actions": [
        {"remove_index": {"index": "events-1"}},
        {"add": {"index": "events-2", "alias": "current"}},
    ]});
    let doomed = cluster.nodes[asked].client.clone();
    let request = thread::spawn(move || doomed.try_request("POST", "/_aliases", &swap.to_string()));
    wait_until("the block", || client.request("POST", "/events-1/_doc?require_alias=true", "{}").status == 429);
    cluster.nodes[asked].kill();
    assert!(request.join().unwrap().is_err());
    cluster.nodes[0].resume();

    wait_until_deleted(&client, "events-1");
    assert!(exists(&client, "current"));
    assert_eq!(persisted_count(&client), 2);
}

#[test]
fn no_wildcard_or_template_touches_the_snapshots() {
    let server = Server::start();
    let blocked = json!({"settings": {"blocks.write": true, "retention": "1s"}});
    server.put("/_index_template/dotted", &json!({"index_patterns": [".*"], "template": blocked}));
    server.put("/_cluster/settings", &json!({"persistent": {"cluster.max_shards_per_node": 1}}));
    persist_events(&server);
    server.bulk("events", [json!({"at": 1})]);
    for pattern in ["_all", "*", ".*", ".shardfold*"] {
        server.delete(&format!("/{pattern}?expand_wildcards=all"));
    }
    assert_eq!(server.get("/*,.*?expand_wildcards=all"), json!({}));
    assert_eq!(persisted_count(&server), 1);
}
