//! What the demo keeps computing from its logs.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shardfold_import::Endpoint;
use ureq::http::StatusCode;

use super::logs::INDEX;

struct Definition {
    kind: &'static str,
    path: &'static str,
    body: Value,
    /// Whether to run it at once, so that its page has something to show.
    has_first_run: bool,
}

/// Keeps those that an earlier run on the same directory made, since the user may have changed them. Gives a line
/// about each.
pub fn put(url: &str) -> Result<Vec<String>> {
    let agent = Endpoint::new(url, None)?.config.build().new_agent();
    let mut lines = Vec::new();
    for Definition { kind, path, body, has_first_run } in definitions() {
        let address = format!("{url}{path}");
        let check = |mut answer: ureq::http::Response<ureq::Body>| {
            ensure!(answer.status().is_success(), "cannot set up {path}: {}", answer.body_mut().read_to_string()?);
            Ok(())
        };
        if agent.get(&address).call()?.status() == StatusCode::NOT_FOUND {
            check(agent.put(&address).send_json(&body)?)?;
            if has_first_run {
                check(agent.post(format!("{address}/_run")).send_json(json!({}))?)?;
            }
        }
        lines.push(format!("  {kind:<25} {path}"));
    }
    Ok(lines)
}

fn definitions() -> Vec<Definition> {
    let persisted = json!({
        "index": INDEX, "time_field": "timestamp", "interval": "1h",
        "aggs": {"service": {"terms": {"field": "service"}, "aggs": {
            "latency_ms": {"percentiles": {"field": "latency_ms", "percents": [50, 99]}},
            "bytes": {"sum": {"field": "bytes"}},
        }}},
    });
    let rule = json!({
        "index": INDEX, "time_field": "timestamp", "group_by": ["service"], "window": "10s", "delay": "1s",
        "metrics": {"slowest_ms": {"function": "max", "field": "latency_ms"}, "requests": {"function": "count"}},
        "condition": "slowest_ms > 1000",
    });
    let query = format!(
        "SELECT datetime, service AS entity, avg(latency_ms) AS mean_latency_ms\n\
         FROM \"{INDEX}\"\n\
         WHERE datetime >= current_minute - 15*MINUTE\n\
         GROUP BY service, PERIOD(1 MINUTE)"
    );
    let job = json!({"query": query, "schedule": "*/15 * * * * *"});
    let define = |kind, path, body, has_first_run| Definition { kind, path, body, has_first_run };
    let mut definitions = vec![
        define("a persisted aggregation", "/_persisted/web/hourly", persisted, true),
        define("a rule", "/_rules/slow-requests", rule, false),
    ];
    if cfg!(feature = "sql") {
        definitions.push(define("an SQL job", "/_sql/jobs/latency-by-minute", job, true));
    }
    definitions
}
