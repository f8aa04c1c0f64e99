use serde_json::{Value, json};

use super::{assert_refused, body_of, check, rows, send};
use crate::support::{Client, Server};

#[track_caller]
fn store(client: &Client, body: impl Into<Value>) -> Value {
    client.post("/_sql/_store", &body_of(body))
}

#[test]
fn rows_become_commands() {
    let server = Server::start();
    let samples =
        [("07-31T23", 99.0), ("08-01T03", 14.85), ("08-01T15", 27.17), ("08-02T03", 16.16), ("08-02T15", 28.24)];
    send(
        &server,
        &samples.map(|(hour, value)| format!("series e:room m:temperature={value} d:2017-{hour}:00:00Z\n")).concat(),
    );
    let query = r#"SELECT datetime, 'DC-1' AS "entity", 'SVL' AS "entity.tags.location",
        'Celsius' AS "metric.units", AVG(value) AS "t_avg", PERCENTILE(90,value) AS "t_p90"
        FROM temperature WHERE datetime >= CURRENT_MONTH GROUP BY PERIOD(1 DAY)"#;
    let commands = [
        "entity e:dc-1 t:location=SVL",
        "metric m:t_avg u:Celsius",
        "metric m:t_p90 u:Celsius",
        "series e:dc-1 d:2017-08-01T00:00:00Z m:t_avg=21.01 m:t_p90=27.17",
        "series e:dc-1 d:2017-08-02T00:00:00Z m:t_avg=22.2 m:t_p90=28.24",
    ];
    assert_eq!(
        store(&server, json!({"query": query, "now": "2017-08-20", "test": true})),
        json!({"commands": commands, "stored": 0})
    );
    assert_eq!(rows(&server, "SELECT name FROM metrics"), json!([["temperature"]]));
    for _repeat in 0..2 {
        assert_eq!(
            store(&server, json!({"query": query, "now": "2017-08-20"})),
            json!({"commands": commands, "stored": 4})
        );
        let stored = "SELECT entity, entity.tags.location, metric.units, value FROM t_avg ORDER BY time";
        check(&server, stored, json!([["dc-1", "SVL", "Celsius", 21.01], ["dc-1", "SVL", "Celsius", 22.2]]));
    }
}

#[test]
fn columns_follow_the_rules() {
    let server = Server::start();
    let all = r#"SELECT 1500 AS time, 'A b' AS entity, 'x=1;Y=2' AS tags, 'say "hi"' AS "tags.y", NULL AS "tags.none", 'k=v' AS "metric.tags",
        'Top' AS "entity.label", 7 AS "metric.retentionDays", 3 AS "N", CAST(NULL AS DOUBLE) AS skipped"#;
    let commands = [
        r#"entity e:"a b" l:Top"#,
        "metric m:n rd:7 t:k=v",
        r#"series e:"a b" d:1970-01-01T00:00:01.500Z m:n=3 t:x=1 t:y="say ""hi""""#,
    ];
    assert_eq!(store(&server, json!({"query": all, "test": true}))["commands"], json!(commands));
    for (columns, words) in [
        ("'a' AS entity, 1 AS n", "[datetime] or [time]"),
        ("now AS datetime, 1 AS time, 'a' AS entity, 1 AS n", "[datetime, time]"),
        ("1 AS time, 1 AS n", "[entity]"),
        ("1 AS time, 2 AS entity, 1 AS n", "[entity]"),
        ("1 AS time, 'a' AS entity", "numeric"),
        ("1 AS time, 'a' AS entity, 1 AS n, 'x' AS note", "[note]"),
        ("1 AS time, 'a' AS entity, 1 AS n, 'x' AS \"metric.name\"", "[metric.name]"),
        ("1 AS time, 'a' AS entity, 1 AS n, 5 AS \"metric.lastInsertTime\"", "[metric.lastInsertTime]"),
        ("1 AS time, 'a' AS entity, 1 AS n, 'x' AS \"entity.groups\"", "read-only"),
        ("1 AS time, 'a' AS entity, 1 AS n, 'x' AS \"entity.units\"", "[entity.units]"),
        ("1 AS time, 'a' AS entity, 1 AS n, column1 AS tags FROM (VALUES ('k=v'), ('bare'))", "[tags]"),
        ("'soon' AS datetime, 'a' AS entity, 1 AS n", "[datetime]"),
    ] {
        assert_refused(&server, "POST /_sql/_store", body_of(format!("SELECT {columns}")), 400, words);
    }
    let nothing = json!({"query": "SELECT 1 AS time, 'a' AS entity, 1 AS n WHERE false", "fail_on_no_data": true});
    assert_refused(&server, "POST /_sql/_store", nothing, 400, "no rows");
    assert_eq!(rows(&server, "SELECT count(*) FROM metrics"), json!([[0]]));
}

#[test]
fn check_last_time_keeps_only_newer_samples() {
    let server = Server::start();
    send(&server, "series e:a m:m=0 t:k=v ms:100");
    let query = |tag| {
        format!(
            "SELECT t.column1 AS time, 'a' AS entity, '{tag}' AS \"tags.k\", 1 AS m FROM (VALUES (90), (100), (110)) t"
        )
    };
    let stored = "SELECT time, value FROM m WHERE tags.k = 'v' ORDER BY 1";
    assert_eq!(store(&server, json!({"query": query("v"), "check_last_time": true}))["stored"], 1);
    check(&server, stored, json!([[100, 0.0], [110, 1.0]]));
    assert_eq!(store(&server, json!({"query": query("w"), "check_last_time": true}))["stored"], 3);
    assert_eq!(store(&server, query("v"))["stored"], 3);
    check(&server, stored, json!([[90, 1.0], [100, 1.0], [110, 1.0]]));
}

#[test]
fn bad_values_are_replaced_by_interpolation() {
    let server = Server::start();
    send(
        &server,
        "series e:a m:raw=10 s:0\nseries e:a m:raw=-999 s:60\nseries e:a m:raw=40 s:180\nseries e:b m:raw=1 s:60",
    );
    store(&server, "SELECT datetime, entity, value AS clean FROM raw WHERE value > 0 WITH INTERPOLATE(1 MINUTE)");
    check(
        &server,
        "SELECT entity, time / 1000, value FROM clean ORDER BY 1, 2",
        json!([["a", 0, 10.0], ["a", 60, 20.0], ["a", 120, 30.0], ["a", 180, 40.0], ["b", 60, 1.0]]),
    );
}

#[test]
fn tag_synonyms_are_merged() {
    let server = Server::start();
    send(
        &server,
        "series e:a m:sales=1 t:city=NYC s:0\nseries e:a m:sales=2 t:city=\"New York\" s:0\nseries e:a m:sales=4 t:city=Oslo s:0",
    );
    let city = "CASE tags.city WHEN 'NYC' THEN 'New York' ELSE tags.city END";
    store(
        &server,
        format!(
            "SELECT datetime, entity, {city} AS \"tags.city\", sum(value) AS merged FROM sales GROUP BY datetime, entity, {city}"
        ),
    );
    check(&server, "SELECT tags.city, value FROM merged ORDER BY 1", json!([["New York", 3.0], ["Oslo", 4.0]]));
}

#[test]
fn results_can_be_aggregated_again() {
    let server = Server::start();
    let loads = [("a", 0, 1), ("b", 0, 3), ("a", 60, 2), ("b", 60, 6), ("a", 120, 30), ("a", 3600, 5)];
    send(
        &server,
        &loads.map(|(entity, second, value)| format!("series e:{entity} m:load={value} s:{second}\n")).concat(),
    );
    let sums = "SELECT datetime, 'all' AS entity, sum(value) AS total FROM load GROUP BY PERIOD(1 MINUTE)";
    store(&server, sums);
    let averages = json!([[0, 14.0], [3_600_000, 5.0]]);
    check(&server, "SELECT time, avg(value) FROM total GROUP BY PERIOD(1 HOUR) ORDER BY 1", averages);
    store(
        &server,
        format!("SELECT datetime, entity, avg(total) AS hourly FROM ({sums}) GROUP BY entity, PERIOD(1 HOUR)"),
    );
    check(&server, "SELECT value FROM hourly ORDER BY time", json!([[14.0], [5.0]]));

    store(
        &server,
        "SELECT time, entity, avg(value) OVER (PARTITION BY entity ORDER BY time ROWS 1 PRECEDING) AS moving FROM total",
    );
    check(&server, "SELECT value FROM moving ORDER BY time", json!([[4.0], [6.0], [19.0], [17.5]]));
}
