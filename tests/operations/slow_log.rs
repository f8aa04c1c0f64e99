use serde_json::{Value, json};

use crate::support::{Server, wait_until};

fn set_threshold(server: &Server, threshold: Value) {
    server
        .put("/_cluster/settings", &json!({"transient": {"cluster.search.request.slowlog.threshold.warn": threshold}}));
}

#[test]
fn a_slow_request_is_one_line_that_shows_only_a_searchs_body() {
    let server = Server::start();
    set_threshold(&server, json!(-1));
    server.put("/unlogged/_doc/1", &json!({}));
    set_threshold(&server, json!("0ms"));

    server.put("/shop/_doc/hidden-id", &json!({"card": "hidden-document"}));
    server.request("GET", "/shop/_search?token=hidden-parameter", "");
    server.request("PUT", "/_security/user/ann", r#"{"password": "hidden-password"}"#);
    let padding = "x".repeat(5000);
    server.request("POST", "/shop,none/_search", &format!("{{\n\"query\": {{\"term\": {{\"a\": \"{padding}\"}}}}}}"));

    wait_until("the search is logged", || server.log().contains("shop,none"));
    let log = server.log();
    let line = log.lines().find(|line| line.contains("shop,none")).unwrap();
    for part in
        ["slow request", "method=POST", r#"route="/{index}/_search""#, "took_millis=", "status=404", r#"{\n\"query\""#]
    {
        assert!(line.contains(part), "no {part} in {line}");
    }
    assert!(line.ends_with("x…\"") && line.len() < 1500, "{line}");
    assert!(log.contains(r#"route="/{index}/_doc/{id}" indices="shop""#), "{log}");
    assert!(!log.contains("hidden") && !log.contains(r#"indices="unlogged""#), "{log}");
}
