//! What a request would take beyond `--memory` is refused, and the node goes on.

use serde_json::{Value, json};

use crate::support::Server;

fn small_node() -> Server {
    let server = Server::start_with(&["--memory", "32MB"]);
    server.bulk("ends", [json!({"n": 0}), json!({"n": 2000})]);
    server.post("/_refresh", &json!({}));
    server
}

/// 2,001 buckets, of which all but two are empty and so cost nothing until they are rendered.
fn in_many_buckets(aggregations: Value) -> String {
    json!({"aggs": {"h": {"histogram": {"field": "n", "interval": 1}, "aggs": aggregations}}}).to_string()
}

#[test]
fn a_small_request_for_a_huge_answer_is_refused() {
    let server = small_node();
    let status = |path, aggregations| server.request("POST", path, &in_many_buckets(aggregations)).status;
    let (max, text) = (json!({"field": "n"}), "x".repeat(20_000));
    let percents: Vec<f64> = (0..1000).map(|tenths| f64::from(tenths) / 10.0).collect();

    assert_eq!(status("/_search", json!({"p": {"percentiles": {"field": "n", "percents": percents}}})), 429);
    assert_eq!(status("/_search", json!({&text: {"max": max}})), 429);
    assert_eq!(status("/_search", json!({"m": {"max": max, "meta": {"text": text}}})), 429);
    let wordy = json!({"m": {"max": max, "meta": {"zeros": vec![0; 100]}}});
    assert_eq!(status("/_search?pretty", wordy.clone()), 429);
    assert_eq!(status("/_search", wordy), 200);
}

#[test]
fn highlights_that_would_not_fit_are_refused() {
    let server = small_node();
    server.bulk("texts", [json!({"text": "a ".repeat(1000)})]);
    server.post("/_refresh", &json!({}));
    let status = |tag_bytes: usize| {
        let highlight = json!({"fields": {"text": {}}, "number_of_fragments": 0, "post_tags": "x".repeat(tag_bytes)});
        let search = json!({"query": {"match": {"text": "a"}}, "highlight": highlight});
        server.request("POST", "/texts/_search", &search.to_string()).status
    };

    assert_eq!(status(100_000), 429);
    assert_eq!(status(100), 200);
}

#[test]
fn a_body_whose_tree_would_not_fit_is_refused() {
    let server = small_node();
    let listing = |count: usize| json!({"query": {"terms": {"n": vec![0; count]}}}).to_string();

    assert_eq!(server.request("POST", "/_search", &listing(500_000)).status, 429);
    assert_eq!(server.request("POST", "/_msearch", &format!("{{}}\n{}\n", listing(500_000))).status, 429);
    assert_eq!(server.request("POST", "/_search", &listing(30_000)).status, 200);
}

#[test]
fn a_document_too_large_to_index_is_refused() {
    let server = small_node();
    let listing = |count: usize| json!({"n": vec![0; count]}).to_string();

    assert_eq!(server.request("POST", "/ends/_doc", &listing(1_000_000)).status, 429);
    assert_eq!(server.request("POST", "/ends/_doc", &listing(100_000)).status, 201);
}

#[test]
fn a_body_is_refused_as_it_arrives() {
    let server = small_node();
    let padded = |spaces: usize| format!("{{\"index\": {{}}}}{}\n{{}}\n", " ".repeat(spaces));

    assert_eq!(server.request("POST", "/ends/_bulk", &padded(20_000_000)).status, 429);
    assert_eq!(server.request("POST", "/ends/_bulk", &padded(10_000_000)).status, 200);
}

#[test]
fn what_a_small_request_multiplies_is_charged() {
    let server = small_node();
    server.put("/large", &json!({"mappings": {"dynamic": false, "properties": {"key": {"type": "keyword"}}}}));
    server.put("/large/_doc/1", &json!({"n": vec![0; 20_000], "text": "a".repeat(200_000)}));
    let of = |count, one: Value| (0..count).map(|n: usize| (n.to_string(), one.clone())).collect::<Value>();
    let patterns = |count| json!({"aggs": of(count, json!({"terms": {"field": "key", "include": ".{300}"}}))});
    let look_up = json!({"terms": {"n": {"index": "large", "id": "1", "path": "n"}}});
    let updates = |count| "{\"update\": {\"_id\": \"1\"}}\n{\"doc\": {}}\n".repeat(count);
    let refusals = |count| "{\"index\": {}}\n{}\n".repeat(count);

    let check = |path: &str, many: usize, body: &dyn Fn(usize) -> String| {
        let is_refused = |count| {
            let answer = server.request("POST", path, &body(count));
            answer.body.to_string().contains("circuit_breaking_exception")
        };
        assert!(is_refused(many) && !is_refused(1), "{path:.40}");
    };
    check("/large/_mget", 100, &|count| json!({"ids": vec!["1"; count]}).to_string());
    check("/large/_search", 60, &|count| patterns(count).to_string());
    check("/ends/_search", 8, &|count| json!({"query": {"bool": {"should": vec![&look_up; count]}}}).to_string());
    check("/large/_bulk?_source=true", 60, &updates);
    check(&format!("/{}/_bulk", "A".repeat(8000)), 1000, &refusals);
}
