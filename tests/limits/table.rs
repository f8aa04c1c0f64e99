//! At each limit a request works, and one step past it is refused with its reason.

use std::time::Duration;

use serde_json::{Value, json};

use super::call::Call;
use super::watch::with_cap;
use super::{joined, numbered, wait_until_idle};
use crate::support::Server;

/// Only something that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// What is limited, the most that works, a request of a given size, and the status and some words of its refusal.
type Limit = (&'static str, usize, fn(usize) -> Call, u16, &'static str);

const HTTP: &[Limit] = &[
    ("body", 100 << 20, padded, 413, "100 MB"),
    ("body after gunzip", 100 << 20, |bytes| padded(bytes).gzipped(), 413, "100 MB"),
    ("URL", 8 << 10, |bytes| Call::new(format!("GET /{}*", "a".repeat(bytes - 2)), ""), 400, "URL"),
    (
        "JSON depth",
        127,
        |depth| aggregate(json!({"max": {"field": "n"}, "meta": nest(depth - 4, json!({}), inside)})),
        400,
        "recursion",
    ),
    (
        "filter_path",
        256,
        |keys| Call::new(format!("GET /?filter_path={}", joined(keys, ".", |_| "a".into())), ""),
        400,
        "256",
    ),
    ("_msearch items", 10_000, |items| Call::new("POST /absent/_msearch", "{}\n{}\n".repeat(items)), 400, "10000"),
    ("_mget items", 65_536, |items| Call::new("POST /absent/_mget", json!({"ids": vec!["1"; items]})), 400, "65536"),
];

const SEARCH: &[Limit] = &[
    ("query depth", 32, |depth| query(nest(depth, json!({"match_all": {}}), boosted)), 400, "64 levels"),
    ("query string depth", 64, |depth| words(format!("{}n:1{}", "(".repeat(depth), ")".repeat(depth))), 400, "deep"),
    ("query string", 32_000, |chars| words(format!("key:{}", "a".repeat(chars - 4))), 400, "32000"),
    ("query string chain", 4095, |count| words(joined(count, " OR ", |_| "n:1".into())), 400, "4096 clauses"),
    ("clauses", 4095, |count| query(json!({"bool": {"should": vec![json!({"term": {"n": 1}}); count]}})), 400, "4096"),
    ("terms", 65_536, |count| query(json!({"terms": {"n": vec![1; count]}})), 400, "max_terms_count"),
    ("look-ups", 64, |count| query(json!({"bool": {"should": vec![look_up(); count]}})), 400, "look-ups"),
    ("pattern", 10_000, |chars| regexp("a".repeat(chars)), 400, "10000"),
    ("pattern depth", 50, |depth| regexp(format!("{}a{}", "(".repeat(depth), ")".repeat(depth))), 400, "50 deep"),
    ("compiled pattern", 1, |depth| regexp(format!(".{}", "{999}".repeat(depth))), 400, "too complex"),
    ("window", 10_000, |size| Call::search("a", json!({"size": size})), 400, "max_result_window"),
    ("sorts", 64, |count| Call::search("a", json!({"sort": vec!["n"; count]})), 400, "64"),
    ("fetched fields", 1024, |count| Call::search("a", json!({"fields": vec!["n"; count]})), 400, "1024"),
    ("scroll time", 24, |hours| Call::new(format!("POST /a/_search?scroll={hours}h"), ""), 400, "max_keep_alive"),
    ("aggregation depth", 50, |depth| aggregate(nest(depth - 1, max(), below_filter)), 400, "50 deep"),
    ("aggregations", 10_000, |count| Call::search("a", json!({"aggs": numbered("m", count, |_| max())})), 400, "10000"),
    ("buckets", 65_535, buckets, 503, "max_buckets"),
    ("top_hits", 100, |size| aggregate(json!({"top_hits": {"size": size}})), 400, "100"),
    ("script", 65_535, |bytes| script(format!("1{}", " ".repeat(bytes - 1))), 400, "65535"),
    ("script depth", 46, |depth| script(format!("{}1{}", "(".repeat(depth), ")".repeat(depth))), 400, "nest"),
    ("script chain", 129, |count| script(joined(count, "+", |_| "1".into())), 400, "script"),
];

const STORAGE: &[Limit] = &[
    ("id", 512, |bytes| Call::new(format!("PUT /b/_doc/{}", "i".repeat(bytes)), "{}"), 400, "512"),
    ("keyword", 32_766, |bytes| Call::new("POST /b/_doc", json!({"key": "k".repeat(bytes)})), 400, "32766"),
    ("fields", 1000, |count| Call::new("POST /fields/_doc", numbered("f", count, |_| json!(1))), 400, "1000"),
    (
        "object depth",
        20,
        |depth| Call::new(format!("POST /depth-{depth}/_doc"), nest(depth, json!(1), inside)),
        400,
        "20",
    ),
    (
        "array depth",
        32,
        |depth| Call::new("POST /b/_doc", json!({"n": nest(depth, json!(1), |it| json!([it]))})),
        400,
        "32",
    ),
    (
        "nested objects",
        10_000,
        |count| Call::new("POST /b/_doc", json!({"parts": vec![json!({}); count]})),
        400,
        "10000",
    ),
    ("shards", 1024, shards_in_template, 400, "1024"),
];

#[cfg(feature = "sql")]
const SQL: &[Limit] = &[
    ("SQL text", 1 << 20, |bytes| Call::sql(format!("SELECT '{}' AS a", "a".repeat(bytes - 14))), 400, "1048576"),
    (
        "SQL depth",
        46,
        |depth| Call::sql(format!("SELECT {}1{}", "(".repeat(depth), ")".repeat(depth))),
        400,
        "recursion",
    ),
    ("SQL chain", 500, |count| Call::sql(format!("SELECT {} AS a", joined(count, "+", |_| "1".into()))), 400, "chain"),
    ("SQL unions", 500, |count| Call::sql(joined(count, " UNION ALL ", |_| "SELECT 1".into())), 400, "500"),
    ("SQL columns", 2000, |count| Call::sql(format!("SELECT {}", joined(count, ",", |n| n.to_string()))), 400, "2000"),
    ("SQL doubling", 14, |depth| Call::sql(doubling(depth)), 400, "terms"),
    ("SQL cube", 12, |keys| Call::sql(cube(keys)), 400, "CUBE"),
];

#[test]
fn each_limit_admits_its_figure_and_refuses_more() {
    let server = Server::start_with(&["--memory", "1g"]);
    let fields = json!({"n": {"type": "long"}, "key": {"type": "keyword"}, "parts": {"type": "nested"}});
    for index in ["/a", "/b"] {
        server.put(index, &json!({"mappings": {"properties": fields}}));
    }
    server.put("/a/_doc/1?refresh", &json!({"n": 1, "key": "a"}));
    let limits = [HTTP, SEARCH, STORAGE].concat();
    #[cfg(feature = "sql")]
    let limits = [&limits, SQL].concat();

    let mut faults = Vec::new();
    with_cap(&[server.id()], 1000, || {
        for (name, most, request, status, words) in limits {
            let [within, past] = [most, most + 1].map(|size| request(size).send(&server, PATIENCE));
            if !within.as_ref().is_ok_and(|answer| answer.status < 300) {
                faults.push(format!("{name} at {most}: {within:?}"));
            }
            if !past.as_ref().is_ok_and(|answer| answer.status == status && answer.start.contains(words)) {
                faults.push(format!("{name} past {most}: {past:?}"));
            }
        }
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    server.delete("/_search/scroll/_all");
    wait_until_idle(&server);
}

/// A parser that recursed before it counted would overflow its stack, which ends the process.
#[test]
fn input_far_past_a_depth_is_refused() {
    let server = Server::start_with(&["--memory", "1g"]);
    server.put("/a/_doc/1?refresh", &json!({"n": 1, "key": "a"}));
    let (arrays, objects) =
        ("[".repeat(30_000) + &"]".repeat(30_000), r#"{"a":"#.repeat(30_000) + "1" + &"}".repeat(30_000));
    let mut calls = vec![
        Call::new("POST /_search", &objects),
        Call::new("POST /a/_doc", &objects),
        Call::new("POST /a/_doc", format!(r#"{{"n": {arrays}}}"#)),
        Call::new("POST /a/_doc", json!({"a.".repeat(30_000) + "a": 1})),
        Call::new("POST /a/_update/1", format!(r#"{{"doc": {objects}}}"#)),
        Call::new("PUT /a/_mapping", json!({"properties": {"a.".repeat(30_000) + "a": {"type": "long"}}})),
        Call::new(
            "PUT /_rules/r",
            json!({"index": "a", "time_field": "t", "window": "1m", "condition": "(".repeat(30_000)}),
        ),
        regexp(format!("a{}", "?".repeat(9000))),
    ];
    calls.extend(["(", "a:(", "-("].map(|open| words(open.repeat(10_000))));
    calls.extend(
        ["(", "[", "{", "-", "!", "(int)", "1?1:", "a=", "if(a)"].map(|open| script(open.repeat(10_000) + "1")),
    );
    calls.extend(["+1", ".a", "[0]", "?:1", "&&true"].map(|link| script("params".to_owned() + &link.repeat(10_000))));
    #[cfg(feature = "sql")]
    {
        let nested = ["(", "- ", "NOT ", "abs(", "(SELECT ", "CASE WHEN ", "1 FROM ("];
        calls.extend(nested.map(|open| Call::sql(format!("SELECT {}1", open.repeat(2000)))));
        let chained = ["+1", "::int", " IS NULL", "[1]", " UNION SELECT 1"];
        calls.extend(chained.map(|link| Call::sql(format!("SELECT 1{}", link.repeat(2000)))));
        calls.push(Call::sql(format!("SELECT n{} FROM a", " BETWEEN 0 AND 1".repeat(60))));
        calls.push(Call::sql(format!("SELECT {}n{} FROM a", "coalesce(".repeat(30), ", n)".repeat(30))));
        calls.push(Call::sql("WITH RECURSIVE t AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM t) SELECT * FROM t"));
        calls.push(Call::sql("SELECT * FROM generate_series(1, 1000000000000)"));
        calls.push(Call::sql("SELECT string_agg(key, '') OVER (ORDER BY n) FROM a"));
    }
    with_cap(&[server.id()], 1000, || {
        for (place, call) in calls.iter().enumerate() {
            let outcome = call.send(&server, PATIENCE);
            assert!(outcome.as_ref().is_ok_and(|answer| answer.status == 400), "call {place}: {outcome:?}");
        }
    });
}

/// These have settings, which spare the test thousands of shards.
#[test]
fn shards_and_scrolls_are_counted() {
    let server = Server::start();
    let settings = json!({"cluster.max_shards_per_node": 3, "search.max_open_scroll_context": 3});
    server.put("/_cluster/settings", &json!({"transient": settings}));
    let send = |line: String| Call::new(line, "").send(&server, PATIENCE).unwrap();

    let [.., last, past] = [1, 2, 3, 4].map(|number| send(format!("PUT /index-{number}")));
    assert!(last.status == 200 && past.status == 400 && past.start.contains("max_shards_per_node"), "{past:?}");
    let [.., last, past] = [(); 4].map(|()| send("POST /_search?scroll=1h".into()));
    assert!(last.status == 200 && past.status == 429 && past.has_retry_after, "{past:?}");
}

fn nest(depth: usize, innermost: Value, wrap: fn(Value) -> Value) -> Value {
    (0..depth).fold(innermost, |inner, _| wrap(inner))
}

fn inside(inner: Value) -> Value {
    json!({"o": inner})
}

/// A boost is a level of its own.
fn boosted(inner: Value) -> Value {
    json!({"constant_score": {"filter": inner, "boost": 2}})
}

fn below_filter(inner: Value) -> Value {
    json!({"filter": {"match_all": {}}, "aggs": {"a": inner}})
}

fn max() -> Value {
    json!({"max": {"field": "n"}})
}

fn look_up() -> Value {
    json!({"terms": {"n": {"index": "a", "id": "1", "path": "n"}}})
}

fn padded(bytes: usize) -> Call {
    let bulk = "{\"delete\": {\"_id\": \"absent\"}}\n";
    Call::new("POST /b/_bulk", " ".repeat(bytes - bulk.len()) + bulk)
}

fn query(query: Value) -> Call {
    Call::search("a", json!({"query": query}))
}

fn words(text: String) -> Call {
    query(json!({"query_string": {"query": text}}))
}

fn regexp(pattern: String) -> Call {
    query(json!({"regexp": {"key": pattern}}))
}

fn aggregate(aggregation: Value) -> Call {
    Call::search("a", json!({"aggs": {"a": aggregation}}))
}

fn script(source: String) -> Call {
    aggregate(json!({"max": {"script": source}}))
}

fn buckets(count: usize) -> Call {
    aggregate(json!({"histogram": {"field": "n", "interval": 1, "extended_bounds": {"min": 1, "max": count}}}))
}

fn shards_in_template(count: usize) -> Call {
    let template = json!({"index_patterns": ["unused"], "template": {"settings": {"number_of_shards": count}}});
    Call::new("PUT /_index_template/t", template)
}

#[cfg(feature = "sql")]
fn doubling(depth: usize) -> String {
    let steps = joined(depth, "", |n| format!(", t{} AS (SELECT n + n AS n FROM t{n})", n + 1));
    format!("WITH t0 AS (SELECT n FROM a){steps} SELECT * FROM t{depth}")
}

#[cfg(feature = "sql")]
fn cube(keys: usize) -> String {
    format!("SELECT count(*) FROM a WHERE false GROUP BY CUBE({})", joined(keys, ", ", |n| format!("n + {n}")))
}
