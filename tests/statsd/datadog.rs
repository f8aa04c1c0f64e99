//! From PyPI's `datadog` client to a search, a rule and a webhook, with crashes in between.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};
use shardfold_model::date::now_millis;

use super::{Node, QUICK};
use crate::support::{Receiver, assert_matches, require, wait_until};

/// A Python that has the packages in `requirements.txt`.
const PYTHON: &str = "python-with-datadog";

#[test]
fn metrics_of_a_real_client_are_found_and_alert_once_across_crashes() {
    if !require(PYTHON) {
        return;
    }
    let (mut node, receiver) = (Node::start(QUICK), Receiver::start());
    receiver.answer_with(503);
    let rule = json!({
        "index": "series*", "time_field": "@timestamp", "filter": "metric:shop.errors", "window": "1s",
        "group_by": ["entity", "tags.code"], "metrics": {"errors": {"function": "sum", "field": "count"}},
        "condition": "errors >= 5", "webhook": {"url": receiver.url},
    });
    node.put("/_rules/errors", &rule);
    let mut client = Command::new(PYTHON);
    // Variables such as DD_ENV would add tags, or send elsewhere.
    client.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    client.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/statsd/client.py"));
    assert!(client.arg(node.statsd_address("udp")).status().unwrap().success());
    check_documents(&node);

    // The first crash comes while the delivery is still owed, and the second after it is made.
    receiver.wait_for(1, 503);
    node.kill();
    receiver.answer_with(200);
    node.restart();
    let delivered: Value = serde_json::from_str(&receiver.wait_for(1, 200)[0].body).unwrap();
    assert_matches(&delivered, &json!({"group": {"entity": "web-1", "tags.code": "500"}, "metrics": {"errors": 7.0}}));
    node.restart();
    let restarted = now_millis();
    wait_until("the rule to catch up", || {
        let status = node.get("/_rules/errors")["status"].take();
        status["evaluated_until"].as_i64() > Some(restarted)
            && status["late_windows"] == 0
            && status["pending_deliveries"] == 0
    });

    check_documents(&node);
    node.documents("rule-firings", &["window_end"], 1);
    let calls = receiver.calls();
    assert_eq!(calls.iter().map(|call| call.key()).collect::<BTreeSet<_>>().len(), 1, "{calls:?}");
}

fn check_documents(node: &Node) {
    let values = [
        ("errors", 7.0),
        ("queue", -2.0),
        ("size", 1.375),
        ("stock", 42.0),
        ("users", 2.0),
        ("wait.95percentile", 10.0),
        ("wait.avg", 5.5),
        ("wait.count", 10.0),
        ("wait.max", 10.0),
        ("wait.median", 5.0),
    ];
    let document = |(name, value)| json!({"metric": format!("shop.{name}"), "entity": "web-1", "tags": {"env": "prod"}, "value": value});
    assert_matches(&node.documents("series*", &["metric"], values.len()), &json!(values.map(document)));
    let median = node.aggregate("shop.size", &json!({"p": {"percentiles": {"field": "value", "percents": [45, 100]}}}));
    assert_matches(&median, &json!({"p": {"values": {"45.0": 1.25, "100.0": 2.5}}}));
    let notices = json!([
        {"title": "Deployed", "text": "version 7\nof the caf\u{e9}", "alert_type": "success", "entity": "web-1"},
        {"name": "db", "status_name": "critical", "entity": "db-1", "message": "no answer\nfrom: port"},
    ]);
    assert_matches(&node.documents("statsd-events-*", &["type"], 2), &notices);
}
