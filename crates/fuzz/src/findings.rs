//! What the fuzzer has found, and other faults of the same kinds, each with the right answer.

use serde::Serialize;
use serde_json::{Value, json};
use shardfold_model::Result;

use crate::node::NODE;
use crate::targets::states;

// The places of variants in postcard's encoding of states and keys.
const EMPTY: u32 = 0;
const BUCKETS: u32 = 1;
const QUANTILES: u32 = 4;
const HITS: u32 = 5;
const SCRIPTED: u32 = 6;
const SPANNED: u32 = 8;
const INT_KEY: u32 = 1;

fn count(query: Value) -> Value {
    NODE.search("plain", &json!({"query": query})).unwrap()["hits"]["total"]["value"].take()
}

#[test]
fn a_query_string_without_a_word_matches_nothing_wherever_it_stands() {
    let north = json!({"term": {"keyword": "north"}});
    for kind in ["query_string", "simple_query_string"] {
        let string = |text: &str| json!({kind: {"query": text, "fields": ["text"], "default_operator": "and"}});
        for wordless in ["@", "@ -#"].map(string) {
            assert_eq!(count(json!({"bool": {"filter": [north, wordless]}})), 0);
            assert_eq!(count(json!({"bool": {"must": north, "should": wordless, "minimum_should_match": 1}})), 0);
            assert_eq!(count(json!({"bool": {"must_not": wordless}})), 6);
        }
        assert_eq!(count(string("+quick +@ -#")), 2);
    }
}

#[test]
fn a_sum_of_over_64_bits_can_be_read_as_a_value() {
    let body = json!({"query": {"range": {"long": {"gt": 0}}}, "aggs": {"all": {"sum": {"field": "long"}}}});
    assert_eq!(NODE.search("extreme", &body).unwrap()["aggregations"]["all"]["value"], 3.0 * i64::MAX as f64);
}

fn bytes(value: impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(&value).unwrap()
}

/// The answer to `body` if both shards send these hits, this one state, and these costs for a profile.
fn reduced(body: Value, hits: impl Serialize, state: &[u8], costs: &[([u64; 5], u64, [bool; 3])]) -> Result<Value> {
    let answer = [&bytes((hits, 1_usize)), state, &bytes((costs, None::<()>, None::<()>))].concat();
    states::answer(&[format!("S{body}\n").as_bytes(), &answer, &answer].concat())
}

fn rendered(aggregation: Value, state: &[u8]) -> Result<Value> {
    Ok(reduced(json!({"aggs": {"a": aggregation}}), EMPTY, state, &[])?["aggregations"]["a"].take())
}

#[test]
fn counts_in_states_do_not_overflow() {
    let body = json!({"profile": true, "track_total_hits": true, "aggs": {"a": {"terms": {"field": "long"}}}});
    let hits = (HITS, u64::MAX, None::<f32>, 0_usize, 0_usize);
    let bucket = ((INT_KEY, 7_i64), u64::MAX, 0_usize, (u32::MAX, 0.0));
    let cutoffs = (u64::MAX, u32::MAX, u32::MAX, (0_u32, 0.0), 0.0, (INT_KEY, 7_i64));
    let state = bytes((BUCKETS, vec![bucket], Some(cutoffs)));
    let answer = reduced(body, hits, &state, &[([u64::MAX; 5], u64::MAX, [true; 3]); 2]).unwrap();
    assert_eq!(answer["hits"]["total"]["value"], u64::MAX);
    assert_eq!(answer["aggregations"]["a"]["buckets"], json!([{"key": 7, "doc_count": u64::MAX}]));
    assert_eq!(answer["profile"]["aggregations"][0]["time_in_nanos"], u64::MAX);
}

#[test]
fn a_sketch_that_cannot_be_is_refused() {
    let median = |shift: u32, count: u64| {
        let state = bytes((QUANTILES, shift, vec![(0_i64, count)], 0.0, 0.0));
        rendered(json!({"percentiles": {"field": "long", "percents": [50]}}), &state)
    };
    assert_eq!(median(46, 3), Ok(json!({"values": {"50.0": 0.0}})));
    assert!(median(64, 3).is_err());
}

#[test]
fn a_bucket_for_a_filter_that_was_not_given_is_an_error() {
    let matrix = |code: i64| {
        let state = bytes((BUCKETS, vec![((INT_KEY, code), 1_u64, 0_usize, (0_u32, 0.0))], None::<()>));
        rendered(json!({"adjacency_matrix": {"filters": {"all": {"match_all": {}}}}}), &state)
    };
    assert_eq!(matrix(0), Ok(json!({"buckets": [{"key": "all", "doc_count": 2}]})));
    assert!(matrix(1).unwrap_err().reason.contains("not given"));
}

#[test]
fn endlessly_nested_states_do_not_overflow_the_stack() {
    const TUPLE_KEY: u32 = 4;
    const DESCENDING_KEY: u32 = 5;
    const LIST: u32 = 8;
    let one = 1_usize;
    for (start, level) in [
        (Vec::new(), bytes((BUCKETS, one, (INT_KEY, 0_i64), 1_u64, one))),
        (Vec::new(), bytes((SPANNED, 0_i64, 0_i64))),
        (bytes((BUCKETS, one)), bytes((TUPLE_KEY, one))),
        (bytes((BUCKETS, one)), bytes(DESCENDING_KEY)),
        (bytes((SCRIPTED, one, 0_u32)), bytes((LIST, one))),
    ] {
        let refusal = rendered(json!({"max": {"field": "long"}}), &[start, level.repeat(200_000)].concat());
        assert!(refusal.unwrap_err().reason.contains("Serde Deserialization Error"));
    }
}
