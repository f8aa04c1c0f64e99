//! What clients see of HTTP itself: headers, encodings, limits and exact bytes.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::Request;

use crate::support::Server;

#[test]
fn pages_of_other_origins_cannot_write() {
    let server = Server::start();
    let post = |origin| send(&server, "POST /a/_doc", &[("origin", origin), ("content-type", "text/plain")], b"{}").0;

    for origin in ["https://example.org", "http://127.0.0.1:1", "null"] {
        assert_eq!(post(origin), 403, "{origin}");
    }
    assert_eq!(server.get("/_all"), json!({}));
    assert_eq!(post(server.url()), 201);
}

#[test]
fn bodies_are_json_under_any_media_type() {
    let server = Server::start();
    for media_type in [
        "application/x-www-form-urlencoded",
        "application/json; charset=utf-8",
        "application/vnd.elasticsearch+x-ndjson; compatible-with=8",
        "application/vnd.opensearch+json",
    ] {
        let headers = [("content-type", media_type), ("accept", media_type)];
        let (_, answer) = send(&server, "PUT /a/_bulk", &headers, b"{\"create\":{\"_type\":\"_doc\"}}\r\n{}\r\n");
        assert!(text(answer).contains(r#","errors":false,"items":[{"create":{"_index":"a""#), "{media_type}");
    }
}

#[test]
fn a_bulk_that_was_cut_short_writes_nothing() {
    let server = Server::start();
    for body in ["{\"index\":{}}\n{}\n{\"index\":{}}\n{}", "{\"index\":{}}\n{}\n{\"index\":{}}\n"] {
        assert_eq!(server.request("POST", "/a/_bulk", body).status, 400);
    }
    assert_eq!(server.get("/_all"), json!({}));
}

#[test]
fn gzip_works_in_both_directions() {
    let server = Server::start();
    let body = gzip("{\"index\":{}}\n{}\n".repeat(100).as_bytes(), 1);

    let (_, answer) =
        send(&server, "POST /a/_bulk", &[("content-encoding", "gzip"), ("accept-encoding", "gzip")], &body);

    let mut json = String::new();
    GzDecoder::new(&*answer).read_to_string(&mut json).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["items"][99]["index"]["status"], 201);
    assert_eq!(send(&server, "POST /a/_doc", &[("content-encoding", "gzip")], b"{\"plain\": true}").0, 400);
}

#[test]
fn the_body_limit_holds_after_decompression() {
    let server = Server::start();
    let body = gzip(&[b' '; 1 << 20], 101);

    assert_eq!(send(&server, "POST /a/_bulk", &[("content-encoding", "gzip")], &body).0, 413);
}

#[test]
fn a_very_long_url_is_refused() {
    let server = Server::start();

    assert_eq!(server.request("GET", &format!("/{}", "a*,".repeat(2_700)), "").status, 200);
    assert_eq!(server.request("GET", &format!("/{}", "a*,".repeat(2_800)), "").status, 400);
}

#[test]
fn a_bulk_beyond_the_memory_budget_is_refused() {
    let server = Server::start_with(&["--memory", "16MiB"]);

    assert_eq!(server.request("POST", "/a/_bulk", &"{\"index\":{}}\n{}\n".repeat(20_000)).status, 429);
    server.bulk("a", [json!({})]);
}

#[test]
fn numbers_keep_their_spelling() {
    let server = Server::start();
    let numbers = r#""a":1.50,"b":0.1234567890123456789012,"c":1E2"#;
    server.request("PUT", "/a/_doc/1", &format!(r#"{{"o":{{{numbers},"d":1}}}}"#));
    server.request("POST", "/a/_update/1", r#"{"doc": {"o": {"d": 2.0}}}"#);
    let get = |request| text(send(&server, request, &[], b"").1);

    assert_eq!(get("GET /a/_source/1"), format!(r#"{{"o":{{{numbers},"d":2.0}}}}"#));
    assert_eq!(get("GET /a/_source/1?pretty&filter_path=o.a"), "{\n  \"o\": {\n    \"a\": 1.50\n  }\n}\n");
}

fn send(server: &Server, request: &str, headers: &[(&str, &str)], body: &[u8]) -> (u16, Vec<u8>) {
    let (method, path) = request.split_once(' ').unwrap();
    let request = Request::builder().method(method).uri(format!("{}{path}", server.url()));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let config = Agent::config_builder().proxy(None).http_status_as_error(false).allow_non_standard_methods(true);
    let mut response = config.build().new_agent().run(request.body(body).unwrap()).unwrap();
    (response.status().as_u16(), response.body_mut().read_to_vec().unwrap())
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

fn gzip(bytes: &[u8], repeats: usize) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    (0..repeats).for_each(|_| encoder.write_all(bytes).unwrap());
    encoder.finish().unwrap()
}
