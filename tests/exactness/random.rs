//! Random documents and requests. Fields differ in what the engine specialises on: narrow and wide, sorted and not,
//! full, sparse and multi-valued.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Map, Value, json};

const HOUR: i64 = 3_600_000;
const KEYWORDS: [&str; 3] = ["word", "colour", "tags"];
const NUMBERS: [&str; 4] = ["whole", "sizes", "wide", "price"];

pub fn mapping() -> Value {
    let types = [
        ("time", "date"),
        ("born", "date"),
        ("id", "long"),
        ("word", "keyword"),
        ("colour", "keyword"),
        ("tags", "keyword"),
        ("whole", "integer"),
        ("sizes", "short"),
        ("wide", "long"),
        ("price", "double"),
    ];
    json!({"properties": types.into_iter().map(|(name, kind)| (name.to_owned(), json!({"type": kind}))).collect::<Map<_, _>>()})
}

pub fn documents(rng: &mut StdRng, count: i64) -> Vec<Value> {
    let gaps = pick(rng, &[0.0, 0.02, 0.1, 0.6]);
    let document = |id: i64| {
        let mut document = json!({
            "time": id * 100 * HOUR / count + rng.random_range(HOUR..2 * HOUR),
            "born": rng.random_range(-5_100 * HOUR..-5_000 * HOUR),
            "word": format!("w{}", (rng.random::<f64>().powi(2) * 300.0) as u32 * 7 % 300),
            "colour": pick(rng, &["red", "red", "green", "blue", "ż"]),
            "tags": (0..rng.random_range(0..7)).map(|_| format!("t{}", rng.random_range(0..90))).collect::<Vec<_>>(),
            "whole": rng.random_range(-60..60),
            "sizes": (0..rng.random_range(0..4)).map(|_| rng.random_range(-3..12)).collect::<Vec<_>>(),
            "wide": rng.random_range(-70..70_i64) * 1_000_003,
            // Quarters add up exactly, so that ties between sums are ties everywhere.
            "price": f64::from(rng.random_range(-200..400)) / 4.0,
        });
        document.as_object_mut().unwrap().retain(|_, _| !rng.random_bool(gaps));
        document["id"] = id.into();
        document
    };
    (0..count).map(document).collect()
}

pub fn query(rng: &mut StdRng) -> Value {
    match rng.random_range(0..5) {
        0 => json!({"term": {"colour": pick(rng, &["red", "blue"])}}),
        1 => json!({"range": {"whole": {"gte": rng.random_range(-60..60)}}}),
        2 => json!({"range": {"time": {"gte": rng.random_range(1..90) * HOUR}}}),
        _ => json!({"match_all": {}}),
    }
}

pub fn aggregations(rng: &mut StdRng, most_levels: u32) -> Value {
    let mut aggs = json!({"metric": metric(rng)});
    if most_levels > 0 && rng.random_bool(0.25 * f64::from(most_levels + 1)) {
        let mut bucket = bucket(rng);
        let mut subs = aggregations(rng, most_levels - 1);
        if let Some(ranked_by) = bucket["aggs"].get("by") {
            subs["by"] = ranked_by.clone();
        }
        bucket["aggs"] = subs;
        aggs["groups"] = bucket;
    }
    aggs
}

fn metric(rng: &mut StdRng) -> Value {
    let field = pick(rng, &NUMBERS);
    match rng.random_range(0..7) {
        0 => json!({"cardinality": {"field": pick(rng, &[&KEYWORDS[..], &NUMBERS].concat())}}),
        1 => json!({"percentiles": {"field": field, "percents": [0, 25, 50, 100]}}),
        2 => {
            let sort = json!([{pick(rng, &[field, "time", "word"]): pick(rng, &["asc", "desc"])}, {"id": "asc"}]);
            json!({"top_hits": {"size": 2, "sort": sort, "_source": ["id"]}})
        }
        3 => json!({"extended_stats": {"field": field}}),
        4 => json!({"stats": {"field": field, "missing": 5}}),
        _ => json!({pick(rng, &["min", "max", "sum", "avg", "value_count"]): {"field": field}}),
    }
}

fn bucket(rng: &mut StdRng) -> Value {
    let number = pick(rng, &NUMBERS);
    let scale = if number == "wide" { 1_000_000 } else { 1 };
    match rng.random_range(0..12) {
        0 => json!({"histogram": {"field": number, "interval": 25 * scale, "min_doc_count": 1}}),
        1 => json!({"histogram": {"field": "wide", "interval": 100, "min_doc_count": 30}}),
        2 | 3 => {
            let (field, interval) = (pick(rng, &["time", "born"]), pick(rng, &[9 * HOUR, 40 * HOUR, 100]));
            json!({"date_histogram": {"field": field, "fixed_interval": format!("{interval}ms"), "min_doc_count": 2}})
        }
        4 => {
            json!({"range": {"field": number, "ranges": [{"to": 0}, {"from": -2 * scale, "to": 9 * scale}, {"from": 4 * scale}]}})
        }
        5 => json!({"filter": query(rng)}),
        6 => json!({"missing": {"field": number}}),
        _ => terms(rng),
    }
}

fn terms(rng: &mut StdRng) -> Value {
    let field = pick(rng, &[&KEYWORDS[..], &KEYWORDS, &NUMBERS].concat());
    let mut terms =
        json!({"field": field, "size": pick(rng, &[1, 3, 8]), "min_doc_count": pick(rng, &[1, 1, 1, 0, 4])});
    if rng.random_bool(0.2) {
        terms["missing"] = if KEYWORDS.contains(&field) { json!(pick(rng, &["red", "none"])) } else { json!(3) };
    }
    if KEYWORDS.contains(&field) && rng.random_bool(0.2) {
        terms["exclude"] = json!(["w0", "w7", "t1", "green"]);
    }
    let (direction, number) = (pick(rng, &["asc", "desc"]), pick(rng, &NUMBERS));
    let (path, by) = match rng.random_range(0..9) {
        0 => ("_key", None),
        1 | 2 => ("_count", None),
        3 => ("by", Some(json!({"filter": query(rng)}))),
        4 => ("by>inner.sum", Some(json!({"filter": query(rng), "aggs": {"inner": {"stats": {"field": number}}}}))),
        _ => ("by", Some(json!({pick(rng, &["sum", "sum", "avg", "min", "max", "cardinality"]): {"field": number}}))),
    };
    terms["order"] = json!({path: direction});
    json!({"terms": terms, "aggs": by.map_or(json!({}), |by| json!({"by": by}))})
}

fn pick<T: Copy>(rng: &mut StdRng, options: &[T]) -> T {
    *options.choose(rng).unwrap()
}
