//! Damage that no replica can heal.

use std::fs;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use tempfile::TempDir;

use super::{add_logs, ask_logs, find_file, metric, name, scrub_often, seeds};
use crate::support::{Server, check, files_under, flip, refusal, serve, wait_until};

const PAGE_BYTES: u64 = 32 << 10;

#[test]
fn only_the_requests_that_read_a_damaged_page_fail() {
    let mut server = Server::start();
    add_logs(&server, 0);
    let expected = ask_logs(&server);
    server.terminate();
    let segment = find_file(server.data(), ".segment");
    let (len, mut partly_served) = (segment.metadata().unwrap().len(), 0);
    for mut random in seeds().map(StdRng::seed_from_u64) {
        for start in (0..len).step_by(PAGE_BYTES as usize) {
            let (at, bits) =
                (random.random_range(start..len.min(start + PAGE_BYTES)), random.random_range(1..=u8::MAX));
            flip(&segment, at, bits);
            assert_eq!(check(server.data()).0, 3, "byte {at}");
            server.restart();
            let answers = ask_logs(&server);
            let wrong: Vec<_> = answers.iter().zip(&expected).filter(|(answer, right)| answer != right).collect();
            for (answer, _) in &wrong {
                let reason = answer["error"]["reason"].as_str().unwrap_or_default();
                assert!(reason.contains(name(&segment)) && reason.contains("restore"), "byte {at}: {answer}");
            }
            assert!(wrong.is_empty() || server.get("/_cluster/health")["status"] == "red", "byte {at}");
            partly_served += usize::from((1..expected.len()).contains(&wrong.len()));
            server.kill();
            assert!(!server.log().contains("panicked"), "byte {at}");
            flip(&segment, at, bits);
        }
    }
    assert!(partly_served > 2, "a segment of {len} bytes is checked as a whole");
    assert_eq!(check(server.data()).0, 0);
}

#[test]
fn the_scrub_finds_a_damaged_segment_which_nothing_then_copies_until_it_is_restored() {
    let backups = TempDir::new().unwrap();
    let server = Server::start_with(&[&format!("--repo-path={}", backups.path().display())]);
    add_logs(&server, 0);
    server.put("/_snapshot/vault", &json!({"type": "fs", "settings": {"location": "main"}}));
    server.put("/_snapshot/vault/sound?wait_for_completion=true", &json!({}));
    let (expected, segment) = (ask_logs(&server), find_file(server.data(), ".segment"));
    server.put("/logs/_doc/later", &json!({}));
    flip(&segment, 100, 1);

    scrub_often(&server);
    wait_until("the damage to be found", || server.get("/_cluster/health")["status"] == "red");
    assert!(server.get("/_cluster/health")["reasons"].to_string().contains(name(&segment)));
    assert_eq!(metric(&server, "damage_found_total"), 1.0);
    for (method, path) in [
        ("GET", "/logs/_doc/0"),
        ("POST", "/logs/_doc"),
        ("POST", "/logs/_forcemerge?max_num_segments=1"),
        ("PUT", "/_snapshot/vault/damaged?wait_for_completion=true"),
    ] {
        let answer = server.request(method, path, if method == "GET" { "" } else { "{}" }).body.to_string();
        assert!(answer.contains(name(&segment)), "{path}: {answer}");
    }

    server.delete("/logs");
    server.post("/_snapshot/vault/sound/_restore?wait_for_completion=true", &json!({}));
    assert_eq!(ask_logs(&server), expected);
    wait_until("green", || server.get("/_cluster/health")["status"] == "green");
}

#[test]
fn the_scrub_writes_again_what_memory_still_holds() {
    let mut server = Server::start();
    server.put("/logs/_doc/1", &json!({}));
    server.post("/logs/_flush", &json!({}));
    scrub_often(&server);
    for (found, end) in (1..).zip(["manifest", "metadata.json", "node.json"]) {
        let file = find_file(server.data(), end);
        flip(&file, 30, 1);
        let damaged = fs::read(&file).unwrap();
        wait_until("the file to be replaced", || fs::read(&file).unwrap() != damaged);
        assert_eq!(metric(&server, "damage_found_total"), f64::from(found));
    }
    wait_until("a whole pass", || metric(&server, "scrub_passes_total") > 0.0);
    assert!(metric(&server, "scrub_bytes_total") > 0.0);
    server.kill();
    assert_eq!(check(server.data()).0, 0);
}

#[test]
fn check_refuses_a_running_node_changes_nothing_and_names_missing_files() {
    let mut server = Server::start();
    server.put("/a/_doc/1", &json!({}));
    server.post("/a/_flush", &json!({}));
    server.put("/a/_doc/2", &json!({}));
    let (status, message) = check(server.data());
    assert!(status == 1 && message.contains("a node is running"), "{message}");
    assert_eq!(check(TempDir::new().unwrap().path()).0, 1);
    server.kill();
    let times =
        || files_under(server.data()).into_iter().map(|file| (file.metadata().unwrap().modified().unwrap(), file));
    let before: Vec<_> = times().collect();
    assert_eq!(check(server.data()).0, 0);
    assert!(times().eq(before));

    server.restart();
    server.terminate();
    for end in [".segment", "manifest"] {
        let file = find_file(server.data(), end);
        fs::remove_file(&file).unwrap();
        let (status, report) = check(server.data());
        let line = format!("index [a]: [{}] is damaged: it is missing", file.display());
        assert!(status == 3 && report.contains(&line), "{report}");
    }
}

#[test]
fn a_node_with_indices_does_not_start_afresh_without_its_metadata() {
    let mut server = Server::start();
    server.put("/a/_doc/1", &json!({}));
    server.terminate();
    for file in ["metadata.json", "node.json"] {
        fs::remove_file(server.data().join(file)).unwrap();
        assert!(refusal(&mut serve(server.data())).contains("has indices but no metadata.json"));
        assert_eq!(check(server.data()).0, 3);
    }
}

#[cfg(feature = "sql")]
#[test]
fn a_damaged_system_index_is_counted_once_and_can_be_given_up() {
    let mut server = Server::start();
    let describe = |server: &Server| server.request("POST", "/_series", "entity e:web-1 t:site=north").status;
    let give_up =
        |server: &Server, query: &str| server.request("DELETE", &format!("/.shardfold-entities{query}"), "").status;
    assert_eq!(describe(&server), 200);
    assert_eq!(give_up(&server, "?force=true"), 403);
    server.terminate();
    flip(&find_file(server.data(), "manifest"), 30, 1);

    server.restart();
    assert_eq!([describe(&server), describe(&server)], [500; 2]);
    assert_eq!(metric(&server, "damage_found_total"), 1.0);
    assert_eq!([give_up(&server, ""), give_up(&server, "?force=true")], [403, 200]);
    assert_eq!(describe(&server), 200);
    assert_eq!(server.get("/_cluster/health")["status"], "green");
}
