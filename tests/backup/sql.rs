//! Descriptions come back from a backup, and so do jobs with the runs that they have made.

use serde_json::json;

use super::{Vault, restore, snapshot};
use crate::support::{wait_for, wait_until};

#[test]
fn descriptions_and_jobs_are_restored() {
    let vault = Vault::new();
    let (server, other) = (vault.server(), vault.server());
    assert!(server.request("POST", "/_series", "metric m:temp u:Celsius").is_success());
    server.bulk("source", [json!({"n": 1})]);
    server.put(
        "/_sql/jobs/j",
        &json!({"query": "SELECT now AS datetime, 'a' AS entity, n FROM source", "schedule": "* * * * * *"}),
    );
    wait_until("a run", || server.get("/_sql/jobs/j")["last_run"].is_i64());
    // No later run succeeds, on either server.
    server.delete("/source");
    let last_run = wait_for("a failure", || {
        let job = server.get("/_sql/jobs/j");
        if job["last_error"].is_null() { Err(job) } else { Ok(job["last_run"].clone()) }
    });
    snapshot(&server, "s", &json!({}));
    restore(&other, "s", &json!({"include_global_state": true, "indices": "series*"}));

    assert_eq!(other.get("/_series/metrics/temp")["units"], "Celsius");
    assert_eq!(other.get("/_sql/jobs/j")["last_run"], last_run);
}
