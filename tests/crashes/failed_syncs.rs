//! A sync fails at one chosen place. Nothing that depends on it is acknowledged, and nothing acknowledged later is lost.

use std::thread;

use serde_json::json;

use super::audit::check_no_files_are_left;
use super::disk::{Call, with_mounts};
use super::machine::Machine;
use super::trial::wait_for_flush;
use crate::support::{Client, Response, wait_until};

#[test]
fn a_write_whose_sync_fails_is_refused_and_stays_away() {
    on_machine(|machine| {
        for is_written in [false, true] {
            machine.disk().let_failed_syncs_write(is_written);
            fail_once(machine, Call::SyncFile, |path| path.ends_with(".log"));
            let refused = write(machine, "refused");
            assert_eq!(refused.status, 500, "{refused:?}");
            assert!(refused.body["error"]["reason"].as_str().unwrap().contains("nothing was stored"), "{refused:?}");
            machine.restart_after_power_loss(1.0);
            assert_eq!(ids(machine), ["first"]);
        }
    });
}

#[test]
fn a_log_that_could_not_be_repaired_is_sound_after_a_restart() {
    on_machine(|machine| {
        machine.disk().fail_when(|call, path| path.ends_with(".log") && call != Call::Write);
        let refused = write(machine, "doubtful");
        assert!(refused.body["error"]["reason"].as_str().unwrap().contains("may appear"), "{refused:?}");
        // The next process reads the frame from the cache, though the system has given up writing it.
        machine.kill();
        machine.start();
        assert!(write(machine, "later").is_success());
        machine.restart_after_power_loss(0.0);
        assert_eq!(ids(machine), ["doubtful", "first", "later"]);
    });
}

#[test]
fn a_segment_whose_sync_fails_is_built_again_from_the_log() {
    on_machine(|machine| {
        assert!(write(machine, "gone").is_success());
        wait_for_flush(machine);
        machine.delete("/events/_doc/gone");
        assert!(write(machine, "first").is_success() && write(machine, "second").is_success());
        fail_once(machine, Call::SyncFile, |path| path.ends_with(".segment"));
        let refused = machine.request("POST", "/events/_flush", "");
        assert_ne!(refused.body["_shards"]["failed"], 0, "{refused:?}");

        assert!(write(machine, "later").is_success());
        assert_eq!(machine.post("/events/_flush", &json!({}))["_shards"]["failed"], 0);
        assert_eq!(ids(machine), ["first", "later", "second"]);
        machine.restart_after_power_loss(0.0);
        assert_eq!(ids(machine), ["first", "later", "second"]);
    });
}

/// Were the deletion refused, the index would go on taking writes, and a restart could find it deleted.
#[test]
fn a_change_of_the_metadata_that_may_be_on_disk_is_not_refused() {
    on_machine(|machine| {
        machine.disk().fail_when(|call, path| call == Call::SyncFolder && path == "/data");
        let client = Client::clone(machine);
        let deletion = thread::spawn(move || client.request("DELETE", "/events", ""));
        wait_until("an answer or more attempts", || deletion.is_finished() || machine.disk().failures() >= 3);
        assert!(!deletion.is_finished(), "it was answered with {:?}", deletion.join());
        machine.disk().heal();
        assert!(deletion.join().unwrap().is_success());

        machine.restart_after_power_loss(0.0);
        assert_eq!(machine.request("HEAD", "/events", "").status, 404);
        check_no_files_are_left(machine);
    });
}

#[test]
fn a_shard_whose_folder_could_not_be_synced_is_made_again() {
    on_machine(|machine| {
        fail_once(machine, Call::SyncFolder, |path| path == "/data/indices");
        machine.put("/fresh/_doc/1", &json!({}));
        machine.restart_after_power_loss(0.0);
        assert_eq!(machine.get("/fresh/_count")["count"], 1);
    });
}

#[test]
fn a_backup_whose_sync_fails_is_refused_and_the_next_one_restores() {
    on_machine(|machine| {
        machine.put("/_snapshot/vault", &json!({"type": "fs", "settings": {"location": "deep/vault"}}));
        machine.disk().fail_when(|call, path| call == Call::SyncFile && path.contains("/vault/data/"));
        let refused = machine.request("PUT", "/_snapshot/vault/refused?wait_for_completion=true", "{}");
        assert_eq!(refused.status, 500, "{refused:?}");
        machine.disk().heal();
        machine.put("/_snapshot/vault/sound?wait_for_completion=true", &json!({}));

        machine.restart_after_power_loss(0.0);
        machine.delete("/events");
        machine.post("/_snapshot/vault/sound/_restore?wait_for_completion=true", &json!({}));
        machine.restart_after_power_loss(0.0);
        assert_eq!(ids(machine), ["first"]);
    });
}

/// The index `events` has the document `first`.
fn on_machine(test: impl FnOnce(&mut Machine)) {
    with_mounts(|| {
        let mut machine = Machine::on_simulated_disk(1);
        assert!(write(&machine, "first").is_success());
        test(&mut machine);
    });
}

fn fail_once(machine: &Machine, failing: Call, is_chosen: fn(&str) -> bool) {
    let mut is_armed = true;
    machine.disk().fail_when(move |call, path| call == failing && is_chosen(path) && std::mem::take(&mut is_armed));
}

/// The document spans several blocks.
fn write(client: &Client, id: &str) -> Response {
    client.request("PUT", &format!("/events/_doc/{id}"), &json!({"text": "word ".repeat(2000)}).to_string())
}

fn ids(client: &Client) -> Vec<String> {
    let answer = client.get("/events/_refresh");
    assert_eq!(answer["_shards"]["failed"], 0, "{answer}");
    let answer = client.get("/events/_search");
    let hits = answer["hits"]["hits"].as_array().unwrap();
    let mut ids: Vec<_> = hits.iter().map(|hit| hit["_id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}
