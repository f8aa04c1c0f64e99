//! Paging through a `composite` gives what grouping every document gives, however wide its keys are.

use std::collections::{BTreeMap, BTreeSet};

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::Server;

/// Their keys take from a few bits to a whole word, so that every width of row is used. Segments are sorted by `time`.
const FIELDS: [(&str, &[i64]); 5] = [
    ("time", &[]),
    ("flag", &[0, 1]),
    ("small", &[-3, 0, 1, 2, 5, 9]),
    ("medium", &[-70_000, 4, 5, 1 << 20, 1 << 30]),
    ("huge", &[i64::MIN, -1, 0, 7, i64::MAX]),
];

#[derive(Debug)]
struct Source {
    field: &'static str,
    is_descending: bool,
    is_missing_last: Option<bool>,
}

#[test]
fn pages_add_up_to_every_combination() {
    let (server, mut rng) = (Server::start(), StdRng::seed_from_u64(1));
    server.put(
        "/docs",
        &json!({"settings": {"number_of_shards": 2}, "mappings": {"properties": {"time": {"type": "date"}}}}),
    );
    let docs: Vec<Value> = (0..150).map(|number| random_document(number / 4, &mut rng)).collect();
    for batch in docs.chunks(50) {
        server.bulk("docs", batch.to_vec());
    }
    for case in 0..40 {
        let sources: Vec<Source> = (0..=case % 4).map(|_| Source::random(&mut rng)).collect();
        let expected = group(&docs, &sources);
        let size = expected.len() / 4 + 1;
        assert_eq!(page_through(&server, &sources, size), expected, "{sources:?}");
    }
}

fn random_document(time: i64, rng: &mut StdRng) -> Value {
    let mut values_of = |pool: &[i64]| -> Value {
        (0..rng.random_range(0..=2)).map(|_| pool[rng.random_range(0..pool.len())]).collect()
    };
    FIELDS
        .into_iter()
        .map(|(field, pool)| (field, if pool.is_empty() { json!([time]) } else { values_of(pool) }))
        .collect()
}

/// Each key with its number of documents, in order.
fn group(docs: &[Value], sources: &[Source]) -> Vec<(Vec<Option<i64>>, u64)> {
    let mut counts = BTreeMap::new();
    for doc in docs {
        let keys = sources.iter().fold(vec![Vec::new()], |prefixes, source| {
            let extend = |value| prefixes.iter().map(move |prefix| [&prefix[..], &[value]].concat());
            source.values(doc).into_iter().flat_map(extend).collect()
        });
        keys.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
    }
    let mut groups: Vec<_> = counts.into_iter().collect();
    groups.sort_by_cached_key(|(key, _)| {
        key.iter().zip(sources).map(|(&value, source)| source.rank(value)).collect::<Vec<_>>()
    });
    groups
}

fn page_through(server: &Server, sources: &[Source], size: usize) -> Vec<(Vec<Option<i64>>, u64)> {
    let named: Vec<Value> =
        sources.iter().enumerate().map(|(place, source)| json!({place.to_string(): source.json()})).collect();
    let (mut composite, mut groups) = (json!({"size": size, "sources": named}), Vec::new());
    loop {
        let answer = server.post("/docs/_search?size=0", &json!({"aggs": {"page": {"composite": composite}}}));
        let page = &answer["aggregations"]["page"];
        for bucket in page["buckets"].as_array().unwrap() {
            let key = (0..sources.len()).map(|place| bucket["key"][place.to_string()].as_i64()).collect();
            groups.push((key, bucket["doc_count"].as_u64().unwrap()));
        }
        let Some(after) = page.get("after_key") else { return groups };
        assert_ne!(composite["after"], *after, "paging is stuck");
        composite["after"] = after.clone();
    }
}

impl Source {
    fn random(rng: &mut StdRng) -> Self {
        let (field, _) = FIELDS[rng.random_range(0..FIELDS.len())];
        Self { field, is_descending: rng.random(), is_missing_last: rng.random::<bool>().then(|| rng.random()) }
    }

    fn json(&self) -> Value {
        let mut terms = json!({"field": self.field, "order": if self.is_descending { "desc" } else { "asc" }});
        if let Some(is_last) = self.is_missing_last {
            terms["missing_bucket"] = true.into();
            terms["missing_order"] = if is_last { "last" } else { "first" }.into();
        }
        json!({"terms": terms})
    }

    fn values(&self, doc: &Value) -> BTreeSet<Option<i64>> {
        let values: BTreeSet<_> = doc[self.field].as_array().unwrap().iter().map(Value::as_i64).collect();
        if values.is_empty() && self.is_missing_last.is_some() { [None].into() } else { values }
    }

    fn rank(&self, value: Option<i64>) -> i128 {
        match value.map(i128::from) {
            Some(value) if self.is_descending => -value,
            Some(value) => value,
            None if self.is_missing_last == Some(true) => i128::MAX,
            None => i128::MIN,
        }
    }
}
