//! One node and a folder.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use serde_json::json;
use shardfold_security::{Credentials, Secret};

use super::{Held, Vault, add_numbers, assert_numbers, renamed, restore, snapshot, state};
use crate::support::{Server, assert_matches, wait_until};

#[test]
fn a_snapshot_holds_every_write_that_was_acknowledged_before_it_began() {
    let vault = Vault::new();
    let server = vault.server();
    server.put("/logs", &json!({"settings": {"number_of_shards": 3}}));
    let (acknowledged, stop) = (AtomicU64::new(0), AtomicBool::new(false));
    let floors: Vec<u64> = thread::scope(|scope| {
        scope.spawn(|| {
            for n in (0..5_000).take_while(|_| !stop.load(SeqCst)) {
                // The mapping grows too.
                server.put(&format!("/logs/_doc/{n}"), &json!({"n": n, format!("f{}", n / 20): n}));
                acknowledged.store(n + 1, SeqCst);
            }
        });
        let take = |round: u64| {
            wait_until("more writes", || acknowledged.load(SeqCst) > 15 * (round + 1));
            let floor = acknowledged.load(SeqCst);
            snapshot(&server, &format!("s{round}"), &json!({}));
            floor
        };
        let floors = (0..4).map(take).collect();
        stop.store(true, SeqCst);
        floors
    });
    let other = vault.server();
    for (round, floor) in floors.into_iter().enumerate() {
        restore(&other, &format!("s{round}"), &renamed(&round.to_string()));
        let count = |query| other.post(&format!("/logs{round}/_count"), &json!({"query": query}))["count"].take();
        assert_eq!(count(json!({"range": {"n": {"lt": floor}}})), floor);
        assert_eq!(count(json!({"exists": {"field": "f*"}})), count(json!({"match_all": {}})));
    }
}

#[test]
fn snapshots_share_segments_and_free_them_with_the_last() {
    let vault = Vault::new();
    let mut server = vault.server();
    let copied = |server: &Server, name: &str| {
        snapshot(server, name, &json!({}));
        let status = server.get(&format!("/_snapshot/vault/{name}/_status"));
        status["snapshots"][0]["stats"]["incremental"]["size_in_bytes"].as_u64().unwrap()
    };
    add_numbers(&server, "logs", 0..5_000);
    let first = copied(&server, "first");
    add_numbers(&server, "logs", 5_000..5_010);
    assert!(copied(&server, "second") < first / 4);

    server.delete("/_snapshot/vault/first");
    server.delete("/logs");
    restore(&server, "second", &json!({}));
    server.restart();
    assert_numbers(&server, "logs", 5_010);
    assert!(copied(&server, "third") < first / 4, "a restored index still shares its segments");

    // A file that went missing is copied again.
    fs::remove_file(&vault.files("data")[0]).unwrap();
    assert!(copied(&server, "fourth") > first / 2);
    server.delete("/_snapshot/vault/*");
    assert_eq!([vault.files("data"), vault.files("snapshots"), vault.files("probes")].concat(), [] as [PathBuf; 0]);
}

#[test]
fn a_damaged_file_restores_nothing() {
    let vault = Vault::new();
    let server = vault.server();
    add_numbers(&server, "large", 0..2_000);
    add_numbers(&server, "few", 0..5);
    snapshot(&server, "s", &json!({}));
    let file = &vault.files("data")[0];
    let mut bytes = fs::read(file).unwrap();
    bytes[100] ^= 1;
    fs::write(file, bytes).unwrap();

    let other = vault.server();
    let refused = other.request("POST", "/_snapshot/vault/s/_restore?wait_for_completion=true", "");
    assert_matches(&refused.body, &json!({"status": 500, "error": {"reason": "$contains:checksum"}}));
    assert_eq!(other.get("/_cat/indices?format=json"), json!([]));
    let failed = json!({"snapshot": "s", "state": "FAILED", "reason": "$contains:checksum"});
    assert_matches(&other.get("/_snapshot/_restore"), &json!({"restores": [failed]}));
    wait_until("the shards to go", || shard_folders(&other) == 0);
    restore(&other, "s", &json!({"indices": "few"}));
    assert_numbers(&other, "few", 5);
}

#[test]
fn a_crash_leaves_no_snapshot_that_looks_whole() {
    let vault = Vault::new();
    let mut server = vault.server();
    add_numbers(&server, "logs", 0..100);
    snapshot(&server, "whole", &json!({}));
    let files = vault.files("data").len();
    let held = vault.hold_snapshots();
    server.put("/_snapshot/vault/cut", &json!({}));
    assert_eq!(state(&server, "_current"), "IN_PROGRESS");
    assert_eq!(server.get("/_snapshot/_status")["snapshots"][0]["state"], "STARTED");
    server.restart();
    drop(held);

    assert_eq!(state(&server, "cut"), "FAILED");
    assert_eq!(server.request("POST", "/_snapshot/vault/cut/_restore", &renamed("2").to_string()).status, 500);
    server.post("/_snapshot/vault/_cleanup", &json!({}));
    assert_eq!(state(&server, "cut"), "FAILED");
    assert_eq!(vault.files("data").len(), files);
    server.delete("/_snapshot/vault/cut");
    assert_eq!(snapshot(&server, "cut", &json!({}))["state"], "SUCCESS");
}

#[test]
fn a_restore_that_is_cut_short_leaves_nothing() {
    let vault = Vault::new();
    let mut server = vault.server();
    add_numbers(&server, "a", 0..2_000);
    add_numbers(&server, "b", 0..5);
    snapshot(&server, "s", &json!({}));
    server.delete("/a,b");
    let has_failed =
        |server: &Server, place: usize| server.get("/_snapshot/_restore")["restores"][place]["state"] == "FAILED";

    let held = Held::new(vault.files("data").remove(0));
    server.post("/_snapshot/vault/s/_restore", &json!({}));
    wait_until("both shards to be staged", || shard_folders(&server) == 2);
    assert_eq!(server.request("GET", "/b", "").status, 404);
    assert_eq!(server.request("DELETE", "/_snapshot/vault/s", "").status, 503);
    server.restart();
    drop(held);
    wait_until("the restore to be given up", || has_failed(&server, 0) && shard_folders(&server) == 0);
    assert_eq!(server.get("/_cat/indices?format=json"), json!([]));
    restore(&server, "s", &json!({}));
    assert_numbers(&server, "a", 2_000);
}

#[test]
fn retention_gives_a_restored_index_a_full_period() {
    let vault = Vault::new();
    let server = vault.server();
    server.put("/old", &json!({"mappings": {"properties": {"ts": {"type": "date"}}}}));
    add_numbers(&server, "old", 0..10);
    snapshot(&server, "s", &json!({}));
    let with_retention = |name: &str, retention: &str| {
        let body =
            json!({"rename_pattern": "old", "rename_replacement": name, "index_settings": {"retention": retention}});
        restore(&server, "s", &body);
    };
    with_retention("kept", "1d");
    with_retention("brief", "3s");
    server.put("/old/_settings", &json!({"retention": "1d"}));
    for index in ["/old", "/brief"] {
        wait_until("the index to expire", || server.request("GET", index, "").status == 404);
    }
    assert_numbers(&server, "kept", 10);
}

#[test]
fn a_restore_brings_back_no_user_key_or_repository() {
    let (vault, password) = (Vault::new(), "the first password");
    let file = vault.0.path().join("password");
    fs::write(&file, password).unwrap();
    let server = Server::start_with(&[&vault.flag(), &format!("--admin-password-file={}", file.display())]);
    let credentials = Credentials::Password { user: "admin".to_owned(), password: Secret::new(password) };
    let admin = server.signed(credentials.header().expose());
    let grants = json!([{"indices": ["*"], "rights": ["read", "write"]}]);
    let key = admin.post("/_security/api_key", &json!({"name": "k", "grants": grants}));
    let holder = server.signed(&format!("ApiKey {}", key["encoded"].as_str().unwrap()));
    admin.put("/_security/user/ann", &json!({"password": password, "grants": grants}));
    vault.register(&admin);
    admin.put("/_snapshot/old", &json!({"type": "fs", "settings": {"location": "old"}}));
    assert_eq!(holder.request("PUT", "/_snapshot/vault/s", "").status, 403);
    snapshot(&admin, "s", &json!({}));

    let paths =
        [&format!("/_security/api_key/{}", key["id"].as_str().unwrap()), "/_security/user/ann", "/_snapshot/old"];
    paths.iter().for_each(|path| _ = admin.delete(path));
    let restored = restore(&admin, "s", &json!({"include_global_state": true}));
    assert_eq!(restored["definitions"], json!({"restored": [], "skipped": []}));
    assert_eq!(holder.request("GET", "/", "").status, 401);
    assert!(vault.files("snapshots").iter().all(|file| !fs::read_to_string(file).unwrap().contains("argon2")));
}

fn shard_folders(server: &Server) -> usize {
    fs::read_dir(server.data().join("indices")).unwrap().count()
}
