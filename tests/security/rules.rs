//! A rule does no more than its author may.

use serde_json::{Value, json};
use shardfold_model::date::now_millis;

use super::{Secured, status};
use crate::support::wait_for;

fn rule(index: &str) -> Value {
    let metrics = json!({"n": {"function": "count"}});
    json!({"index": index, "time_field": "ts", "window": "200ms", "group_by": "owner", "metrics": metrics,
        "condition": "n > 0", "firings_index": "rule-firings-logs"})
}

fn author_of(pattern: &str) -> Value {
    json!([{"indices": [pattern], "rights": ["read"]}, {"indices": ["rule-firings-logs"], "rights": ["write"]}])
}

#[test]
fn only_those_with_the_rights_put_see_and_change_a_rule() {
    let node = Secured::start();
    let (ann, bob) = (node.user("ann", author_of("logs-a*")), node.user("bob", author_of("logs-*")));
    let mut hooked = rule("logs-a*");
    hooked["webhook"] = json!({"url": node.server.url()});

    assert_eq!(status(&node.key("admin", "logs-*"), "PUT /_rules/r", &rule("logs-a")), 403);
    assert_eq!(status(&ann, "PUT /_rules/r", &rule("logs-b")), 403);
    assert_eq!(status(&ann, "PUT /_rules/r", &hooked), 403);
    ann.put("/_rules/r", &rule("logs-a*"));
    assert_eq!(status(&bob, "PUT /_rules/r", &rule("logs-a*")), 403);
    assert_eq!(status(&bob, "GET /_rules/r", &Value::Null), 404);
    assert_eq!(status(&bob, "DELETE /_rules/r", &Value::Null), 404);
    assert_eq!(status(&bob, "POST /_rules/r/_test", &json!({"start": 0, "end": 1})), 404);
    assert_eq!(bob.get("/_rules"), json!({"rules": []}));
    assert_eq!(node.key("read", "*").get("/_rules")["rules"][0]["name"], "r");
    node.admin.delete("/_rules/r");
}

#[test]
fn the_shared_index_of_firings_is_for_those_who_may_read_everything() {
    let node = Secured::start();
    let author = |name, readable| {
        node.user(name, json!([{"indices": readable, "rights": "read"}, {"indices": "*", "rights": "write"}]))
    };
    let (ann, bob) = (author("ann", "logs-a"), author("bob", "*"));
    let put = |author, index: &str| {
        let mut rule = rule("logs-a");
        rule["firings_index"] = index.into();
        status(author, "PUT /_rules/r", &rule)
    };
    assert_eq!([put(&ann, "rule-firings"), put(&bob, "logs-b"), put(&bob, "rule-firings-*")], [403, 400, 400]);
    assert_eq!(put(&bob, "rule-firings"), 200);
}

#[test]
fn a_rule_reads_what_its_author_could_and_still_can() {
    let node = Secured::start();
    let ann = node.user("ann", author_of("logs-a"));
    let indices = ["logs-a", "logs-b"];
    for index in indices {
        node.admin.put(&format!("/{index}"), &json!({"mappings": {"properties": {"ts": {"type": "date"}}}}));
    }
    ann.put("/_rules/r", &rule("logs-*"));
    node.user("ann", author_of("logs-*"));
    let time = now_millis();
    indices.iter().rev().for_each(|index| _ = node.admin.bulk(index, [json!({"ts": time, "owner": index})]));

    let owners = wait_for("a firing", || {
        let hits = node.admin.get("/rule-firings-logs/_search")["hits"]["hits"].as_array().unwrap().clone();
        let owners: Vec<_> = hits.iter().map(|hit| hit["_source"]["group"]["owner"].clone()).collect();
        if owners.is_empty() { Err("none yet") } else { Ok(owners) }
    });
    assert_eq!(owners, ["logs-a"]);
    let fails_with = |text: &str| {
        wait_for("the rule to stop", || {
            let error = node.admin.get("/_rules/r")["last_error"].to_string();
            if error.contains(text) { Ok(()) } else { Err(error) }
        });
    };
    node.user("ann", author_of("logs-b"));
    fails_with("may no longer read all of [logs-*]");
    node.admin.delete("/_security/user/ann");
    fails_with("is gone");
}
