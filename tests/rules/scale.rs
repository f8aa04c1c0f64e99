//! More groups than fit in memory at once. `RULE_GROUPS=1000000` tries more.

use serde_json::json;

use super::{T, at, brief, create_events, replay, rule};
use crate::support::Server;

#[test]
fn every_group_is_evaluated_in_bounded_memory() {
    let groups: i64 = std::env::var("RULE_GROUPS").map_or(40_000, |groups| groups.parse().unwrap());
    let server = Server::start_with(&["--memory", &format!("{}", 32_000_000 + groups * 200)]);
    create_events(&server, 2);
    let event = |host: i64| json!({"ts": T + host % 60_000, "host": format!("h{host:07}"), "bytes": host});
    (0..groups)
        .step_by(2_000)
        .for_each(|first| _ = server.bulk("events", (first..groups.min(first + 2_000)).map(event)));
    let metric = |function: &str| (function.to_owned(), json!({"function": function, "field": "bytes"}));
    let metrics: serde_json::Value =
        ["sum", "min", "max", "stddev", "p99", "dc", "last"].map(metric).into_iter().collect();
    server.put("/_rules/r", &rule(json!({"metrics": metrics, "condition": "sum % 997 == 0 && last == p99"})));

    let expected: Vec<_> = (0..groups).step_by(997).map(|host| format!("h{host:07}@60")).collect();
    assert_eq!(brief(&replay(&server, "r", T, at(60))), expected);
    let all_at_once = json!({"aggs": {"hosts": {"terms": {"field": "host", "size": groups}, "aggs": {"s": {"extended_stats": {"field": "bytes"}}}}}});
    assert!(!server.request("POST", "/events/_search", &all_at_once.to_string()).is_success());
}
