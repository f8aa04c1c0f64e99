//! Small requests that ask for as much memory or time as they can, and the data that they need. Those that are
//! called endless may fit in memory, and run until their client gives up.

use serde_json::{Value, json};

use super::call::Call;
use super::numbered;
use crate::support::Client;

const START_MILLIS: usize = 1_700_000_000_000;

pub fn load(client: &Client, documents: usize) {
    let settings = json!({"number_of_shards": 4, "number_of_replicas": 0});
    let [keyword, long, date, text] = ["keyword", "long", "date", "text"].map(|name| json!({"type": name}));
    let fields = json!({"key": keyword, "tag": keyword, "n": long, "ts": date, "text": text});
    for index in ["/events", "/large", "/written"] {
        client.put(index, &json!({"settings": settings, "mappings": {"dynamic": false, "properties": fields}}));
    }
    let event = |n: usize| {
        let (key, tag) = (format!("{:064b}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)), format!("t{}", n % 100));
        json!({"key": key, "tag": tag, "n": n, "ts": START_MILLIS + n * 10_000, "text": "a b c"})
    };
    for start in (0..documents).step_by(10_000) {
        client.bulk("events", (start..documents.min(start + 10_000)).map(event));
    }
    client.put("/large/_doc/text", &json!({"text": "a ".repeat(100_000), "rest": "a".repeat(2_000_000)}));
    client.put("/large/_doc/values?refresh", &json!({"values": vec![0; 500_000]}));
    client.post("/large/_refresh", &json!({}));
    let states = json!({"tag": {"terms": {"field": "tag"}, "aggs": {"p": {"percentiles": {"field": "n"}}}}});
    client.put("/_persisted/v/t", &json!({"index": "events", "time_field": "ts", "interval": "1h", "aggs": states}));
    client.post("/_persisted/v/t/_run", &json!({}));
    let rule = json!({
        "index": "events", "time_field": "ts", "group_by": ["key"], "window": "1h", "every": "1m", "enabled": false,
        "metrics": {"total": {"function": "sum", "field": "n"}}, "condition": "total >= 0",
    });
    client.put("/_rules/r", &rule);
}

pub fn requests() -> Vec<(&'static str, Call)> {
    let mut all = [aggregations(), searches(), documents()].into_iter().flatten().collect::<Vec<_>>();
    #[cfg(feature = "sql")]
    all.extend(queries());
    all.sort_by_key(|(name, _)| *name);
    all
}

fn aggregations() -> Vec<(&'static str, Call)> {
    let many = |count, one: Value| numbered("a", count, |_| one.clone());
    let terms = |field, below: Value| json!({"terms": {"field": field, "size": 2_000_000_000}, "aggs": below});
    let gaps = |below: Value| {
        let bounds = json!({"min": 0, "max": 60_000});
        json!({"histogram": {"field": "n", "interval": 1, "min_doc_count": 0, "extended_bounds": bounds}, "aggs": below})
    };
    let metric = |map: &str| {
        let scripts = json!({"init_script": "state.a = []", "map_script": map, "combine_script": "state.a", "reduce_script": "1"});
        json!({"scripted_metric": scripts})
    };
    let exact = json!({"cardinality": {"field": "key", "precision_threshold": 40_000}});
    let filters = json!({"filters": {"filters": vec![json!({"exists": {"field": "n"}}); 5000]}});
    let doubling = "String s = 'a'; for (int i = 0; i < 40; i++) { s += s } return s.length()";
    let long_script = format!("long a = 0; {} return a", "a+=1;".repeat(12_000));
    [
        ("bucket explosion", many(1, terms("key", many(50, terms("n", many(1, terms("tag", json!({})))))))),
        ("gaps in gaps", many(1, gaps(many(1, gaps(json!({})))))),
        ("metrics in gaps", many(1, gaps(many(1000, json!({"extended_stats": {"field": "n"}}))))),
        ("milliseconds", many(100, json!({"date_histogram": {"field": "ts", "fixed_interval": "1ms"}}))),
        ("top hits", many(1, terms("tag", many(200, json!({"top_hits": {"size": 100}}))))),
        ("distinct counts", many(1, terms("tag", many(2000, exact)))),
        ("percentiles", many(1, terms("key", many(500, json!({"percentiles": {"field": "n"}}))))),
        ("endless filters", json!({"a": {"filters": filters["filters"], "aggs": {"b": filters}}})),
        ("include patterns", many(3000, json!({"terms": {"field": "key", "include": "(.{40}){40}"}}))),
        ("endless script", many(1, json!({"max": {"script": "int a = 0; while (a < 2000000) { a++ } return a"}}))),
        ("script doubles a string", many(1, json!({"max": {"script": doubling}}))),
        ("script hoards", many(1, metric("for (int i = 0; i < 9999; i++) { state.a.add([i]) }"))),
        ("script sources", many(100, json!({"max": {"script": long_script}}))),
    ]
    .map(|(name, aggregations)| (name, Call::search("events", json!({"size": 0, "aggs": aggregations}))))
    .into()
}

fn searches() -> Vec<(&'static str, Call)> {
    let any = |count, one: Value| json!({"query": {"bool": {"should": vec![one; count]}}});
    let highlight = json!({"fields": {"text": {}}, "number_of_fragments": 0, "post_tags": ["x".repeat(100_000)]});
    let look_up = json!({"terms": {"n": {"index": "large", "id": "values", "path": "values"}}});
    let lists = any(8, json!({"terms": {"n": vec![0; 60_000]}}));
    let times = json!({"start": START_MILLIS, "end": START_MILLIS + 10_000_000_000_usize});
    let hit = json!({"top_hits": {"size": 2}});
    vec![
        ("regexes", Call::search("events", any(4000, json!({"regexp": {"key": "(.{40}){40}"}})))),
        ("endless regexes", Call::search("events", any(4000, json!({"regexp": {"key": ".*1.{30}0"}})))),
        ("query strings", Call::search("events", any(200, json!({"query_string": {"query": "a ".repeat(4000)}})))),
        ("look-ups", Call::search("events", any(64, look_up))),
        ("highlights", Call::search("large", json!({"query": {"match": {"text": "a"}}, "highlight": highlight}))),
        ("large hits", Call::search("large", json!({"aggs": numbered("a", 5000, |_| hit.clone())}))),
        ("many fields", Call::search("events", json!({"size": 10_000, "docvalue_fields": vec!["*"; 1024]}))),
        ("scrolls", Call::new("POST /events/_search?scroll=1s&size=10000", lists)),
        ("endless _msearch", Call::new("POST /events/_msearch?pretty", "{}\n{\"size\": 10000}\n".repeat(10_000))),
        ("persisted read", Call::new("POST /_persisted/v/t/_read?format=rows", json!({"start": 0, "span": "1h"}))),
        ("rule backtest", Call::new("POST /_rules/r/_test", times)),
    ]
}

fn documents() -> Vec<(&'static str, Call)> {
    let bulk = |path: &str, action: Value, document: Value, count| {
        Call::new(format!("POST {path}"), format!("{action}\n{document}\n").repeat(count))
    };
    let (index, update) = (json!({"index": {"_id": "1"}}), json!({"update": {"_id": "text"}}));
    let nameless = format!("/{}/_bulk", "A".repeat(8000));
    vec![
        ("bulk of tiny documents", bulk("/written/_bulk?pretty", index.clone(), json!({}), 100_000)),
        ("bulk of tiny values", bulk("/written/_bulk", index.clone(), json!({"n": vec![0; 30_000]}), 1500).gzipped()),
        ("bulk of refusals", bulk(&nameless, index, json!({}), 200_000)),
        ("bulk of updates", bulk("/large/_bulk?_source=true", update, json!({"doc": {}}), 10_000)),
        ("bulk of new fields", bulk("/wide/_bulk", json!({"index": {}}), numbered("f", 50_000, |_| json!(1)), 10)),
        ("_mget", Call::new("POST /large/_mget", json!({"ids": vec!["text"; 60_000]}))),
        ("pretty values", Call::new("POST /large/_mget?pretty", json!({"ids": vec!["values"; 40]}))),
        ("tree", Call::new("POST /_search", format!("[{}0]", "0,".repeat(2_000_000)))),
    ]
}

#[cfg(feature = "sql")]
fn queries() -> Vec<(&'static str, Call)> {
    use super::joined;

    let literal = format!("'{}'", "x".repeat(200_000));
    let repeats = joined(300, ", ", |n| format!("repeat(key, {}) AS c{n}", 100 + n));
    let steps = joined(400, "", |n| format!(", t{} AS (SELECT n + 1 AS n FROM t{n})", n + 1));
    [
        ("SQL sorted cross join", "SELECT a.key, b.key FROM events a, events b ORDER BY a.n + b.n".to_owned()),
        ("SQL endless join", "SELECT count(*) FROM events a, events b, events c WHERE a.n + b.n + c.n < 0".into()),
        ("SQL endless wide join", "SELECT a.text, b.n FROM large a, events b".into()),
        ("SQL endless literals", format!("SELECT {literal} AS a, n FROM events")),
        ("SQL endless subquery", "SELECT (SELECT max(text) FROM large), n FROM events".into()),
        ("SQL endless repeats", format!("SELECT {repeats} FROM events")),
        (
            "SQL endless concatenation",
            format!("SELECT concat({}) AS a FROM events", joined(2000, ", ", |_| "key".into())),
        ),
        ("SQL window", "SELECT a.key, count(*) OVER () FROM events a, events b".into()),
        ("SQL distinct", "SELECT count(DISTINCT a.key || b.key), median(a.n + b.n) FROM events a, events b".into()),
        (
            "SQL endless gaps",
            "SELECT datetime, sum(n) FROM events GROUP BY PERIOD(1 MILLISECOND, LINEAR) ORDER BY 2".into(),
        ),
        ("SQL endless planning", format!("WITH t0 AS (SELECT n FROM events){steps} SELECT * FROM t400 WHERE n > 0")),
        ("SQL list", format!("SELECT n FROM events WHERE n + 1 IN ({})", joined(140_000, ",", |n| n.to_string()))),
    ]
    .map(|(name, query)| (name, Call::sql(query)))
    .into()
}
