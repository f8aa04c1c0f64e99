use serde_json::{Value, json};

use super::{assert_bad_query, assert_refused, check, columns, plan, rows};
use crate::support::{Server, assert_matches};

fn shop() -> Server {
    let server = Server::start();
    let [keyword, long] = ["keyword", "long"].map(|name| json!({"type": name}));
    let properties = json!({"ts": {"type": "date"}, "kind": keyword, "units": long, "price": {"type": "double"}});
    server.put("/shop", &json!({"settings": {"number_of_shards": 3}, "mappings": {"properties": properties}}));
    server.bulk(
        "shop",
        [
            json!({"ts": "2024-03-01T10:00:00Z", "kind": "shoes", "units": 2, "price": 60.0}),
            json!({"ts": "2024-03-01T23:30:00Z", "kind": "coats", "units": 1, "price": 80.5}),
            json!({"ts": "2024-03-02T08:00:00Z", "kind": "shoes", "units": -5, "price": 50.0}),
            json!({"ts": "2024-03-03T09:00:00Z", "kind": "balls", "price": 10.0}),
            json!({"ts": "2024-03-03T09:30:00Z", "units": 7}),
        ],
    );
    server
}

#[test]
fn an_answer_has_named_and_typed_columns() {
    let server = shop();
    let query = "SELECT kind, count(*), AVG(price) AS Mean, min(ts) > now() AS new, max(ts) AS last FROM shop GROUP BY 1 ORDER BY 1";
    assert_eq!(
        server.post("/_sql", &json!({"query": query})),
        json!({
            "columns": [
                {"name": "kind", "type": "varchar"}, {"name": "count(*)", "type": "bigint"}, {"name": "Mean", "type": "double"},
                {"name": "new", "type": "boolean"}, {"name": "last", "type": "timestamp"},
            ],
            "rows": [
                ["balls", 1, 10.0, false, "2024-03-03T09:00:00.000Z"], ["coats", 1, 80.5, false, "2024-03-01T23:30:00.000Z"],
                ["shoes", 2, 55.0, false, "2024-03-02T08:00:00.000Z"], [null, 1, null, false, "2024-03-03T09:30:00.000Z"],
            ],
        })
    );
    assert_eq!(columns(&server, "SELECT * FROM shop WHERE _index = 'shop'"), ["kind", "price", "ts", "units"]);
    assert_eq!(
        rows(&server, "SELECT 1.0 / 0, array_agg(units ORDER BY units) FROM shop"),
        json!([["Infinity", [-5, 1, 2, 7, null]]])
    );
    let csv =
        server.post("/_sql?format=csv", &json!({"query": "SELECT '=1+1' AS \"@a\", 'x,\"y' AS b, NULL AS c, -2 AS d"}));
    assert_eq!(csv, "'@a,b,c,d\n'=1+1,\"x,\"\"y\",,-2\n");
}

#[test]
fn nulls_follow_sql() {
    let server = shop();
    check(&server, "SELECT count(*), count(units), sum(units), count(DISTINCT kind) FROM shop", json!([[5, 4, 5, 3]]));
    check(&server, "SELECT count(*), sum(units), max(price) FROM shop WHERE units > 100", json!([[0, null, null]]));
    check(&server, "SELECT count(*) FROM shop WHERE kind <> 'shoes'", json!([[2]]));
    check(&server, "SELECT count(*) FROM shop WHERE NOT (units > 1 OR price < 20)", json!([[2]]));
    check(&server, "SELECT count(*) FROM shop WHERE kind NOT IN ('a', 'b', 'c', 'd', NULL)", json!([[0]]));
    let with_nan = "(price - 10) / (price - 10)";
    check(
        &server,
        format!("SELECT count({with_nan}), avg({with_nan}), max({with_nan}) FROM shop"),
        json!([[3, 1.0, 1.0]]),
    );
    // A shard would rank the null sum of balls before the negative one of shoes.
    let top = "SELECT kind, sum(units) FROM shop WHERE kind IS NOT NULL GROUP BY kind ORDER BY 2 DESC LIMIT 2";
    check(&server, top, json!([["coats", 1], ["shoes", -3]]));
}

#[test]
fn joins_subqueries_and_windows_work() {
    let server = shop();
    server.bulk("aisles", [json!({"kind": "shoes", "aisleName": "A"}), json!({"kind": "coats", "aisleName": "B"})]);
    let joined =
        "SELECT a.aisleName, sum(s.price) FROM shop s JOIN aisles a USING (kind) GROUP BY AISLENAME ORDER BY 1";
    check(&server, joined, json!([["A", 110.0], ["B", 80.5]]));
    check(&server, "SELECT kind FROM shop WHERE price = (SELECT max(price) FROM shop)", json!([["coats"]]));
    let ranked = "WITH shop AS (SELECT kind, sum(price) AS total FROM shop GROUP BY kind) \
                  SELECT kind, rank() OVER (ORDER BY total DESC) FROM shop WHERE total > 20 ORDER BY 2";
    check(&server, ranked, json!([["shoes", 1], ["coats", 2]]));
    check(&server, "SELECT percentile(50, price), median(price) FROM shop", json!([[55.0, 55.0]]));
    check(
        &server,
        "SELECT approx_count_distinct(kind), approx_percentile_cont(price, 1.0) FROM shop",
        json!([[3, 80.5]]),
    );
}

#[test]
fn explain_says_what_is_pushed_down() {
    let server = shop();
    let top = plan(&server, "SELECT kind, avg(price) FROM shop WHERE units > 0 GROUP BY kind ORDER BY 2 DESC LIMIT 3");
    assert!(
        top.contains("ShardAggregation: table=shop, top=3,") && top.contains(r#"{"range":{"units":{"gte":1}}}"#),
        "{top}"
    );
    assert!(!top.contains("ShardScan") && !top.contains("AggregateExec"), "{top}");
    for key in [
        "date_trunc('day', ts)",
        "PERIOD(2 HOUR)",
        "units / 2",
        "floor(price / 10) * 10",
        "CASE WHEN units < 2 THEN 'few' END",
    ] {
        let grouped = plan(&server, format!("SELECT count(DISTINCT kind), stddev(price) FROM shop GROUP BY {key}"));
        assert!(grouped.contains("ShardAggregation") && !grouped.contains("ShardScan"), "{grouped}");
    }
    let streamed = plan(&server, "SELECT upper(kind), count(*) FROM shop WHERE units > 0 GROUP BY 1");
    assert!(streamed.contains(r#"ShardScan: table=shop, streams=[kind], query={"range""#), "{streamed}");
    let off = plan(&server, json!({"query": "SELECT count(*) FROM shop WHERE units > 0", "pushdown": false}));
    assert!(off.contains(r#"streams=[units], query={"match_all""#), "{off}");
}

#[test]
fn zones_and_parameters_apply() {
    let server = shop();
    let days = "SELECT date_trunc('day', ts), count(*) FROM shop WHERE ts < '2024-03-03' GROUP BY 1 ORDER BY 1";
    let in_berlin = json!([["2024-03-01T00:00:00.000+01:00", 1], ["2024-03-02T00:00:00.000+01:00", 2]]);
    check(&server, json!({"query": days, "time_zone": "Europe/Berlin"}), in_berlin);
    let recent = "SELECT count(*) FROM shop WHERE ts > now() - INTERVAL '1 hour'";
    check(&server, json!({"query": recent, "now": "2024-03-03T10:15:00Z"}), json!([[1]]));
    let count = |condition: &str, params: Value| json!({"query": format!("SELECT count(*) FROM shop WHERE {condition}"), "params": params});
    check(&server, count("kind = ? AND units > ?", json!(["shoes", -6])), json!([[2]]));
    check(&server, count("price > $2 AND price < $1", json!([70, 50.5])), json!([[1]]));
    check(&server, count("kind = $kind", json!({"kind": "x' OR 'a' = 'a"})), json!([[0]]));
    check(&server, count("kind = $kind", json!({"kind": "it''s"})), json!([[0]]));
    assert_eq!(rows(&server, json!({"query": "SELECT ?", "params": ["a''b\\"]})), json!([["a''b\\"]]));
    assert_bad_query(&server, count("kind = $2", json!(["a"])), "no value for [$2]");
}

#[test]
fn patterns_and_aliases_are_tables() {
    let server = Server::start();
    server.bulk("logs-1", [json!({"n": 1, "code": 7, "user": {"id": 3}}), json!({"n": 2, "_doc_count": 10})]);
    server.bulk("logs-2", [json!({"n": 2.5, "code": "x", "ok": true})]);
    server.put("/logs-1/_alias/small", &json!({"filter": {"range": {"n": {"lt": 2}}}}));
    check(
        &server,
        r#"SELECT n, code, ok, user.id FROM "logs-*" ORDER BY n"#,
        json!([[1.0, "7", null, 3], [2.0, null, null, null], [2.5, "x", true, null]]),
    );
    check(
        &server,
        r#"SELECT _index, count(*) FROM "logs-*" WHERE n >= 1.5 GROUP BY 1 ORDER BY 1"#,
        json!([["logs-1", 1], ["logs-2", 1]]),
    );
    check(&server, "SELECT s.n, s.user.* FROM small s", json!([[1, 3]]));
    check(&server, "SELECT user.*, count(*) FROM small GROUP BY user.*", json!([[3, 1]]));
    assert_refused(
        &server,
        "POST /_sql",
        json!({"query": "SELECT * FROM \"nothing*\""}),
        404,
        "no index, alias or metric",
    );
}

#[test]
fn every_type_of_field_is_a_column() {
    let server = Server::start();
    let properties = json!({
        "address": {"type": "ip"}, "big": {"type": "unsigned_long"}, "cost": {"type": "float"}, "exact": {"type": "long"},
        "lower": {"type": "keyword", "normalizer": "lowercase"}, "note": {"type": "text"}, "tags": {"type": "keyword"},
        "scaled": {"type": "scaled_float", "scaling_factor": 10}, "unstored": {"type": "date", "doc_values": false},
    });
    server.put("/all", &json!({"mappings": {"properties": properties}}));
    let document = json!({
        "address": "10.0.0.1", "big": u64::MAX, "cost": 19.99, "exact": i64::MAX, "lower": "ABC", "note": "Disk is full",
        "tags": ["a", "b"], "scaled": 1.26, "unstored": "2024-01-31",
    });
    server.bulk("all", [document, json!({"exact": 1, "tags": "a"})]);
    let shown = json!([
        "10.0.0.1",
        u64::MAX,
        19.99,
        i64::MAX,
        "abc",
        "Disk is full",
        1.3,
        r#"["a","b"]"#,
        "2024-01-31T00:00:00.000Z"
    ]);
    check(&server, "SELECT * FROM \"all\" WHERE exact > 1", json!([shown]));
    for (condition, count) in [
        ("cost = 19.99", 1),
        ("cost > 19.99", 0),
        ("cost IN (1.5, 2.5, 3.5, 19.99)", 1),
        ("lower = 'ABC'", 0),
        ("lower = 'abc'", 1),
        ("scaled = 1.26", 0),
        ("scaled > 1.29", 1),
        ("address = '10.0.0.0/8'", 0),
        ("address > '10.0.0.01'", 1),
        ("big > 9223372036854775807", 1),
        ("exact = 9223372036854775806", 0),
        ("note LIKE '%is%'", 1),
    ] {
        check(&server, format!("SELECT count(*) FROM \"all\" WHERE {condition}"), json!([[count]]));
    }
    assert_eq!(rows(&server, "SELECT count(*) FROM \"all\" WHERE matches(note, 'FULL disk')"), json!([[1]]));
    assert_eq!(rows(&server, "SELECT tags, count(*) FROM \"all\" GROUP BY 1 ORDER BY 1"), json!([["a", 2], ["b", 1]]));
    assert_bad_query(&server, "SELECT upper(tags) FROM \"all\"", "several values of [tags]");
    for join in [
        "\"all\" a JOIN \"all\" b USING (tags)",
        "(\"all\" a LEFT JOIN \"all\" b USING (tags))",
        "\"all\" a NATURAL JOIN \"all\" b",
    ] {
        assert_bad_query(&server, format!("SELECT count(*) FROM {join}"), "several values");
    }
    for pushdown in [true, false] {
        assert_bad_query(&server, json!({"query": "SELECT sum(exact) FROM \"all\"", "pushdown": pushdown}), "64");
    }
}

#[test]
fn sql_only_reads_and_reaches_no_file() {
    let server = shop();
    let file = server.data().join("copied.csv").display().to_string();
    for query in [
        format!("COPY shop TO '{file}'"),
        format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{file}'"),
        "DELETE FROM shop".to_owned(),
        "DROP TABLE shop".to_owned(),
        "WITH a AS (SELECT 1) INSERT INTO shop SELECT * FROM shop".to_owned(),
        "SELECT * INTO other FROM shop".to_owned(),
        "SET datafusion.execution.batch_size = 1".to_owned(),
        "EXPLAIN DELETE FROM shop".to_owned(),
        "SELECT 1; SELECT 2".to_owned(),
        format!("SELECT * FROM read_csv('{file}')"),
        "SELECT nothing FROM shop".to_owned(),
        "SELECT sum(kind) FROM shop".to_owned(),
        "SELECT sum(max(units)) FROM shop".to_owned(),
        "SELECT units / 0 FROM shop".to_owned(),
        "SELEC".to_owned(),
        String::new(),
    ] {
        let answer = server.request("POST", "/_sql", &json!({"query": query}).to_string());
        assert_eq!(answer.status, 400, "{query} gave {answer:?}");
    }
    assert_refused(&server, "POST /_sql", json!({"query": format!("SELECT * FROM '{file}'")}), 404, "no index");
    assert_refused(&server, "POST /_sql", json!({"query": "SELECT 1", "fetch_size": 5}), 400, "[fetch_size]");
    assert!(!server.data().join("copied.csv").exists());
    assert_matches(&server.get("/shop/_count"), &json!({"count": 5}));
}
