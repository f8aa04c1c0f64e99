use serde_json::{Value, json};

use super::{assert_refused, check, rows, send};
use crate::support::{Client, Server, assert_matches, wait_for, wait_until};

const EVERY_SECOND: &str = "* * * * * *";

fn last_run(client: &Client) -> i64 {
    client.get("/_sql/jobs/tick")["last_run"].as_i64().unwrap_or(0)
}

#[test]
fn a_nightly_job_summarises_samples_before_they_expire() {
    let server = Server::start();
    let samples = [("01T10:05", 10), ("01T10:25", 11), ("01T10:45", 14), ("02T00:05", 99)];
    send(
        &server,
        &samples
            .map(|(time, value)| format!("series e:db m:disk_used={value} t:mount=/ t:disk=sda d:2024-05-{time}:00Z\n"))
            .concat(),
    );
    let query = r#"SELECT datetime, entity, tags.*, ROUND(AVG(value),0) AS "disk_used_avg_1h", ROUND(MAX(value),0) AS "disk_used_max_1h"
        FROM disk_used WHERE datetime >= previous_day AND datetime < current_day GROUP BY entity, tags, PERIOD(1 HOUR)"#;
    let job = json!({"query": query, "schedule": "0 15 0 * * ?"});
    assert_eq!(server.put("/_sql/jobs/nightly", &job), json!({"acknowledged": true, "created": true}));
    let listed = server.get("/_sql/jobs");
    assert_matches(&listed, &json!({"jobs": [{"name": "nightly", "query": query, "last_run": null}]}));
    assert_eq!(listed["jobs"][0]["next_run"].as_i64().unwrap() % 86_400_000, 15 * 60_000);

    let run = server.post("/_sql/jobs/nightly/_run", &json!({"now": "2024-05-02T00:15:00Z"}));
    let command = "series e:db d:2024-05-01T10:00:00Z m:disk_used_avg_1h=12 m:disk_used_max_1h=14 t:disk=sda t:mount=/";
    assert_eq!(run, json!({"commands": [command], "stored": 2}));
    let message = json!({"type": "Application", "source": "atsd_export", "report_type": "sql", "job": "nightly", "rows": 1, "duration_millis": "$any", "error": "$absent"});
    assert_matches(
        &server.get("/job-messages/_search?q=now:2024-05-02")["hits"],
        &json!({"hits": [{"_source": message}]}),
    );

    send(&server, "series e:db m:disk_used=5\nmetric m:disk_used rd:30");
    check(&server, "SELECT value FROM disk_used", json!([[5.0]]));
    check(&server, "SELECT value FROM disk_used_avg_1h", json!([[12.0]]));
    server.delete("/_sql/jobs/nightly");
    assert_refused(&server, "GET /_sql/jobs/nightly", "", 404, "no such job");
}

#[test]
fn retention_also_expires_samples_that_came_later() {
    let mut server = Server::start();
    send(&server, "metric m:short rd:1");
    send(&server, "series e:a m:short=1 m:long=1 s:0\nseries e:a m:short=2");
    server.restart();
    wait_until("the old sample expires", || rows(&server, "SELECT value FROM short") == json!([[2.0]]));
    check(&server, "SELECT value FROM long", json!([[1.0]]));
}

#[test]
fn failed_and_missed_runs_are_made_up_in_order() {
    let mut server = Server::start();
    // With the check of the last time, a run that came out of order would store nothing.
    let job = json!({"query": "SELECT now AS datetime, 'a' AS entity, max(n) AS tick FROM source", "schedule": EVERY_SECOND, "check_last_time": true});
    server.put("/_sql/jobs/tick", &job);
    let first = server.get("/_sql/jobs/tick")["next_run"].as_i64().unwrap();
    let failures = wait_for("two failures", || {
        let found = server.try_get("/job-messages/_search?q=error:source")?;
        Some(found["hits"]["hits"].clone()).filter(|hits| hits.get(1).is_some()).ok_or(found.to_string())
    });
    assert_eq!(failures[0]["_source"]["now"], failures[1]["_source"]["now"]);
    assert_matches(
        &server.get("/_sql/jobs/tick"),
        &json!({"last_run": null, "next_run": first, "last_error": "$contains:[source]"}),
    );

    server.bulk("source", [json!({"n": 1})]);
    server.kill();
    let missed = jiff::Timestamp::now().as_millisecond() + 1500;
    wait_until("a run is missed", || jiff::Timestamp::now().as_millisecond() > missed);
    server.restart();
    wait_until("the job catches up", || last_run(&server) > missed);
    server.delete("/_sql/jobs/tick");
    let times = rows(&server, "SELECT time FROM tick ORDER BY 1");
    let expected: Value = (0..times.as_array().unwrap().len() as i64).map(|run| json!([first + run * 1000])).collect();
    assert!(times == expected && times.as_array().unwrap().len() as i64 > (missed - first) / 1000, "{times}");
}

#[test]
fn schedules_are_checked_and_follow_their_zone() {
    let server = Server::start();
    let query = "SELECT now AS datetime, 'a' AS entity, 1 AS n";
    server.put("/_sql/jobs/a", &json!({"query": query, "schedule": "30 9 * * MON-FRI", "time_zone": "Asia/Tokyo"}));
    assert_eq!(server.get("/_sql/jobs/a")["next_run"].as_i64().unwrap() % 86_400_000, 30 * 60_000);
    for (job, words) in [
        (json!({"query": query, "schedule": "* * *"}), "cron"),
        (json!({"query": query, "schedule": "0 0 31 2 *"}), "never"),
        (json!({"query": query, "schedule": EVERY_SECOND, "time_zone": "Mars"}), "time zone"),
        (json!({"query": query, "schedule": EVERY_SECOND, "test": true}), "[test]"),
        (json!({"query": "SELECT 'a' AS entity, 1 AS n", "schedule": EVERY_SECOND}), "[datetime]"),
    ] {
        assert_refused(&server, "PUT /_sql/jobs/b", job, 400, words);
    }
}

#[test]
fn no_definition_has_a_name_that_clients_would_resolve_as_a_path() {
    let server = Server::start();
    let rule = json!({"index": "events", "time_field": "ts", "window": "1m",
        "metrics": {"n": {"function": "count"}}, "condition": "n > 0"});
    for (path, body) in [
        ("/_sql/jobs/..x", json!({"query": "SELECT 1", "schedule": EVERY_SECOND})),
        ("/_rules/..x", rule),
        ("/_persisted/..x/hourly", json!({"index": "events", "time_field": "ts", "interval": "1h"})),
    ] {
        let answer = server.request("PUT", path, &body.to_string());
        assert!(
            answer.status == 400 && answer.body.to_string().contains("must not start with"),
            "{path}: {}",
            answer.body
        );
    }
}
