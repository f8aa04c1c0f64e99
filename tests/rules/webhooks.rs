//! Deliveries to a webhook on loopback.

use serde_json::{Value, json};

use super::clocked::Clocked;
use super::{T, at, firings, replay, rule, send};
use crate::support::{Receiver, assert_matches};

#[test]
fn a_firing_is_sent_until_it_is_accepted_and_then_no_more() {
    let (mut node, receiver) = (Clocked::start(), Receiver::start());
    let webhook = json!({"url": format!("{}/hush?token=hush", receiver.url), "headers": {"Authorization": "hush"}});
    node.put("/_rules/r", &rule(json!({"webhook": webhook})));
    send(&node, &[(0, "a", 100)]);
    assert_eq!(replay(&node, "r", T, at(60)).len(), 1);
    assert!(firings(&node, "r").is_empty() && receiver.calls().is_empty());

    receiver.answer_with(307);
    node.run_to(60, "r");
    let shown = node.wait_for_status("r", |shown| !shown["last_error"].is_null());
    assert_matches(&shown, &json!({"status": {"pending_deliveries": 1}, "last_error": {"reason": "$contains:307"}}));
    assert!(!format!("{shown}{}", node.get("/_rules")).contains("hush"));
    // What GET shows can be put back, and keeps the secrets.
    node.put("/_rules/r", &shown["definition"]);
    node.stop();
    receiver.answer_with(204);
    node.resume();
    node.set_time(61);
    let accepted = receiver.wait_for(1, 204).remove(0);
    node.wait_for_status("r", |shown| shown["status"]["pending_deliveries"] == 0 && shown["last_error"].is_null());

    assert_eq!(serde_json::from_str::<Value>(&accepted.body).unwrap(), firings(&node, "r")[0]);
    assert_eq!(node.get(&format!("/rule-firings/_doc/{}", accepted.key()))["found"], true);
    send(&node, &[(1, "a", 1), (120, "b", 100)]);
    node.run_to(120, "r");
    node.run_to(180, "r");
    receiver.wait_for(2, 204);
    let calls = receiver.calls();
    assert!(calls.iter().all(|call| call.path == "/hush?token=hush" && call.headers["authorization"] == "hush"));
    let statuses = calls.iter().filter(|call| call.key() == accepted.key()).map(|call| call.status);
    assert_eq!(statuses.collect::<Vec<_>>(), [307, 204]);
}

#[test]
fn event_text_in_a_body_stays_text() {
    const HOST: &str = "a\",\"admin\":true,\"x\":\"{{rule}}\\\n&y=é";
    let (node, receiver) = (Clocked::start(), Receiver::start());
    let bodies = [
        ("object", json!({"text": "{{group.host}} sent {{ metrics.total }}"}), json!({})),
        ("json", json!(r#"{"\"": {{group.host}}, "n": {{metrics.total}}, "at": "{{window_end_iso}}"}"#), json!({})),
        ("form", json!("host={{group.host}}"), json!({"Content-Type": "application/x-www-form-urlencoded"})),
        ("text", json!("{{kind}}: {{group.host}}"), json!({})),
    ];
    for (name, body, headers) in bodies {
        let webhook = json!({"url": format!("{}/{name}", receiver.url), "body": body, "headers": headers});
        node.put(&format!("/_rules/{name}"), &rule(json!({"webhook": webhook})));
    }
    send(&node, &[(0, HOST, 100)]);
    node.set_time(60);

    let calls = receiver.wait_for(4, 200);
    let call = |path: &str| calls.iter().find(|call| call.path == path).unwrap();
    let parsed = |path| serde_json::from_str::<Value>(&call(path).body).unwrap();
    assert_eq!(parsed("/object"), json!({"text": format!("{HOST} sent 100")}));
    assert_eq!(parsed("/json"), json!({"\"": HOST, "n": 100, "at": "2016-01-01T00:01:00.000Z"}));
    assert_eq!(call("/form").body, "host=a%22%2C%22admin%22%3Atrue%2C%22x%22%3A%22%7B%7Brule%7D%7D%5C%0A%26y%3D%C3%A9");
    assert_eq!(call("/text").body, format!("firing: {HOST}"));
    assert_eq!(call("/text").headers["content-type"], "text/plain; charset=utf-8");
}

#[test]
fn a_bad_webhook_is_refused_without_its_secrets() {
    let (node, receiver, other) = (Clocked::start(), Receiver::start(), Receiver::start());
    let url = &receiver.url;
    node.put("/_rules/r", &rule(json!({"webhook": {"url": url, "headers": {"x-key": "hush"}}})));
    let cases = [
        (json!("hush"), "must be an object"),
        (json!({"url": "hush"}), "[url]"),
        (json!({"url": url.replace("//", "//me:hush@")}), "[headers]"),
        (json!({"url": format!("{}/<secret>", other.url)}), "[url]"),
        (json!({"url": other.url, "headers": {"x-key": "<secret>"}}), "is masked"),
        (json!({"url": url, "headers": ["hush"]}), "object of strings"),
        (json!({"url": url, "headers": {"x-key": "hush\r\nx: y"}}), "control character"),
        (json!({"url": url, "headers": {"Idempotency-Key": "hush"}}), "leave it out"),
        (json!({"url": url, "body": "{{metrics.other}}"}), "[metrics.other]"),
        (json!({"url": url, "body": "{\"a\": {{rule}}"}), "not JSON"),
        (json!({"url": url, "body": "<b>{{rule}}</b>", "headers": {"content-type": "text/html"}}), "[content-type]"),
        (json!({"url": url, "method": "PUT"}), "[method]"),
    ];
    for (webhook, hint) in cases {
        let answer = node.request("PUT", "/_rules/r", &rule(json!({"webhook": webhook})).to_string());
        let reason = answer.body["error"]["reason"].as_str().unwrap_or_default();
        assert!(answer.status == 400 && reason.contains(hint) && !reason.contains("hush"), "{webhook} gave {answer:?}");
    }
}

#[test]
fn a_resolution_waits_for_its_firing() {
    let (node, receiver) = (Clocked::start(), Receiver::start());
    let webhook = json!({"url": receiver.url, "body": "is {{kind}}"});
    node.put("/_rules/r", &rule(json!({"notify_resolved": true, "webhook": webhook})));
    send(&node, &[(0, "a", 100)]);
    receiver.answer_with(400);
    node.set_time(120);
    node.wait_for_status("r", |shown| shown["status"]["pending_deliveries"] == 2 && !shown["last_error"].is_null());
    receiver.answer_with(200);
    node.set_time(125);
    receiver.wait_for(2, 200);
    let calls: Vec<_> = receiver.calls().iter().map(|call| format!("{} {}", call.body, call.status)).collect();
    assert_eq!(calls, ["is firing 400", "is firing 200", "is resolved 200"]);
}

#[test]
fn refused_firings_hold_up_no_others() {
    const HOSTS: usize = 200;
    let (node, receiver) = (Clocked::start(), Receiver::start());
    node.put("/_rules/r", &rule(json!({"webhook": {"url": receiver.url}})));
    node.bulk("events", (0..HOSTS).map(|host| json!({"ts": T, "host": host, "bytes": 100})));
    receiver.answer_with(422);
    node.set_time(60);
    assert_eq!(receiver.wait_for(HOSTS, 422).len(), HOSTS);
}
