use serde_json::json;

use super::{assert_refused, read};

#[test]
fn lines_arrays_and_indented_objects_agree() {
    let rows = [
        json!({"n": 1, "at": "2024-01-31T10:00:00Z", "user": {"zip": "00501", "tags": ["a", "]},\"\\"]}}),
        json!({"n": 2.5, "at": null, "items": [{"sku": "NA", "sold": true}, {}]}),
    ];
    let lines = read(".jsonl", format!("{}\n\n{}", rows[0], rows[1]));
    assert_eq!(lines.documents, rows);
    let expected = json!({
        "n": {"type": "double"},
        "at": {"type": "date"},
        "user": {"properties": {"zip": {"type": "keyword"}, "tags": {"type": "keyword"}}},
        "items": {"properties": {"sku": {"type": "keyword"}, "sold": {"type": "boolean"}}},
    });
    assert_eq!(lines.fields, expected);
    for content in [json!(rows).to_string(), format!("{:#}", json!(rows)), format!("{:#}\n{:#}", rows[0], rows[1])] {
        assert_eq!(read("", content), lines);
    }
}

#[test]
fn mixed_values_lose_nothing() {
    let outcome = read(
        ".json",
        r#"{"id": 123456789012345678901234567890, "n": 1, "code": "12", "error": "late"}
           {"id": 2, "n": "2", "code": "13", "error": {"status": 500}}"#,
    );
    let expected = [
        json!({"id": "123456789012345678901234567890", "n": 1, "code": "12", "error_value": "late"}),
        json!({"id": "2", "n": 2, "code": "13", "error": {"status": 500}}),
    ];
    assert_eq!(outcome.documents, expected);
    assert!(outcome.notes[0].contains("--type 'code=long'") && outcome.notes[1].contains("`error_value`"));
}

#[test]
fn a_malformed_row_does_not_stop_the_rest() {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    let lines = read(".json", format!("{{\"a\":\n{{\"a\": 1}}\n[2]\n{deep}\n{{\"a\": 3}}\n"));
    assert_eq!(lines.column("a"), json!([1, 3]));
    assert!(lines.rejections[0].starts_with("line 1: malformed JSON"));
    assert_eq!(lines.rejections[1..], ["line 3: expected a JSON object", "line 4: nested more than 20 levels deep"]);

    let array = read(".json", "[\n {\"a\": 1},\n {\n  \"a\": odd\n },\n 7,\n {\"a\": 3},\n");
    assert_eq!(array.column("a"), json!([1, 3]));
    let expected = [
        "line 3: malformed JSON: expected value near `\"a\": odd`",
        "line 6: expected a JSON object",
        "line 8: the file ends before its array does",
    ];
    assert_eq!(array.rejections, expected);
}

#[test]
fn files_that_are_no_tables_are_refused() {
    assert_refused(".json", "{\"index\":{\"_id\":\"1\"}}\n{\"a\":1}\n", &["_bulk"]);
    assert_refused(".json", json!({"a.".repeat(100_000) + "b": 1}).to_string(), &["line 1", "4096 bytes"]);
    let keys: String = (0..10_001).map(|key| format!("{{\"k{key}\":1}}\n")).collect();
    assert_refused(".json", keys, &["line 10001", "10000 different fields"]);
}

#[test]
fn pythons_nan_and_infinity_are_missing_values() {
    let outcome = read(".jsonl", "{\"a\": NaN, \"b\": \"\\\" NaN\"}\n{\"a\": -Infinity}\n\u{feff}{\"a\": 1.5}\n");
    assert_eq!(outcome.documents, [json!({"a": null, "b": "\" NaN"}), json!({}), json!({"a": 1.5})]);
    assert_eq!((outcome.type_of("a"), outcome.notes.len()), ("double", 1));
}

#[test]
fn rows_inside_a_wrapper_are_pointed_out() {
    assert!(read(".json", r#"{"count": 2, "data": [{"a": 1}, {"a": 2}]}"#).notes[0].contains("each item of `data`"));
}
