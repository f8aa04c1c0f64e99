//! A restore never doubles a persisted aggregation, and never takes its history away.

use serde_json::{Value, json};

use super::{Vault, add_numbers, renamed, restore, snapshot, state};
use crate::support::{Client, Server, wait_until};

const VIEW: &str = "/_persisted/logs/hourly";

/// With the numbers below 300 in two indices.
fn start(vault: &Vault) -> Server {
    let server = vault.server();
    let template = json!({"settings": {"number_of_shards": 2}, "mappings": {"properties": {"ts": {"type": "date"}}}});
    server.put("/_index_template/logs", &json!({"index_patterns": ["logs*"], "template": template}));
    add_numbers(&server, "logs-1", 0..100);
    add_numbers(&server, "logs-2", 100..300);
    let aggs = json!({"sum": {"sum": {"field": "n"}}});
    server.put(VIEW, &json!({"index": "logs*", "time_field": "ts", "interval": "1h", "aggs": aggs}));
    server.post(&format!("{VIEW}/_run"), &json!({}));
    server
}

/// Checks that the numbers below `end` count once each, before a run and after it.
#[track_caller]
fn assert_counted(client: &Client, end: u64) {
    for _ in 0..2 {
        let bucket = client.post(&format!("{VIEW}/_read"), &json!({"span": "all"}))["buckets"][0].take();
        let figures = [&bucket["doc_count"], &bucket["sum"]["value"]].map(Value::as_f64);
        assert_eq!(figures, [end, (0..end).sum()].map(|figure| Some(figure as f64)));
        client.post(&format!("{VIEW}/_run"), &json!({}));
    }
}

#[test]
fn a_deleted_index_that_is_restored_counts_once() {
    let vault = Vault::new();
    let server = start(&vault);
    snapshot(&server, "s", &json!({}));
    server.delete("/logs-1");
    assert_counted(&server, 300);
    restore(&server, "s", &json!({"indices": "logs-1"}));
    assert_counted(&server, 300);
    add_numbers(&server, "logs-1", 300..310);
    assert_counted(&server, 310);
    server.delete("/logs-1");
    assert_counted(&server, 310);
}

#[test]
fn a_look_at_an_early_backup_loses_nothing() {
    let vault = Vault::new();
    let server = start(&vault);
    snapshot(&server, "s", &json!({"indices": "logs-2"}));
    add_numbers(&server, "logs-2", 300..310);
    server.delete("/logs-2");
    restore(&server, "s", &renamed("-old"));
    assert_counted(&server, 300);
    server.delete("/logs-2-old");
    assert_counted(&server, 310);

    server.post(&format!("{VIEW}/_purge"), &json!({"index": "logs-2"}));
    assert_counted(&server, 100);
    restore(&server, "s", &renamed("-again"));
    server.delete("/logs-2-again");
    assert_counted(&server, 300);
}

#[test]
fn a_copy_beside_its_original_counts_once() {
    let vault = Vault::new();
    let server = start(&vault);
    snapshot(&server, "s", &json!({}));
    add_numbers(&server, "logs-2", 300..310);
    restore(&server, "s", &renamed("-copy"));
    assert_counted(&server, 310);
    // An ordinary search still sees every document of the indices that it names.
    let search = json!({"size": 0, "aggs": {"sum": {"sum": {"field": "n"}}}});
    let sum = server.post("/logs*/_search", &search)["aggregations"]["sum"]["value"].take();
    assert_eq!(sum, (0..310).chain(0..300).sum::<u32>() as f64);
    server.delete("/logs-1,logs-2-copy");
    assert_counted(&server, 310);
    server.delete("/logs-1-copy,logs-2");
    assert_counted(&server, 310);
}

#[test]
fn an_empty_cluster_gets_the_definition_with_its_history() {
    let vault = Vault::new();
    let server = start(&vault);
    server.delete("/logs-1");
    add_numbers(&server, "logs-2", 300..310);
    assert_eq!(snapshot(&server, "s", &json!({}))["indices"], json!(["logs-2"]));
    let other = vault.server();
    let restored = restore(&other, "s", &json!({"include_global_state": true}));
    assert_eq!(restored["definitions"], json!({"restored": ["persisted:persisted-logs-hourly"], "skipped": []}));
    assert_counted(&other, 310);
    add_numbers(&other, "logs-3", 310..320);
    other.delete("/logs-2");
    assert_counted(&other, 320);
}

#[test]
fn an_index_that_is_deleted_during_a_snapshot_is_in_its_history() {
    let vault = Vault::new();
    let server = start(&vault);
    snapshot(&server, "earlier", &json!({}));
    add_numbers(&server, "logs-1", 300..310);
    let held = vault.hold_snapshots();
    server.put("/_snapshot/vault/s", &json!({}));
    server.delete("/logs-1");
    drop(held);
    wait_until("the snapshot", || state(&server, "s") == "PARTIAL");
    let other = vault.server();
    assert_eq!(restore(&other, "s", &json!({"include_global_state": true}))["indices"], json!(["logs-2"]));
    assert_counted(&other, 310);
}

#[test]
fn newer_history_survives_a_restore_of_the_global_state() {
    let vault = Vault::new();
    let server = start(&vault);
    snapshot(&server, "s", &json!({}));
    add_numbers(&server, "logs-3", 300..400);
    server.delete("/logs-1,logs-2,logs-3");
    let everything = json!({"include_global_state": true});
    assert_eq!(
        restore(&server, "s", &everything)["definitions"]["skipped"],
        json!(["persisted:persisted-logs-hourly"])
    );
    assert_counted(&server, 400);

    // Deleting the definition is the way back to the saved history.
    server.delete(VIEW);
    server.delete("/logs-1,logs-2");
    restore(&server, "s", &json!({"indices": "-*", "include_global_state": true}));
    assert_counted(&server, 300);
}
