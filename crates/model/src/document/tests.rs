use serde_json::{Value, json};

use super::*;
use crate::ErrorKind;

fn mapping(properties: Value) -> Mapping {
    Mapping::parse(&json!({"properties": properties})).unwrap()
}

fn complete<'a>(mapping: &'a Mapping, source: &'a str) -> Result<Document<'a>> {
    match parse(mapping, "7", source.as_bytes())? {
        Parsed::Complete(document) => Ok(document),
        Parsed::NeedsMapping => panic!("{source} has unmapped fields"),
    }
}

fn shown(values: &[(&Field, Stored)]) -> String {
    let show = |(field, value): &(&Field, Stored)| match value {
        Stored::Int(number) => format!("{}={number}", field.path),
        Stored::Float(number) => format!("{}={number:?}", field.path),
        Stored::Text(text) => format!("{}={text}", field.path),
    };
    values.iter().map(show).collect::<Vec<_>>().join(" ")
}

fn stored(field: &Value, value: &str) -> Result<String> {
    Ok(shown(&complete(&mapping(json!({"f": field})), &format!(r#"{{"f": {value}}}"#))?.values))
}

#[test]
fn values_are_coerced_to_the_type_of_their_field() {
    for (field, value, expected) in [
        (json!({"type": "long"}), r#"[3, "-5.7", [1e3, null], "", 3]"#, "f=-5 f=3 f=3 f=1000"),
        (json!({"type": "long"}), r#""9007199254740993.5""#, "f=9007199254740993"),
        (json!({"type": "long", "null_value": 4}), "null", "f=4"),
        (json!({"type": "unsigned_long"}), "18446744073709551615", "f=9223372036854775807"),
        (json!({"type": "double"}), r#"[0, -0.0, " 5 "]"#, "f=-0.0 f=0.0 f=5.0"),
        (json!({"type": "float"}), "0.1", "f=0.10000000149011612"),
        (json!({"type": "half_float"}), "0.1", "f=0.0999755859375"),
        (json!({"type": "scaled_float", "scaling_factor": 100}), "[-1.125, -0.001]", "f=-1.12 f=0.0"),
        (json!({"type": "boolean"}), r#"[true, "false", ""]"#, "f=0 f=0 f=1"),
        (json!({"type": "keyword"}), r#"["b", 1.50, true, "\u0062"]"#, "f=1.50 f=b f=true"),
        (json!({"type": "keyword", "ignore_above": 2, "normalizer": "lowercase"}), r#"["ÉÉ", "abc"]"#, "f=éé"),
        (
            json!({"type": "text", "fields": {"k": {"type": "keyword"}}}),
            r#"["b", "a", "b"]"#,
            "f=b f=a f=b f.k=a f.k=b",
        ),
        (json!({"type": "date", "format": "epoch_second"}), "1.5", "f=1500"),
        (json!({"type": "ip"}), r#"["1.2.3.4", "::ffff:1.2.3.4"]"#, "f=00000000000000000000ffff01020304"),
        (json!({"type": "geo_point"}), r#"[[0, 0], "0,0"]"#, "f=0 f=0"),
        (json!({"type": "byte", "ignore_malformed": true}), r#"[1, 128, {"a": 1}]"#, "_ignored=f f=1"),
    ] {
        assert_eq!(stored(&field, value).as_deref(), Ok(expected), "{field} {value}");
    }
}

#[test]
fn a_bad_value_is_refused_with_its_field() {
    let immense = format!("\"{}\"", "x".repeat(32_767));
    for (field, value) in [
        (json!({"type": "long"}), "9223372036854775808"),
        (json!({"type": "long"}), "true"),
        (json!({"type": "long", "coerce": false}), r#""5""#),
        (json!({"type": "long", "coerce": false}), "5.5"),
        (json!({"type": "unsigned_long"}), "-1"),
        (json!({"type": "double"}), r#""NaN""#),
        (json!({"type": "float"}), "1e39"),
        (json!({"type": "boolean"}), "1"),
        (json!({"type": "keyword"}), "{}"),
        (json!({"type": "keyword"}), &immense),
        (json!({"type": "date"}), r#""""#),
        (json!({"type": "geo_point"}), "[200, 2]"),
        (json!({"properties": {}}), "5"),
    ] {
        let error = stored(&field, value).unwrap_err();
        assert!(error.kind == ErrorKind::MapperParsing && error.reason.contains("[f]"), "{field}: {error}");
    }
}

#[test]
fn a_bad_document_is_refused() {
    let mapping = mapping(json!({"a": {"type": "long"}, "n": {"type": "nested"}, "o": {"type": "object"}}));
    let deep = |key: &str| format!(r#"{{"{key}": {}1{}}}"#, "[".repeat(9_999), "]".repeat(9_999));
    let deep_objects = format!("{}1{}", r#"{"x":"#.repeat(9_999), "}".repeat(9_999));
    let many_nested = format!(r#"{{"n": [{}{{}}]}}"#, "{},".repeat(10_000));
    let many_fields = Value::from_iter((0..1_000).map(|n| (format!("f{n}"), n))).to_string();
    for source in [
        "",
        "[]",
        r#"{"a": 1} x"#,
        r#"{"a": 1, "a": 2}"#,
        r#"{"x": 1, "x": 2}"#,
        r#"{"_id": "1"}"#,
        r#"{"_doc_count": 0}"#,
        r#"{"a.b": 1}"#,
        r#"{"n.b": 1}"#,
        r#"{"x..y": 1}"#,
        r#"{"x": [1, 2.5]}"#,
        r#"{"x": "\ud800"}"#,
        &deep("a"),
        &deep("o"),
        &deep("x"),
        &deep_objects,
        &many_nested,
        &many_fields,
    ] {
        let error = grow_mapping(&mapping, source.as_bytes()).unwrap_err();
        assert_eq!(error.kind.http_status(), 400, "{source:.40}");
    }
    assert!(parse(&mapping, "1", b"{\"a\": \"\xff\"}").is_err());
}

#[test]
fn the_values_of_a_field_are_adjacent_however_they_arrive() {
    let mapping = mapping(json!({
        "o.a": {"type": "long"}, "o.b": {"type": "keyword", "copy_to": "all"}, "all": {"type": "keyword"}
    }));
    let source = r#"{"all": "x", "o": [{"a": 2, "b": "y"}, {"a": 1, "b": "x"}], "o.a": 0}"#;
    assert_eq!(shown(&complete(&mapping, source).unwrap().values), "o.a=0 o.a=1 o.a=2 o.b=x o.b=y all=x all=y");
}

#[test]
fn nested_objects_follow_those_within_them() {
    let inner = json!({"type": "nested", "properties": {"v": {"type": "long", "copy_to": "top"}}});
    let mapping = mapping(json!({
        "top": {"type": "long"}, "n": {"type": "nested", "properties": {"v": {"type": "long"}, "m": inner}}
    }));
    let document = complete(&mapping, r#"{"n": [{"v": 1, "m": [{"v": 3}, {"v": 2}]}, null, {}]}"#).unwrap();
    let nested: Vec<_> =
        document.nested.iter().map(|object| format!("{}:{}", object.path, shown(&object.values))).collect();
    assert_eq!(nested, ["n.m:n.m.v=3", "n.m:n.m.v=2", "n:n.v=1", "n:"]);
    assert_eq!(shown(&document.values), "top=2 top=3");
}

#[test]
fn a_join_value_names_both_ends() {
    let mapping = mapping(json!({"j": {"type": "join", "relations": {"post": "reply", "reply": "vote"}}}));
    let parent = complete(&mapping, r#"{"j": "post"}"#).unwrap();
    assert_eq!((shown(&parent.values).as_str(), parent.is_child), ("j=post j#post=7", false));
    let middle = complete(&mapping, r#"{"j": {"name": "reply", "parent": 1}}"#).unwrap();
    assert_eq!((shown(&middle.values).as_str(), middle.is_child), ("j=reply j#post=1 j#reply=7", true));
    assert!(complete(&mapping, r#"{"j": "vote"}"#).is_err() && complete(&mapping, r#"{"j": "other"}"#).is_err());
}

#[test]
fn only_a_value_needs_a_mapping() {
    let empty = Mapping::default();
    assert_eq!(grow_mapping(&empty, br#"{"a": null, "b": [[], null], "_doc_count": 2}"#), Ok(None));
    assert!(matches!(parse(&empty, "1", br#"{"a": 1}"#), Ok(Parsed::NeedsMapping)));
}

#[test]
fn an_accepted_document_survives_a_stricter_mapping() {
    let properties = json!({"a": {"type": "long"}, "b": {"type": "long"}, "o": {"type": "object"}});
    let mapping = Mapping::parse(&json!({"dynamic": "strict", "properties": properties})).unwrap();
    let document = parse_accepted(&mapping, "1", br#"{"x": 1, "a": "text", "o": 1, "b": 2}"#).unwrap();
    assert_eq!(shown(&document.values), "b=2");
}
