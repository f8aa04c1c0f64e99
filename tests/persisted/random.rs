//! Random documents, definitions and questions, in the days around changes of daylight-saving time.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Map, Value, json};

pub const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// 2024-03-10 (New York), 2024-03-31 (Berlin), 2024-04-07 (Lord Howe), 2024-10-27 (Berlin) and the epoch.
const EVENTFUL_DAYS: [i64; 5] = [19_792, 19_813, 19_820, 20_023, 0];
const ZONES: [&str; 6] = ["UTC", "America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "Asia/Kolkata", "-03:00"];

pub fn pick<T: Clone>(rng: &mut StdRng, choices: &[T]) -> T {
    choices.choose(rng).unwrap().clone()
}

pub fn mapping() -> Value {
    let types =
        [("ts", "date"), ("born", "date"), ("id", "long"), ("k", "keyword"), ("tags", "keyword"), ("code", "short")];
    let types = types.into_iter().chain([("n", "long"), ("x", "double"), ("ip", "ip"), ("at", "geo_point")]);
    let mut properties: Map<_, _> = types.map(|(name, kind)| (name.to_owned(), json!({"type": kind}))).collect();
    properties.insert("parts".to_owned(), json!({"type": "nested", "properties": {"size": {"type": "long"}}}));
    json!({"properties": properties})
}

pub fn time(rng: &mut StdRng) -> i64 {
    let time = pick(rng, &EVENTFUL_DAYS) * DAY + rng.random_range(-2 * DAY..2 * DAY);
    time - time.rem_euclid(pick(rng, &[1, 1, HOUR]))
}

/// `id` is unique, and so breaks the ties of hits.
pub fn document(rng: &mut StdRng, id: u64) -> Value {
    let tags: Vec<_> = (0..rng.random_range(0..3)).map(|_| pick(rng, &["red", "green", "blue"])).collect();
    let parts: Vec<_> = (0..rng.random_range(0..3)).map(|_| json!({"size": rng.random_range(0..4)})).collect();
    let mut document = json!({
        "born": time(rng),
        "k": format!("k{}", rng.random_range(0..4) * rng.random_range(0..4)),
        "tags": tags,
        "code": pick(rng, &[200, 200, 404, 500]),
        "n": rng.random_range(-50..1000),
        "x": f64::from(rng.random_range(-400..4000)) / 8.0,
        "ip": format!("10.0.{}.1", rng.random_range(0..4)),
        "at": [rng.random_range(0..20), rng.random_range(40..50)],
        "parts": parts,
    });
    document.as_object_mut().unwrap().retain(|_, _| rng.random_bool(0.9));
    (document["ts"], document["id"]) = (time(rng).into(), id.into());
    document
}

pub fn query(rng: &mut StdRng) -> Value {
    pick(rng, &[json!({"match_all": {}}), json!({"match_all": {}}), json!({"range": {"n": {"gte": 100}}})])
}

/// Always has the groups that [`search`] asks for.
pub fn aggregations(rng: &mut StdRng) -> Value {
    let inner = json!({"code": {"terms": {"field": "code"}, "aggs": {"x": {"stats": {"field": "x"}}, "ids": {"cardinality": {"field": "id"}}}}});
    let mut aggs = level(rng, 2);
    aggs["groups"] = json!({"terms": {"field": "k", "size": 2}, "aggs": inner});
    aggs["mean"] =
        json!({"bucket_script": {"buckets_path": {"sum": "total", "n": "_count"}, "script": "params.sum / params.n"}});
    aggs["total"] = json!({"sum": {"field": "n"}});
    aggs
}

fn level(rng: &mut StdRng, depth: u32) -> Value {
    let one = |place| {
        (format!("a{place}"), if depth > 0 && rng.random_bool(0.6) { buckets(rng, depth) } else { metric(rng) })
    };
    (0..3).map(one).collect()
}

fn metric(rng: &mut StdRng) -> Value {
    let (field, any) = (pick(rng, &["n", "x"]), pick(rng, &["n", "x", "k", "tags", "ip"]));
    let simple =
        pick(rng, &["min", "max", "sum", "avg", "stats", "extended_stats", "percentiles", "median_absolute_deviation"]);
    let choices = [
        json!({simple: {"field": field}}),
        json!({simple: {"field": field, "missing": 7}}),
        json!({"sum": {"script": "doc['id'].value * 2"}}),
        json!({"cardinality": {"field": any}}),
        json!({"cardinality": {"field": "id", "precision_threshold": 5}}),
        json!({"value_count": {"field": any}}),
        json!({"percentile_ranks": {"field": field, "values": [0, 100]}}),
        json!({"weighted_avg": {"value": {"field": "x"}, "weight": {"field": "code"}}}),
        json!({"rate": {"unit": "hour"}}),
        json!({"rate": {"field": field, "unit": "day"}}),
        json!({"geo_bounds": {"field": "at"}}),
        json!({"geo_centroid": {"field": "at"}}),
        json!({"top_metrics": {"metrics": {"field": any}, "sort": {"id": "desc"}}}),
        json!({"top_hits": {"from": rng.random_range(0..2), "size": 2, "sort": [field, "id"], "_source": ["id"]}}),
    ];
    pick(rng, &choices)
}

fn buckets(rng: &mut StdRng, depth: u32) -> Value {
    let (field, size) = (pick(rng, &["k", "tags", "code", "ip", "x"]), rng.random_range(1..4));
    let order = pick(
        rng,
        &[json!({"_count": "desc"}), json!({"_count": "asc"}), json!({"_key": "desc"}), json!({"by": "desc"})],
    );
    let filters = json!({"high": {"range": {"n": {"gt": 500}}}, "red": {"term": {"tags": "red"}}});
    let choices = [
        json!({"terms": {"field": field, "size": size, "order": order}}),
        json!({"terms": {"field": "k", "missing": "none", "exclude": "k0", "min_doc_count": 2}}),
        json!({"multi_terms": {"terms": [{"field": "k"}, {"field": field}], "size": size, "order": order}}),
        json!({"rare_terms": {"field": field, "max_doc_count": size}}),
        json!({"histogram": {"field": "n", "interval": 400}}),
        json!({"date_histogram": {"field": "born", "calendar_interval": "year", "min_doc_count": 1}}),
        json!({"date_histogram": {"field": "ts", "fixed_interval": "7h", "min_doc_count": 2}}),
        json!({"range": {"field": "x", "ranges": [{"to": 100}, {"from": 50}], "keyed": true}}),
        json!({"ip_range": {"field": "ip", "ranges": [{"mask": "10.0.0.0/23"}]}}),
        json!({"filter": filters["red"]}),
        json!({"filters": {"filters": filters, "other_bucket": true}}),
        json!({"adjacency_matrix": {"filters": filters}}),
        json!({"missing": {"field": field}}),
        json!({"geohash_grid": {"field": "at", "precision": 2, "size": size}}),
        json!({"geo_distance": {"field": "at", "origin": [5, 45], "ranges": [{"to": 500_000}]}}),
        json!({"nested": {"path": "parts"}}),
    ];
    let (mut aggregation, mut aggs) = (pick(rng, &choices), level(rng, depth - 1));
    aggs["by"] = json!({"avg": {"field": "n"}});
    if aggregation.get("nested").is_some() {
        aggs =
            json!({"size": {"terms": {"field": "parts.size"}, "aggs": {"up": {"reverse_nested": {}, "aggs": aggs}}}});
    }
    aggregation["aggs"] = aggs;
    aggregation
}

/// The options of a read, and those of the `date_histogram` that it stands for. Half hours tile all of them.
pub fn span(rng: &mut StdRng) -> (Value, Value) {
    let zone = pick(rng, &ZONES);
    let fixed = [("30m", "30m"), ("2h", "2h"), ("1d", "1d"), ("1w", "7d"), ("1month", "30d")];
    let (span, mut histogram) =
        match (pick(rng, &fixed), pick(rng, &["day", "day", "week", "month", "quarter", "year"])) {
            ((span, interval), _) if rng.random_bool(0.4) => (span, json!({"fixed_interval": interval})),
            (_, unit) => (unit, json!({"calendar_interval": unit})),
        };
    (histogram["field"], histogram["time_zone"], histogram["min_doc_count"]) = ("ts".into(), zone.into(), 1.into());
    (json!({"span": span, "time_zone": zone}), histogram)
}

/// Conditions on the groups, and aggregations that regroup them.
pub fn search(rng: &mut StdRng) -> (Value, Value) {
    let conditions = [
        json!({"match_all": {}}),
        json!({"term": {"k": "k0"}}),
        json!({"bool": {"must_not": {"terms": {"code": [404, "500"]}}}}),
        json!({"query_string": {"query": "k:k* AND (code:>=404 OR k:[k2 TO k4])"}}),
        json!({"bool": {"must_not": {"exists": {"field": "k"}}}}),
    ];
    let mut aggs = json!({"mean": {"avg": {"field": "x"}}, "ids": {"cardinality": {"field": "id"}}});
    let levels = [
        json!({"terms": {"field": "k", "size": 3}}),
        json!({"terms": {"field": "code"}}),
        json!({"date_histogram": span(rng).1}),
    ];
    let count = rng.random_range(0..=levels.len());
    for level in levels.sample(rng, count) {
        let mut level = level.clone();
        level["aggs"] = aggs;
        aggs = json!({"level": level});
    }
    (pick(rng, &conditions), aggs)
}
