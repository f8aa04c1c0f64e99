//! The two worked examples of `docs/aggregations.md`: collect modes, and exact terms beside `shard_size`.

use serde_json::{Value, json};

use crate::support::{Server, assert_matches};

#[test]
fn both_collect_modes_give_the_top_categories_with_their_lowest_price() {
    let server = Server::start();
    let products = [("Shoes", 60), ("Clothing", 80), ("Shoes", 50), ("Sports", 10), ("Sports", 35)];
    server.bulk("products", products.map(|(category, price)| json!({"category": category, "price": price})));
    for mode in ["depth_first", "breadth_first"] {
        let terms = json!({"field": "category.keyword", "size": 2, "collect_mode": mode});
        let aggs = json!({"categories": {"terms": terms, "aggs": {"lowest": {"min": {"field": "price"}}}}});
        let buckets = json!([
            {"key": "Shoes", "doc_count": 2, "lowest": {"value": 50.0}},
            {"key": "Sports", "doc_count": 2, "lowest": {"value": 10.0}},
        ]);
        let answer = server.post("/products/_search", &json!({"aggs": aggs}));
        assert_matches(&answer["aggregations"]["categories"], &json!({"sum_other_doc_count": 1, "buckets": buckets}));
    }
}

#[test]
fn shard_size_reports_its_errors_and_the_default_has_none() {
    let server = Server::start();
    // One index of one shard for each of the example's shards.
    for (index, counts) in [
        ("colours-a", "Blue 25, Red 18, Green 6, Yellow 3, Purple 2, Orange 2, Brown 2, Pink 2, Teal 1"),
        ("colours-b", "Blue 30, Red 25, Orange 17, Maroon 16, Brown 15, Pink 14, Teal 10, White 8, Green 6"),
        ("colours-c", "Blue 45, Green 44, Maroon 36, Brown 30, Purple 29, Pink 28, White 2, Yellow 1"),
    ] {
        let counts = counts.split(", ").map(|pair| pair.split_once(' ').unwrap());
        server.bulk(index, counts.flat_map(|(colour, count)| vec![json!({"colour": colour}); count.parse().unwrap()]));
    }
    let top = |shard_size: Option<u32>| {
        let terms =
            json!({"field": "colour.keyword", "size": 5, "shard_size": shard_size, "show_term_doc_count_error": true});
        server.post("/colours-*/_search", &json!({"aggs": {"top": {"terms": terms}}}))["aggregations"]["top"].take()
    };
    let answer = |bound: u32, others: u32, buckets: [(&str, u32, u32); 5]| -> Value {
        let buckets = buckets
            .map(|(key, count, error)| json!({"key": key, "doc_count": count, "doc_count_error_upper_bound": error}));
        json!({"doc_count_error_upper_bound": bound, "sum_other_doc_count": others, "buckets": buckets})
    };
    let one_round = [("Blue", 100, 0), ("Maroon", 52, 2), ("Green", 50, 15), ("Brown", 47, 0), ("Red", 43, 29)];
    assert_matches(&top(Some(5)), &answer(46, 125, one_round));
    let exact = [("Blue", 100, 0), ("Green", 56, 0), ("Maroon", 52, 0), ("Brown", 47, 0), ("Pink", 44, 0)];
    assert_matches(&top(None), &answer(0, 118, exact));
}
