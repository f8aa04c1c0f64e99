use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::json::FromJson;
use crate::mapping::FieldType;

fn refusal(query: Value) -> String {
    Query::parse(&query).expect_err("the query should be refused").reason
}

fn string(text: &str) -> Value {
    json!({"query_string": {"query": text, "default_field": "f"}})
}

#[test]
fn refusals_name_what_is_wrong() {
    for (query, reason) in [
        (json!({"fuzzy": {"f": "x"}}), "unknown query [fuzzy]"),
        (json!({"match": {"f": {"query": "x", "fuzziness": 1}}}), "[fuzziness]"),
        (json!({"term": {"f": ["x"]}}), "a string, a number or a boolean"),
        (json!({"terms": {"f": ["x"], "g": ["y"]}}), "exactly one field"),
        (json!({"range": {"f": {"gt": 1, "gte": 2}}}), "only one of"),
        (json!({"match_all": {"boost": -1}}), "not negative"),
        (string("a AND (b OR"), "at character 12"),
        (string("é \"open"), "at character 3"),
        (string("a) b"), "closes nothing"),
        (string("roam~1"), "fuzzy"),
        (string(&"(".repeat(1000)), "levels deep"),
        (string(&("a OR ".repeat(5_000) + "b")), "clauses"),
        (string(&"a".repeat(40_000)), "characters"),
        (json!({"simple_query_string": {"query": "a + b | ".repeat(500)}}), "levels deep"),
    ] {
        let given = refusal(query);
        assert!(given.contains(reason), "[{given}] lacks [{reason}]");
    }
}

#[test]
fn minimum_should_match_counts_clauses() {
    for (rule, optional, required) in [
        ("2", 5, 2),
        ("7", 5, 7),
        ("-2", 5, 3),
        ("-9", 5, 0),
        ("75%", 5, 3),
        ("-25%", 5, 4),
        ("-10%", 5, 5),
        ("3<90%", 3, 3),
        ("2 < -25% 9<-3", 8, 6),
        ("2<-25% 9<-3", 12, 9),
    ] {
        assert_eq!(ShouldMatch::from_json(&json!(rule)).unwrap().required(optional), required, "{rule}");
    }
}

#[test]
fn time_bounds_hold_a_value_of_every_match() {
    let bounds = |query: Value| Query::parse(&query).unwrap().time_bounds(&Field::new("t", FieldType::Date), 0);
    let range = |from: i64, to: i64| json!({"range": {"t": {"gte": from, "lt": to, "format": "epoch_millis"}}});
    assert_eq!(bounds(range(10, 20)), 10..=19);
    assert_eq!(bounds(string("a AND t:{1970-01-01T00:00:01 TO *]")), 2_000..=i64::MAX);
    assert_eq!(bounds(json!({"bool": {"filter": [range(0, 50), range(70, 80)]}})), 70..=79);
    assert_eq!(bounds(json!({"bool": {"should": [range(0, 50), range(70, 80)]}})), 0..=79);
    assert_eq!(bounds(json!({"bool": {"should": range(0, 50), "filter": {"match_all": {}}}})), ALL_TIMES);
    assert_eq!(bounds(json!({"bool": {"must_not": range(0, 50)}})), ALL_TIMES);
}

#[test]
fn lookups_are_replaced_by_their_values() {
    let lookup = json!({"terms": {"user": {"index": "i", "id": 1, "path": "a.b"}}});
    let mut request = json!({"query": {"bool": {"filter": [lookup]}}, "aggs": {"t": {"terms": {"field": "index"}}}});
    let source = json!({"a": [{"b": [1, null]}, {"b": "x", "bc": 3}], "a.b": 2});
    for (lookup, slot) in find_lookups(&mut request).unwrap() {
        *slot = lookup.values(Some(&source));
    }
    assert_eq!(request["query"]["bool"]["filter"][0], json!({"terms": {"user": [1, "x", 2]}}));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn only_fuzziness_fails_a_simple_query_string(text in r#"([ab é+|"*()\\:^/\[\]{}<>=!?-]|AND|OR|TO){0,24}"#) {
        let simple = Query::parse(&json!({"simple_query_string": {"query": text}}));
        prop_assert!(simple.is_ok());
        if let Err(error) = Query::parse(&string(&text)) {
            prop_assert!(error.reason.contains("at character"));
        }
    }
}
