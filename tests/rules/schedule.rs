//! When windows are evaluated, and what is stored for them.

use serde_json::{Value, json};

use super::clocked::Clocked;
use super::{T, at, brief, firings, replay, rule, send};
use crate::support::{assert_matches, wait_until};

#[test]
fn every_function_gives_its_worked_example() {
    let node = Clocked::start();
    let expected = json!({
        "count": 5, "rate": 5.0 / 60.0, "sum": 200, "avg": 40, "min": 10, "earliest": 10, "max": 120, "latest": 120,
        "dc": 4, "values": [20, 10, 120, 30], "first": 20, "last": 30, "median": 20, "p95": 120, "p99": 120,
        "variance": 1640, "stddev": 1640_f64.sqrt(),
    });
    let named = expected.as_object().unwrap().keys().map(|name| (name, json!({"function": name, "field": "x"})));
    let mut metrics: Value = named.collect();
    (metrics["events"], metrics["per_second"]) = (json!({"function": "count"}), json!({"function": "rate"}));
    node.put("/_rules/all", &rule(json!({"metrics": metrics, "condition": "events > 0"})));
    // Their times run backwards, so only their arrival gives this order.
    let send_example = |end: i64| {
        let values = [json!(20), json!(10), json!(120), json!(20), json!(30), Value::Null].into_iter().zip(1..);
        node.bulk("events", values.map(|(x, place)| json!({"ts": at(end - place), "host": "a", "x": x})));
    };

    send_example(60);
    assert_eq!(node.run_to(60, "all"), ["a@60"]);
    node.put("/_cluster/settings", &json!({"persistent": {"correlation.max_aggregation_set_per_group": 2}}));
    send_example(120);
    assert_eq!(node.run_to(120, "all"), ["a@60", "a@120"]);

    let [whole, cut] = &firings(&node, "all")[..] else { unreachable!() };
    let frame = json!({"rule": "all", "group": {"host": "a"}, "window_start": T, "window_end": at(60), "metrics": whole["metrics"]});
    assert_eq!(*whole, frame);
    assert_matches(&whole["metrics"], &expected);
    assert_matches(&whole["metrics"], &json!({"events": 6, "per_second": 0.1}));
    assert_matches(cut, &json!({"metrics": {"dc": 2, "values": [20, 10], "sum": 200}, "truncated": ["dc", "values"]}));
    assert_eq!(node.get("/rule-firings/_count?q=group.host:a AND metrics.dc:>3")["count"], 1);
}

#[test]
fn suppression_is_not_extended_and_survives_a_restart() {
    let mut node = Clocked::start();
    node.put("/_rules/r", &rule(json!({"suppress_for": "120s"})));
    send(&node, &[(0, "a", 100), (60, "a", 100), (120, "a", 100), (61, "b", 100), (121, "b", 100), (1, "c", 99)]);
    assert_eq!(node.run_to(60, "r"), ["a@60"]);
    node.stop();
    node.resume();
    assert_eq!(node.run_to(120, "r"), ["a@60", "b@120"]);
    assert_eq!(node.run_to(180, "r"), ["a@60", "b@120", "a@180"]);
    assert_eq!(replay(&node, "r", T, at(180)), firings(&node, "r"));
}

#[test]
fn windows_missed_in_downtime_are_evaluated() {
    const DAY: i64 = 86_400;
    let mut node = Clocked::start();
    node.put("/_rules/r", &rule(json!({"suppress_for": "2m"})));
    send(&node, &[(0, "a", 100), (1, "b", 50)]);
    assert_eq!(node.run_to(60, "r"), ["a@60"]);
    send(&node, &[(2, "b", 50), (60, "a", 100), (120, "a", 100), (DAY - 1, "c", 100)]);
    node.stop();
    node.set_time(DAY);
    node.resume();
    assert_eq!(node.run_to(DAY, "r"), ["a@60", "b@60", "a@180", "c@86400"]);
}

#[test]
fn late_events_fire_within_the_horizon_and_outside_suppression() {
    let node = Clocked::start();
    node.put("/_rules/r", &rule(json!({"suppress_for": "3m", "late_horizon": "10m"})));
    send(&node, &[(250, "a", 100), (10, "b", 60)]);
    assert_eq!(node.run_to(300, "r"), ["a@300"]);

    // The windows that end at 180 and 240 are too close before the firing. That before the rule does not count.
    send(&node, &[(130, "a", 100), (190, "a", 100), (70, "a", 100), (20, "b", 40), (251, "a", 1), (-1, "c", 100)]);
    node.set_time(302);
    wait_until("the late events fire", || firings(&node, "r").len() == 3);
    assert_eq!(node.run_to(360, "r"), ["b@60", "a@120", "a@300"]);
    assert_eq!(firings(&node, "r")[2]["metrics"]["total"], 100);

    node.run_to(720, "r");
    send(&node, &[(30, "d", 100), (170, "e", 100)]);
    node.post("/events/_delete_by_query?refresh", &json!({"query": {"term": {"bytes": 1}}}));
    assert_eq!(node.run_to(780, "r"), ["b@60", "a@120", "e@180", "a@300"]);
}

#[test]
fn windows_slide_and_wait_for_their_delay() {
    let node = Clocked::start();
    node.put("/_rules/r", &rule(json!({"window": "50s", "every": "20s", "delay": "5s"})));
    send(&node, &[(15, "a", 50), (35, "a", 50), (21, "b", 50)]);
    assert!(node.run_to(25, "r").is_empty());
    assert_eq!(node.run_to(45, "r"), ["a@40"]);
    assert_eq!(node.run_to(105, "r"), ["a@40", "a@60"]);
    assert_eq!(firings(&node, "r")[0]["window_start"], at(-10));
    send(&node, &[(19, "b", 50)]);
    assert_eq!(node.run_to(125, "r"), ["a@40", "b@40", "a@60", "b@60"]);
}

#[test]
fn an_empty_window_counts_zero_and_a_deletion_fires_nothing() {
    let node = Clocked::start();
    let metrics = json!({"n": {"function": "count"}, "mean": {"function": "avg", "field": "bytes"}});
    node.put("/_rules/r", &rule(json!({"group_by": [], "metrics": metrics, "condition": "n == 0"})));
    send(&node, &[(70, "a", 1)]);
    assert_eq!(node.run_to(180, "r"), ["@60", "@180"]);
    assert_matches(&firings(&node, "r")[0], &json!({"group": {}, "metrics": {"n": 0, "mean": null}}));
    node.delete("/events");
    assert_eq!(node.run_to(240, "r"), ["@60", "@180", "@240"]);
}

#[test]
fn groups_resolve_go_silent_and_return() {
    let mut node = Clocked::start();
    node.put("/_rules/r", &rule(json!({"notify_resolved": true, "absent_for": "150s", "suppress_for": "2m"})));
    let steady = (0..8).map(|minute| (minute * 60, "a", if minute < 2 { 100 } else { 7 }));
    send(&node, &steady.chain([(40, "b", 100), (400, "b", 1)]).collect::<Vec<_>>());
    for second in [60, 120, 240] {
        node.run_to(second, "r");
        node.stop();
        node.resume();
    }
    let all = ["a@60", "b@60", "b@120 resolved", "a@180 resolved", "b@240 absent", "b@420 returned"];
    assert_eq!(node.run_to(480, "r"), all);
    let stored = firings(&node, "r");
    assert_eq!([&stored[2]["metrics"]["total"], &stored[3]["metrics"]["total"]], [&Value::Null, &json!(7)]);
    assert_eq!(replay(&node, "r", T, at(480)), stored);
}

#[test]
fn a_change_keeps_suppression_and_a_disabled_rule_rests() {
    let node = Clocked::start();
    node.put("/_rules/r", &rule(json!({"suppress_for": "3m"})));
    send(&node, &(0..8).map(|minute| (minute * 60, "a", 100)).chain([(61, "b", 50), (1, "b", 50)]).collect::<Vec<_>>());
    assert_eq!(node.run_to(60, "r"), ["a@60"]);
    node.put("/_rules/r", &rule(json!({"suppress_for": "3m", "condition": "total >= 50"})));
    assert_eq!(node.run_to(120, "r"), ["a@60", "b@120"]);
    node.put("/_rules/r", &rule(json!({"enabled": false})));
    node.set_time(300);
    assert_eq!(node.get("/_rules/r")["status"]["state"], "disabled");
    node.put("/_rules/r", &rule(json!({})));
    assert_eq!(node.run_to(360, "r"), ["a@60", "b@120", "a@360"]);
    node.delete("/_rules/r");
    assert_eq!(brief(&firings(&node, "r")).len(), 3);
}

#[test]
fn a_failing_rule_says_why_and_catches_up() {
    let node = Clocked::start();
    node.put("/_rules/r", &rule(json!({})));
    node.put("/events-bad", &json!({"mappings": {"properties": {"bytes": {"type": "ip"}}}}));
    send(&node, &[(0, "a", 100)]);
    node.set_time(60);
    let shown = node.wait_for_status("r", |shown| shown["status"]["state"] == "failing");
    assert_matches(&shown, &json!({"last_error": {"time": at(60), "reason": "$contains:[bytes]"}}));
    node.put("/_rules/r", &rule(json!({"index": "events"})));
    assert_eq!(node.run_to(120, "r"), ["a@60"]);
    node.wait_for_status("r", |shown| shown["last_error"].is_null());
}

#[test]
fn firings_of_any_shape_are_stored() {
    let node = Clocked::start();
    let picks = |field: &str| json!({"m": {"function": "last", "field": field}, "n": {"function": "count"}});
    let rules = [
        ("number", "host", "bytes"),
        ("text", "host", "note"),
        ("object", "bytes", "extra"),
        ("dotted", "extra.k", "extra"),
    ];
    for (name, group, field) in rules {
        node.put(
            &format!("/_rules/{name}"),
            &rule(json!({"group_by": group, "metrics": picks(field), "condition": "n > 0"})),
        );
    }
    node.bulk("events", [json!({"ts": T, "host": "a", "bytes": 1, "note": "so be it", "extra": {"k": [true]}})]);
    for (name, value) in [
        ("number", json!(1)),
        ("text", json!("so be it")),
        ("object", json!({"k": [true]})),
        ("dotted", json!({"k": [true]})),
    ] {
        node.run_to(60, name);
        let [firing] = &firings(&node, name)[..] else { panic!("{name} has not fired once") };
        assert_eq!(firing.get("unindexed").unwrap_or(firing)["metrics"]["m"], value);
    }
}

#[test]
fn a_late_event_counts_beside_deletions_and_makes_a_group_return() {
    let node = Clocked::start();
    node.put("/_rules/r", &rule(json!({"notify_resolved": true, "absent_for": "1m"})));
    send(&node, &[(1, "a", 1), (2, "a", 2), (3, "a", 2)]);
    assert_eq!(node.run_to(180, "r"), ["a@120 absent"]);
    node.post("/events/_delete_by_query?refresh", &json!({"query": {"term": {"bytes": 2}}}));
    send(&node, &[(4, "b", 100), (130, "a", 1)]);
    node.set_time(182);
    wait_until("the late events count", || firings(&node, "r").len() == 3);
    assert_eq!(brief(&firings(&node, "r")), ["b@60", "a@120 absent", "a@180 returned"]);
}
