use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::json;
use shardfold_agg_core::data::{DocSet, Scores, ShardData};
use shardfold_model::ErrorKind;
use shardfold_model::query::Query;

use super::random::{Random, items, mapping};
use super::*;
use crate::shard::tests::{delete, index};

/// Regular and irregular segments, with and without deletes, and the source of each live document by its address.
fn random_shard(random: &mut Random) -> (Fixture, BTreeMap<(usize, u32), Value>) {
    let fixture = Fixture::new(mapping());
    let mut next_id = 0..;
    for (docs, regular, deletes) in
        [(700, true, 0), (400, false, 60), (64, true, 0), (1, false, 5), (1_500, true, 0), (300, false, 0)]
    {
        let mut operations: Vec<_> =
            next_id.by_ref().take(docs).map(|id| index(&id.to_string(), random.document(regular))).collect();
        operations.extend((0..deletes).map(|_| delete(&random.below(next_id.start).to_string())));
        fixture.add_segment(&operations);
    }
    let mut documents = BTreeMap::new();
    for (place, view) in fixture.shard.snapshot().segments.iter().enumerate() {
        for doc in (0..view.segment.max_doc()).filter(|&doc| view.is_live(doc)) {
            let stored = view.segment.document(doc).unwrap();
            if stored.nested.is_empty() {
                documents.insert((place, doc), serde_json::from_str(&stored.source).unwrap());
            }
        }
    }
    (fixture, documents)
}

fn addresses(matches: &[DocSet]) -> Vec<(usize, u32)> {
    let of_segment = |(place, docs): (usize, &DocSet)| {
        std::iter::successors(docs.next_from(0), |doc| docs.next_from(doc + 1))
            .map(|doc| (place, doc))
            .collect::<Vec<_>>()
    };
    matches.iter().enumerate().flat_map(of_segment).collect()
}

#[test]
fn queries_match_what_a_naive_test_does() {
    let mut random = Random(StdRng::seed_from_u64(1));
    let (fixture, documents) = random_shard(&mut random);
    // Keywords are read from postings, unless the cache has room for their columns and they were loaded.
    let caches = [0, PLENTY].map(|bytes| Arc::new(ColumnCache::new(bytes)));
    for round in 0..400 {
        let (json, test) = random.query(round % 3);
        let query = Query::parse(&json).unwrap();
        let expected: Vec<_> =
            documents.iter().filter(|(_, source)| test(source)).map(|(address, _)| *address).collect();
        for cache in &caches {
            let view = fixture.view(cache, MemoryPool::new(PLENTY), None);
            if round == 40 {
                for name in ["kind", "user", "tags"] {
                    view.columns(view.mapping().field(name).unwrap(), &Vec::from_iter(0..view.segments().len()))
                        .unwrap();
                }
            }
            let matches = view.matches(&query, None).unwrap();
            assert!(addresses(&matches) == expected, "{json}");
            assert_eq!(matches.iter().map(DocSet::len).sum::<usize>(), expected.len(), "{json}");
        }
        if let Scores::PerDoc(scores) = fixture.view(&caches[1], MemoryPool::new(PLENTY), None).scores(&query).unwrap()
        {
            assert!(
                expected.iter().all(|&(segment, doc)| (0.0..1e3).contains(&scores[segment][doc as usize])),
                "{json}"
            );
        }
        let times = query.time_bounds(fixture.index.mapping.field("at").unwrap(), 0);
        let is_in_time = |address| items(&documents[address]["at"]).any(|at| times.contains(&at.as_i64().unwrap()));
        assert!(times == (i64::MIN..=i64::MAX) || expected.iter().all(is_in_time), "{json}");
    }
}

#[test]
fn what_is_not_visible_hides_its_nested_objects_too() {
    let mut random = Random(StdRng::seed_from_u64(2));
    let (fixture, documents) = random_shard(&mut random);
    let cache = Arc::new(ColumnCache::new(PLENTY));
    for _ in 0..20 {
        let (visible, test) = random.query(1);
        let view = fixture.view(&cache, MemoryPool::new(PLENTY), Some(visible.clone()));
        let count = |level| view.matches(&Query::MatchAll, level).unwrap().iter().map(DocSet::len).sum::<usize>();
        let shown = || documents.values().filter(|source| test(source));
        assert_eq!(count(None), shown().count(), "{visible}");
        assert_eq!(count(Some("parts")), shown().flat_map(|source| items(&source["parts"])).count(), "{visible}");
    }
}

#[test]
fn a_lenient_query_is_still_held_to_the_limits() {
    let fixture = Fixture::new(mapping());
    let view = fixture.view(&Arc::new(ColumnCache::new(PLENTY)), MemoryPool::new(4 << 20), None);
    for (text, kind) in [
        ("a OR ".repeat(1_000) + "b", ErrorKind::TooManyClauses),
        ("a-".repeat(5_000), ErrorKind::TooManyClauses),
        ("/.{500}/ ".repeat(100), ErrorKind::MemoryBudget),
    ] {
        let query = Query::parse(&json!({"query_string": {"query": text, "lenient": true}})).unwrap();
        assert_eq!(view.matches(&query, None).unwrap_err().kind, kind);
    }
}

#[test]
fn a_time_range_stays_a_range_of_documents() {
    let fixture = Fixture::new(mapping());
    fixture.add_segment(&(0..500).map(|id| index(&id.to_string(), json!({"at": 499 - id}))).collect::<Vec<_>>());
    let view = fixture.view(&Arc::new(ColumnCache::new(PLENTY)), MemoryPool::new(PLENTY), None);
    let query = json!({"bool": {"filter": [{"range": {"at": {"gte": 100}}}, {"range": {"at": {"lt": 300}}}]}});
    assert_eq!(view.matches(&Query::parse(&query).unwrap(), None).unwrap(), [DocSet::Range(100..300)]);
}
