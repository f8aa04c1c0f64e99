//! Aggregations by their definitions, over a list of JSON documents.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

type Documents<'a> = [&'a Value];

/// A value as a key. Numbers are multiples of a quarter.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Term {
    Quarters(i64),
    Text(String),
}

pub fn filter<'a>(query: &Value, documents: &Documents<'a>) -> Vec<&'a Value> {
    let (kind, body) = only_entry(query);
    let matches = |document: &&Value| match kind {
        "match_all" => true,
        "term" => document[only_entry(body).0] == *only_entry(body).1,
        _ => document[only_entry(body).0].as_f64() >= only_entry(body).1["gte"].as_f64(),
    };
    documents.iter().copied().filter(matches).collect()
}

/// `index` is every document, where `min_doc_count: 0` finds its keys.
pub fn aggregate(aggs: &Value, documents: &Documents, index: &Documents) -> Map<String, Value> {
    let answer = |aggregation: &Value| {
        let (kind, options) = aggregation.as_object().unwrap().iter().find(|(key, _)| *key != "aggs").unwrap();
        let bucket = |key: Option<Value>, documents: &Documents| {
            let mut bucket = aggregate(&aggregation["aggs"], documents, index);
            bucket.insert("doc_count".into(), documents.len().into());
            bucket.extend(key.map(|key| ("key".into(), key)));
            Value::Object(bucket)
        };
        let keep = |accept: &dyn Fn(&[Term]) -> bool| -> Vec<&Value> {
            documents.iter().copied().filter(|document| accept(&terms_of(document, options))).collect()
        };
        let histogram = |interval: f64| {
            let groups =
                group(documents, options, |term| Term::of(&json!((term.number() / interval).floor() * interval)));
            let shown = groups
                .iter()
                .filter(|(_, documents)| Some(documents.len() as u64) >= options["min_doc_count"].as_u64());
            json!({"buckets": shown.map(|(key, documents)| bucket(Some(key.json()), documents)).collect::<Vec<_>>()})
        };
        match kind.as_str() {
            "terms" => terms(aggregation, documents, index, bucket),
            "histogram" => histogram(options["interval"].as_f64().unwrap()),
            "date_histogram" => {
                histogram(options["fixed_interval"].as_str().unwrap().trim_end_matches("ms").parse().unwrap())
            }
            "range" => {
                let buckets = options["ranges"].as_array().unwrap().iter().map(|range| {
                    let span = range["from"].as_f64().unwrap_or(f64::MIN)..range["to"].as_f64().unwrap_or(f64::MAX);
                    bucket(None, &keep(&|terms| terms.iter().any(|term| span.contains(&term.number()))))
                });
                json!({"buckets": buckets.collect::<Vec<_>>()})
            }
            "filter" => bucket(None, &filter(options, documents)),
            "missing" => bucket(None, &keep(&<[Term]>::is_empty)),
            "top_hits" => top_hits(options, documents),
            _ => metric(kind, documents.iter().flat_map(|document| terms_of(document, options)).collect()),
        }
    };
    aggs.as_object().into_iter().flatten().map(|(name, aggregation)| (name.clone(), answer(aggregation))).collect()
}

fn terms(
    aggregation: &Value,
    documents: &Documents,
    index: &Documents,
    bucket: impl Fn(Option<Value>, &Documents) -> Value,
) -> Value {
    let options = &aggregation["terms"];
    let min_doc_count = options["min_doc_count"].as_u64().unwrap_or(1) as usize;
    let mut groups = group(documents, options, Term::clone);
    if min_doc_count == 0 {
        group(index, options, Term::clone).into_keys().for_each(|key| _ = groups.entry(key).or_default());
    }
    groups.retain(|key, _| !options["exclude"].as_array().is_some_and(|excluded| excluded.contains(&key.json())));
    let total: usize = groups.values().map(Vec::len).sum();

    let criteria = options["order"].as_array().cloned().unwrap_or_else(|| vec![options["order"].clone()]);
    let (path, direction) = only_entry(&criteria[0]);
    let merit = |documents: &Documents| {
        let name = path.split(['>', '.']).next().unwrap();
        let Some(by) = aggregation["aggs"].get(name) else {
            return Some(documents.len() as f64).filter(|_| path == "_count");
        };
        let subs = Value::Object(aggregate(&json!({name: by}), documents, index));
        let found = path.split(['>', '.']).fold(&subs, |value, step| &value[step]);
        found.get("value").or(found.get("doc_count")).unwrap_or(found).as_f64()
    };
    let shown = groups.iter().filter(|(_, documents)| documents.len() >= min_doc_count);
    let mut ranked: Vec<_> = shown.map(|(key, documents)| (merit(documents), key, documents)).collect();
    if criteria.last().unwrap()["_key"] == "desc" {
        ranked.reverse();
    }
    ranked.sort_by(|left, right| absent_last(left.0, right.0, direction));
    ranked.truncate(options["size"].as_u64().unwrap() as usize);
    json!({
        "doc_count_error_upper_bound": 0,
        "sum_other_doc_count": total - ranked.iter().map(|(.., documents)| documents.len()).sum::<usize>(),
        "buckets": ranked.iter().map(|(_, key, documents)| bucket(Some(key.json()), documents)).collect::<Vec<_>>(),
    })
}

fn top_hits(options: &Value, documents: &Documents) -> Value {
    let (field, direction) = only_entry(&options["sort"][0]);
    let key = |document: &Value| {
        let terms = terms_of(document, &json!({"field": field})).into_iter();
        if direction == "asc" { terms.min() } else { terms.max() }
    };
    let mut sorted: Vec<_> = documents.iter().map(|document| (key(document), document["id"].as_i64())).collect();
    sorted.sort_by(|left, right| absent_last(left.0.as_ref(), right.0.as_ref(), direction).then(left.1.cmp(&right.1)));
    let hits: Vec<_> = sorted.iter().take(2).map(|(_, id)| json!({"_source": {"id": id}})).collect();
    json!({"hits": {"total": {"value": documents.len()}, "hits": hits}})
}

fn metric(kind: &str, mut terms: Vec<Term>) -> Value {
    terms.sort();
    if kind == "cardinality" {
        terms.dedup();
        return json!({"value": terms.len()});
    }
    let values: Vec<f64> = terms.iter().map(Term::number).collect();
    let (count, sum) = (values.len(), values.iter().sum::<f64>());
    // Dividing by zero gives NaN, which JSON shows as null.
    let avg = sum / count as f64;
    let mut stats = json!({"count": count, "min": values.first(), "max": values.last(), "sum": sum, "avg": avg});
    match kind {
        "stats" => stats,
        "extended_stats" => {
            stats["variance"] = json!(values.iter().map(|value| (value - avg).powi(2)).sum::<f64>() / count as f64);
            stats
        }
        "percentiles" => {
            let values = json!({"0.0": values.first(), "25.0": values.get(count / 4), "50.0": values.get(count / 2), "100.0": values.last()});
            json!({"values": values})
        }
        "value_count" => json!({"value": count}),
        _ => json!({"value": stats[kind]}),
    }
}

fn group<'a>(
    documents: &Documents<'a>,
    options: &Value,
    key_of: impl Fn(&Term) -> Term,
) -> BTreeMap<Term, Vec<&'a Value>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &document in documents {
        let keys: std::collections::BTreeSet<Term> = terms_of(document, options).iter().map(&key_of).collect();
        keys.into_iter().for_each(|key| groups.entry(key).or_default().push(document));
    }
    groups
}

fn terms_of(document: &Value, options: &Value) -> Vec<Term> {
    match &document[options["field"].as_str().unwrap()] {
        Value::Array(values) if !values.is_empty() => values.iter().map(Term::of).collect(),
        Value::Array(_) | Value::Null => options.get("missing").map(Term::of).into_iter().collect(),
        value => vec![Term::of(value)],
    }
}

fn absent_last<T: PartialOrd>(left: Option<T>, right: Option<T>, direction: &Value) -> Ordering {
    match (left, right) {
        (Some(left), Some(right)) if direction == "asc" => left.partial_cmp(&right).unwrap(),
        (Some(left), Some(right)) => right.partial_cmp(&left).unwrap(),
        (left, right) => left.is_none().cmp(&right.is_none()),
    }
}

fn only_entry(object: &Value) -> (&str, &Value) {
    object.as_object().unwrap().iter().map(|(key, value)| (key.as_str(), value)).next().unwrap()
}

impl Term {
    fn of(value: &Value) -> Self {
        value
            .as_f64()
            .map_or_else(|| Self::Text(value.as_str().unwrap().into()), |number| Self::Quarters((number * 4.0) as i64))
    }

    fn number(&self) -> f64 {
        self.json().as_f64().unwrap()
    }

    fn json(&self) -> Value {
        match self {
            Self::Quarters(quarters) => json!(*quarters as f64 / 4.0),
            Self::Text(text) => json!(text),
        }
    }
}
