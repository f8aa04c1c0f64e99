//! Whole numbers never wrap around, and a time as a number is always milliseconds.

use serde_json::json;

use super::{assert_bad_query, check, columns, plan, rows};
use crate::support::Server;

fn extremes() -> Server {
    let server = Server::start();
    let row = |(id, n): (i64, i64)| json!({"id": id, "n": n, "ts": "2024-01-01T00:25:00.123Z"});
    server.bulk("edge", [(1, i64::MAX), (2, 1), (3, -2), (4, i64::MIN)].map(row));
    server
}

#[test]
fn a_whole_number_that_does_not_fit_is_an_error() {
    let server = extremes();
    for (query, words) in [
        ("SELECT 9223372036854775807 + 1", "cast one side to DOUBLE"),
        ("SELECT * FROM (VALUES (4611686018427387904 * 2))", "overflow"),
        ("SELECT n - 1 FROM edge", "overflow"),
        ("SELECT 1 << 63", "overflow"),
        ("SELECT n << 1 FROM edge", "overflow"),
        ("SELECT CAST(id AS INT) << CAST(31 AS INT) FROM edge", "overflow"),
        ("SELECT id << 64 FROM edge", "0 to 63 bits"),
        ("SELECT 8 >> n FROM edge WHERE id = 3", "0 to 63 bits"),
        ("SELECT -n FROM edge", "overflow"),
        ("SELECT CAST(id AS INT) * CAST(2000000000 AS INT) FROM edge", "overflow"),
        ("SELECT count(*) FROM edge WHERE n + 1 < 0", "overflow"),
        ("SELECT count(*) FROM edge WHERE id < 9223372036854775807 + 1", "overflow"),
        ("SELECT id FROM edge ORDER BY n * 2", "overflow"),
        ("SELECT count(*) FROM edge GROUP BY ROLLUP (id, n + 1)", "overflow"),
        ("SELECT count(*) FROM edge a JOIN edge b ON a.n + 1 = b.n", "overflow"),
        ("SELECT (SELECT max(n) + count(*) FROM edge)", "overflow"),
        ("SELECT sum(n + 1) FROM edge", "overflow"),
        ("SELECT sum(n) FROM edge WHERE n > 0", "the sum 9223372036854775808 does not fit"),
        ("SELECT sum(DISTINCT n) FROM edge WHERE n > 0", "does not fit"),
        ("SELECT sum(n) OVER (ORDER BY id) FROM edge", "does not fit"),
        ("SELECT sum(max(n)) OVER (ORDER BY id ROWS 1 PRECEDING) FROM edge GROUP BY id", "does not fit"),
    ] {
        for pushdown in [true, false] {
            assert_bad_query(&server, json!({"query": query, "pushdown": pushdown}), words);
        }
    }
}

#[test]
fn a_whole_number_that_fits_is_exact() {
    let server = extremes();
    let query = "SELECT n - 1, -n, n * 1 + 0, n * 2.0 > 0 FROM edge WHERE id = 1";
    check(&server, query, json!([[i64::MAX - 1, -i64::MAX, i64::MAX, true]]));
    assert_eq!(columns(&server, query), ["n - 1", "-n", "n * 1 + 0", "n * 2.0 > 0"]);
    let shifts = "SELECT 1 << 62, n << 62, n >> 1, id << NULL FROM edge WHERE id = 3";
    check(&server, shifts, json!([[1_i64 << 62, i64::MIN, -1, null]]));
    check(&server, "SELECT sum(n) OVER () FROM edge LIMIT 1", json!([[-2]]));
    check(&server, "SELECT CASE WHEN id > 1 THEN n + 1 END FROM edge WHERE id < 3 ORDER BY id", json!([[null], [2]]));
    let rolled_up =
        "SELECT id / 3 + 1, count(*) FROM edge WHERE ts > 5 GROUP BY ROLLUP (id / 3 + 1, ts > 5) ORDER BY 1, 2";
    check(&server, rolled_up, json!([[1, 2], [1, 2], [2, 2], [2, 2], [null, 4]]));
    let quotients = "SELECT n / 2, count(*) FROM edge WHERE id < 3 GROUP BY 1 ORDER BY 1";
    check(&server, quotients, json!([[0, 1], [i64::MAX / 2, 1]]));
    check(&server, "SELECT n / 3 * 3, count(*) FROM edge WHERE id IN (2, 3) GROUP BY 1", json!([[0, 2]]));
}

#[test]
fn windows_skip_nan() {
    let ratio = "(id - 1.0) / (id - 1.0)";
    let query = format!(
        "SELECT sum({ratio}) OVER (ORDER BY id ROWS 1 PRECEDING), count({ratio}) OVER () FROM edge ORDER BY id"
    );
    check(&extremes(), query, json!([[null, 3], [1.0, 3], [2.0, 3], [2.0, 3]]));
}

#[test]
fn aggregates_skip_nan_among_singles() {
    let ratio = "CAST(id - 1 AS REAL) / CAST(id - 1 AS REAL)";
    check(&extremes(), format!("SELECT max({ratio}), count({ratio}) FROM edge"), json!([[1.0, 3]]));
}

#[test]
fn a_time_as_a_number_is_milliseconds() {
    const MIDNIGHT: i64 = 1_704_067_200_000;
    const TS: i64 = MIDNIGHT + 1_500_123;
    const HOUR: i64 = 3_600_000;
    let server = extremes();
    for (time, millis) in [
        ("ts", TS),
        ("now()", MIDNIGHT + HOUR),
        ("now", MIDNIGHT + HOUR),
        ("current_date", MIDNIGHT - HOUR),
        ("date_bin(INTERVAL '10 minutes', ts)", MIDNIGHT + 1_200_000),
        ("date_bin(INTERVAL '1 day', ts, TIMESTAMP '2023-01-01 00:00')", MIDNIGHT - HOUR),
        ("date_trunc('hour', now())", MIDNIGHT + HOUR),
        ("coalesce(ts, now())", TS),
        ("to_timestamp_seconds(60)", 60_000),
        ("now() - ts", HOUR - 1_500_123),
        ("TIMESTAMP '2024-01-01T00:00:00Z'", MIDNIGHT),
        ("TIMESTAMP '2024-01-01 01:00:00'", MIDNIGHT),
        ("CAST(ts AS TIMESTAMP)", TS),
        ("CAST(1704067200001 AS TIMESTAMP)", MIDNIGHT + 1),
    ] {
        let query = format!("SELECT CAST({time} AS BIGINT), TRY_CAST({time} AS DOUBLE) AS d FROM edge LIMIT 1");
        let body = json!({"query": query, "now": MIDNIGHT + HOUR, "time_zone": "Europe/Berlin"});
        check(&server, body, json!([[millis, millis as f64]]));
    }
    let binned = "SELECT CAST(date_bin(INTERVAL '10 minutes', ts) AS BIGINT), count(*) FROM edge GROUP BY 1";
    check(&server, binned, json!([[MIDNIGHT + 1_200_000, 4]]));
    assert!(!plan(&server, binned).contains("ShardScan"));
}

#[test]
fn numbers_that_become_one_double_are_one_value() {
    let server = Server::start();
    server.bulk("near", [(1, 0), (2, 1), (3, 2)].map(|(id, step)| json!({"id": id, "n": (1_i64 << 60) + step})));
    check(&server, "SELECT count(DISTINCT CAST(n AS DOUBLE)) FROM near", json!([[1]]));
    check(&server, "SELECT id FROM near GROUP BY id ORDER BY max(CAST(n AS DOUBLE)) DESC, id LIMIT 1", json!([[1]]));
}

#[test]
fn each_of_several_values_counts_in_its_own_quotient() {
    let server = Server::start();
    server.bulk("several", [json!({"n": [-4, -1, 4]}), json!({"n": [2, 7]})]);
    let answer = server.post("/_sql", &json!({"query": "SELECT n / 3, count(*) FROM several GROUP BY 1 ORDER BY 1"}));
    assert_eq!(answer["rows"], json!([[-1, 1], [0, 2], [1, 1], [2, 1]]));
}

#[test]
fn a_case_gives_a_document_with_several_values_one_result() {
    let server = Server::start();
    server.bulk("several", [json!({"id": 1, "n": [1, 10]}), json!({"id": 2, "n": 3}), json!({"id": 3})]);
    let size = "CASE WHEN n > 5 THEN 'high' ELSE 'low' END";
    let counts = rows(&server, format!("SELECT {size}, count(*) FROM several GROUP BY 1 ORDER BY 1"));
    assert_eq!(counts, json!([["high", 1], ["low", 2]]));
    let by_id = rows(&server, format!("SELECT id, {size} FROM several GROUP BY 1, 2 ORDER BY 1"));
    assert_eq!(by_id, json!([[1, "high"], [2, "low"], [3, "low"]]));
    let arms = (1..=20).map(|edge| format!("WHEN n < {edge} THEN {edge}")).collect::<Vec<_>>().join(" ");
    let long = |rest| format!("SELECT CASE {arms} END, count(*) FROM several {rest} GROUP BY 1 ORDER BY 1");
    assert_bad_query(&server, long(""), "several values");
    assert_eq!(rows(&server, long("WHERE id > 1")), json!([[4, 1], [null, 1]]));
}

#[test]
fn a_limit_of_zero_gives_no_groups() {
    let server = extremes();
    check(&server, "SELECT id, count(*) FROM edge GROUP BY 1 ORDER BY 1 LIMIT 0", json!([]));
    check(&server, "SELECT DISTINCT id FROM edge ORDER BY 1 LIMIT 0", json!([]));
    check(
        &server,
        "SELECT count(*) FROM edge WHERE id IN (SELECT id FROM edge GROUP BY 1 ORDER BY 1 LIMIT 0)",
        json!([[0]]),
    );
}

#[test]
fn sums_among_very_many_possible_groups_are_not_null() {
    let server = Server::start();
    let n = |key: i32| (key > 0).then_some(key - 1);
    let row = |key: i32| json!({"a": key, "b": key, "n": n(key), "x": n(key).map(|n| f64::from(n) / 2.0)});
    server.bulk("wide", (0..66_000).map(|number| row(number % 513)));
    let query = "SELECT a, b, sum(n), sum(x) FROM wide GROUP BY a, b ORDER BY a + b LIMIT 3";
    let rows = &server.post("/_sql", &json!({"query": query}))["rows"];
    assert_eq!(rows, &json!([[0, 0, null, null], [1, 1, 0, 0.0], [2, 2, 129, 64.5]]));
}
