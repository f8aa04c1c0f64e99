use serde_json::{Value, json};

use super::{assert_bad_query, check, plan, rows, send};
use crate::support::{Client, Server};

const MINUTE: i64 = 60_000;

/// Values at minutes after the epoch.
fn samples(client: &Client, metric: &str, entity: &str, values: &[(i64, f64)]) {
    let command =
        |(minute, value): &(i64, f64)| format!("series e:{entity} m:{metric}={value} ms:{}\n", minute * MINUTE);
    send(client, &values.iter().map(command).collect::<String>());
}

fn at_minutes(values: &[(i64, f64)]) -> Value {
    values.iter().map(|(minute, value)| json!([minute * MINUTE, value])).collect()
}

#[test]
fn periods_align_as_asked() {
    let server = Server::start();
    send(
        &server,
        "series e:a m:m=1 d:2024-05-15T15:56:00Z\nseries e:a m:m=2 d:2024-05-15T16:35:00Z\nseries e:b m:m=4 d:2024-05-15T16:45:00Z",
    );
    let range = "datetime >= '2024-05-15T15:55:00Z' AND datetime < '2024-05-15T17:00:00Z'";
    for (period, expected) in [
        ("45 MINUTE", &[("2024-05-15T15:45", 1.0), ("2024-05-15T16:30", 6.0)][..]),
        ("45 MINUTE, START_TIME", &[("2024-05-15T15:55", 3.0), ("2024-05-15T16:40", 4.0)]),
        ("20 MINUTE, END_TIME", &[("2024-05-15T15:40", 1.0), ("2024-05-15T16:20", 2.0), ("2024-05-15T16:40", 4.0)]),
        ("45 MINUTE, FIRST_VALUE_TIME", &[("2024-05-15T15:56", 3.0), ("2024-05-15T16:41", 4.0)]),
        ("7 HOUR", &[("2024-05-15T14:00", 7.0)]),
        ("4 DAY", &[("2024-05-13T00:00", 7.0)]),
        ("2 WEEK", &[("2024-05-06T00:00", 7.0)]),
        ("3 MONTH", &[("2024-04-01T00:00", 7.0)]),
        ("2 QUARTER", &[("2024-01-01T00:00", 7.0)]),
        ("5 YEAR", &[("2020-01-01T00:00", 7.0)]),
        ("1 DAY, 'Asia/Shanghai'", &[("2024-05-14T16:00", 1.0), ("2024-05-15T16:00", 6.0)]),
        ("2 DAY, 'America/New_York'", &[("2024-05-15T04:00", 7.0)]),
    ] {
        let expected = expected.iter().map(|(start, sum)| json!([format!("{start}:00.000Z"), sum])).collect();
        check(
            &server,
            format!("SELECT datetime, sum(value) FROM m WHERE {range} GROUP BY PERIOD({period}) ORDER BY time"),
            expected,
        );
    }
    let firsts = "SELECT entity, datetime FROM m GROUP BY entity, PERIOD(1 HOUR, FIRST_VALUE_TIME) ORDER BY 1";
    check(&server, firsts, json!([["a", "2024-05-15T15:56:00.000Z"], ["b", "2024-05-15T16:45:00.000Z"]]));
    assert_bad_query(&server, "SELECT 1 FROM m GROUP BY PERIOD(0 DAY)", "length");
    assert_bad_query(&server, "SELECT 1 FROM m GROUP BY PERIOD(1 DAY, SIDEWAYS)", "[SIDEWAYS]");
    assert_bad_query(&server, "SELECT 1 FROM m GROUP BY PERIOD(1 DAY, START_TIME)", "needs a condition");
    assert_bad_query(&server, "SELECT PERIOD(1 DAY) FROM m", "GROUP BY");
}

#[test]
fn empty_periods_vanish_or_are_filled() {
    let server = Server::start();
    samples(&server, "m", "a", &[(10, 10.0), (32, 30.0)]);
    samples(&server, "m", "b", &[(20, 5.0)]);
    let query = |options: &str| {
        format!(
            "SELECT time, avg(value) FROM m WHERE entity = 'a' AND time >= 60000 AND time < 3000000 GROUP BY PERIOD(10 MINUTE{options}) ORDER BY 1"
        )
    };
    check(&server, query(""), at_minutes(&[(10, 10.0), (30, 30.0)]));
    for (options, gap) in [(", PREVIOUS", 10.0), (", NEXT", 30.0), (", LINEAR", 20.0), (", VALUE -1.5", -1.5)] {
        check(&server, query(options), at_minutes(&[(10, 10.0), (20, gap), (30, 30.0)]));
    }
    check(&server, query(", LINEAR, EXTEND"), at_minutes(&[(0, 10.0), (10, 10.0), (20, 20.0), (30, 30.0), (40, 30.0)]));
    check(&server, query(", VALUE 0, EXTEND"), at_minutes(&[(0, 0.0), (10, 10.0), (20, 0.0), (30, 30.0), (40, 0.0)]));
    check(&server, query(", EXTEND"), at_minutes(&[(0, 10.0), (10, 10.0), (30, 30.0), (40, 30.0)]));
    let each = "SELECT entity, time / 60000, count(*) FROM m GROUP BY entity, PERIOD(10 MINUTE, VALUE 0) ORDER BY 1, 2";
    check(&server, each, json!([["a", 10, 1], ["a", 20, 0], ["a", 30, 1], ["b", 20, 1]]));
    let explained = plan(&server, each);
    assert!(explained.contains("Regularize") && explained.contains("ShardAggregation"), "{explained}");
}

#[test]
fn interpolation_makes_series_regular() {
    let server = Server::start();
    samples(&server, "m", "a", &[(5, 0.0), (25, 20.0), (45, 60.0), (65, 0.0)]);
    let query = |options: &str| {
        format!(
            "SELECT time, value FROM m WHERE time >= 600000 AND time <= 3600000 WITH INTERPOLATE(10 MINUTE{options}) ORDER BY time"
        )
    };
    check(&server, query(""), at_minutes(&[(30, 30.0), (40, 50.0)]));
    check(&server, query(", PREVIOUS"), at_minutes(&[(30, 20.0), (40, 20.0)]));
    check(
        &server,
        query(", LINEAR, OUTER"),
        at_minutes(&[(10, 5.0), (20, 15.0), (30, 30.0), (40, 50.0), (50, 45.0), (60, 15.0)]),
    );
    check(
        &server,
        query(", LINEAR, INNER, EXTEND"),
        at_minutes(&[(10, 20.0), (20, 20.0), (30, 30.0), (40, 50.0), (50, 60.0), (60, 60.0)]),
    );
    check(
        &server,
        query(", LINEAR, INNER, VALUE 7"),
        at_minutes(&[(10, 7.0), (20, 7.0), (30, 30.0), (40, 50.0), (50, 7.0), (60, 7.0)]),
    );
    check(&server, query(", AUTO"), at_minutes(&[(30, 30.0), (40, 50.0)]));
    send(&server, "metric m:m i:PREVIOUS");
    check(&server, query(", AUTO"), at_minutes(&[(30, 20.0), (40, 20.0)]));

    samples(&server, "other", "a", &[(29, 1.0), (41, 13.0)]);
    let joined = "SELECT m.time, m.value + o.value FROM m JOIN other o ON m.time = o.time WITH INTERPOLATE(10 MINUTE) ORDER BY 1";
    check(&server, joined, at_minutes(&[(30, 32.0), (40, 62.0)]));
    let grouped = "SELECT time, sum(value) FROM m GROUP BY PERIOD(30 MINUTE) WITH INTERPOLATE(10 MINUTE) ORDER BY 1";
    check(&server, grouped, at_minutes(&[(0, 20.0), (30, 125.0), (60, 15.0)]));
}

#[test]
fn percentiles_use_method_r6() {
    let server = Server::start();
    samples(&server, "m", "a", &(1..=10).map(|n| (n, n as f64)).collect::<Vec<_>>());
    let query =
        "SELECT PERCENTILE(90, value), PERCENTILE(0, value), PERCENTILE(50, value), PERCENTILE(99.5, value) FROM m";
    check(&server, query, json!([[9.9, 1.0, 5.5, 10.0]]));
    check(&server, "SELECT PERCENTILE(50, value) FROM m WHERE value > 10", json!([[null]]));
    assert_bad_query(&server, "SELECT PERCENTILE(101, value) FROM m", "from 0 to 100");
}

#[test]
fn calendar_keywords_follow_now_and_the_zone() {
    let server = Server::start();
    for (expr, expected) in [
        ("now", "2024-03-31T12:34:56.000+02:00"),
        ("NOW - 5*MINUTE", "2024-03-31T12:29:56.000+02:00"),
        ("now - HOUR + (30*SECOND)", "2024-03-31T11:35:26.000+02:00"),
        ("current_minute", "2024-03-31T12:34:00.000+02:00"),
        ("next_hour", "2024-03-31T13:00:00.000+02:00"),
        ("today", "2024-03-31T00:00:00.000+01:00"),
        ("yesterday", "2024-03-30T00:00:00.000+01:00"),
        ("tomorrow", "2024-04-01T00:00:00.000+02:00"),
        ("current_day + 1*DAY - 2*hour", "2024-03-31T22:00:00.000+02:00"),
        ("current_week", "2024-03-25T00:00:00.000+01:00"),
        ("previous_month", "2024-02-01T00:00:00.000+01:00"),
        ("next_quarter", "2024-04-01T00:00:00.000+02:00"),
        ("previous_year + 1*QUARTER", "2023-04-01T00:00:00.000+02:00"),
    ] {
        let body =
            json!({"query": format!("SELECT {expr}"), "now": "2024-03-31T12:34:56", "time_zone": "Europe/Berlin"});
        assert_eq!(rows(&server, body), json!([[expected]]), "{expr}");
    }
    server.bulk("named", [json!({"today": 3, "hour": 2})]);
    check(&server, "SELECT today + 5*hour FROM named", json!([[13]]));
}
