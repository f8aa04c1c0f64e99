//! A node on a small file system, which another program fills.

use std::fs::{self, File};
use std::io::{self, ErrorKind};

use serde_json::json;
use tempfile::TempDir;

use super::{exists, persist_events, persisted_count};
use crate::support::{Server, isolated, run, wait_until};

const EVENT: &str = r#"{"at": 1}"#;

#[test]
fn the_reserve_lets_an_index_be_persisted_and_deleted() {
    isolated(|| {
        let mut server = start_on_small_disk();
        persist_events(&server);
        server.put("/events", &json!({"settings": {"refresh_interval": -1}}));
        server.bulk("other", [json!({"at": 1})]);
        for round in 1..=2 {
            let body: String =
                (0..500).map(|hour| format!("{{\"index\":{{}}}}\n{{\"at\":{}}}\n", hour * 3_600_000)).collect();
            assert!(server.request("POST", "/events/_bulk", &body).is_success());
            fill_disk(&server);
            if round == 2 {
                server.restart();
            }
            server.delete("/events");
            assert_eq!(persisted_count(&server), 500 * round);

            // Most of the reserve is free now, and other writes must leave it so.
            let refused = server.request("POST", "/other/_doc", EVENT);
            assert_eq!(refused.status, 429, "{refused:?}");
            fs::remove_file("/run/filler").unwrap();
            wait_until("room for writes", || server.request("POST", "/other/_doc", EVENT).is_success());
        }
        assert_eq!(server.get("/other/_refresh")["_shards"]["failed"], 0);
        assert_eq!(server.get("/other/_count")["count"], 3);
    });
}

#[test]
fn a_node_that_fills_its_own_disk_loses_nothing_and_can_be_emptied() {
    isolated(|| {
        let server = start_on_small_disk();
        server.bulk("spare", [json!({"at": 1})]);
        let mut acknowledged = 0;
        let refused = loop {
            let response = server.request("POST", "/noise/_doc", &json!({"text": noise()}).to_string());
            if !response.is_success() {
                break response;
            }
            acknowledged += 1;
        };
        assert_eq!(refused.status, 429, "{refused:?}");
        fill_disk(&server);
        server.delete("/spare");
        assert!(!exists(&server, "spare"));

        resize_disk("200m");
        wait_until("room for writes", || server.request("POST", "/noise/_doc?refresh=true", EVENT).is_success());
        assert_eq!(server.get("/noise/_count")["count"], acknowledged + 1);
    });
}

#[test]
fn a_full_disk_refuses_writes_and_answers_searches_even_after_restarts() {
    isolated(|| {
        let mut server = start_on_small_disk();
        let mappings = json!({"properties": {"text": {"type": "object", "enabled": false}}});
        server
            .put("/noise", &json!({"settings": {"number_of_shards": 1, "refresh_interval": -1}, "mappings": mappings}));
        server.bulk("other", [json!({"at": 1})]);
        // Only the log has these, and their segment is larger than the reserve.
        let body: String = (0..16).map(|_| format!("{{\"index\":{{}}}}\n{}\n", json!({"text": noise()}))).collect();
        assert!(server.request("POST", "/noise/_bulk", &body).is_success());
        fill_disk(&server);
        let refused = server.request("POST", "/other/_doc", &json!({"text": noise()}).to_string());
        assert_eq!(refused.status, 429, "{refused:?}");
        assert!(refused.body["error"]["reason"].as_str().unwrap().contains("delete indices or add space"));
        assert_eq!(server.get("/other/_count")["count"], 1);

        for _ in 0..2 {
            server.restart();
            assert_eq!(server.get("/noise,other/_count")["count"], 17);
            // The first start gives the reserve up, and the second must not hand its room to writes.
            wait_until("the node to miss its reserve", || server.log().contains("refusing writes"));
            assert_eq!(server.request("POST", "/other/_doc", EVENT).status, 429);
        }

        resize_disk("200m");
        wait_until("room for writes", || server.request("POST", "/noise/_doc", EVENT).is_success());
        assert_eq!(server.post("/noise/_flush", &json!({}))["_shards"]["failed"], 0);
        server.restart();
        assert_eq!(server.get("/noise/_count")["count"], 17);
    });
}

#[test]
fn a_write_whose_segment_finds_no_room_is_acknowledged_and_the_next_is_refused() {
    isolated(|| {
        let server = start_on_small_disk();
        server.put("/noise", &json!({"settings": {"refresh_interval": -1}}));
        server.post("/noise/_doc", &json!({"text": noise(), "at": 1}));
        fill_disk(&server);
        let filler = File::options().write(true).open("/run/filler").unwrap();
        filler.set_len(filler.metadata().unwrap().len() - (16 << 10)).unwrap();
        drop(filler);

        assert_eq!(server.request("POST", "/noise/_doc?refresh=true", EVENT).status, 201);
        assert_eq!(server.request("POST", "/noise/_doc", EVENT).status, 429);
        fs::remove_file("/run/filler").unwrap();
        wait_until("room for writes", || server.request("POST", "/noise/_doc?refresh=true", EVENT).is_success());
        assert_eq!(server.get("/noise/_count")["count"], 3);
    });
}

/// About 180 kB that do not compress well.
fn noise() -> String {
    format!("{:x?}", (0..10_000).map(|_| rand::random()).collect::<Vec<u64>>())
}

/// An isolated test has a `/run` of its own. Its present options name a user that the namespace does not know.
fn resize_disk(size: &str) {
    run(&format!("mount --options-mode ignore -o remount,size={size} /run"));
}

fn start_on_small_disk() -> Server {
    resize_disk("8m");
    Server::start_in(TempDir::new_in("/run").unwrap(), &[])
}

fn fill_disk(server: &Server) {
    wait_until("the reserve", || fs::metadata(server.data().join("reserve")).is_ok_and(|file| file.len() > 0));
    let error = io::copy(&mut io::repeat(0), &mut File::create("/run/filler").unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StorageFull);
}
