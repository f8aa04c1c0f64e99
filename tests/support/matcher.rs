//! Compares an answer with the part of it that a test expects.
//!
//! Objects may have more keys, arrays must have the same length, whole numbers must be equal and other numbers agree
//! within 1e-9. `"$absent"`, `"$any"` and `"$contains:TEXT"` match what they say; `"$keep:NAME"` stores the value.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Number, Value, json};

const TOLERANCE: f64 = 1e-9;

/// The values that `$keep` stored, as text.
pub type Kept = BTreeMap<String, String>;

#[derive(Debug)]
pub struct Mismatch {
    path: String,
    expected: String,
    actual: String,
}

#[track_caller]
pub fn assert_matches(actual: &Value, expected: &Value) {
    if let Err(mismatch) = compare(actual, expected, &mut Kept::new()) {
        panic!("{mismatch}\nin {actual}");
    }
}

/// Finds the first difference.
pub fn compare(actual: &Value, expected: &Value, kept: &mut Kept) -> Result<(), Mismatch> {
    compare_at("$", Some(actual), expected, kept)
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {}: expected {:.400}, got {:.400}", self.path, self.expected, self.actual)
    }
}

fn compare_at(path: &str, actual: Option<&Value>, expected: &Value, kept: &mut Kept) -> Result<(), Mismatch> {
    let mismatch = |expected: String, actual: String| Err(Mismatch { path: path.to_owned(), expected, actual });
    let Some(actual) = actual else {
        return if expected == "$absent" { Ok(()) } else { mismatch(expected.to_string(), "nothing".to_owned()) };
    };
    let matches = match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            return expected
                .iter()
                .try_for_each(|(key, value)| compare_at(&format!("{path}.{key}"), actual.get(key), value, kept));
        }
        (Value::Array(items), Value::Array(wanted)) => {
            if items.len() != wanted.len() {
                return mismatch(format!("{} items", wanted.len()), format!("{}: {actual}", items.len()));
            }
            return (0..items.len())
                .try_for_each(|at| compare_at(&format!("{path}[{at}]"), items.get(at), &wanted[at], kept));
        }
        (Value::Number(actual), Value::Number(expected)) => numbers_agree(actual, expected),
        (_, Value::String(pattern)) => matches_pattern(actual, pattern, kept),
        _ => actual == expected,
    };
    if matches { Ok(()) } else { mismatch(expected.to_string(), actual.to_string()) }
}

fn matches_pattern(actual: &Value, pattern: &str, kept: &mut Kept) -> bool {
    let text = || actual.as_str().map_or_else(|| actual.to_string(), str::to_owned);
    if let Some(name) = pattern.strip_prefix("$keep:") {
        kept.insert(name.to_owned(), text());
        true
    } else if let Some(part) = pattern.strip_prefix("$contains:") {
        text().contains(part)
    } else {
        pattern == "$any" || (pattern != "$absent" && actual == pattern)
    }
}

fn numbers_agree(actual: &Number, expected: &Number) -> bool {
    if !actual.is_f64() && !expected.is_f64() {
        return actual == expected;
    }
    let (actual, expected) = (actual.as_f64().unwrap(), expected.as_f64().unwrap());
    (actual - expected).abs() <= TOLERANCE * expected.abs().max(1.0)
}

fn difference(actual: Value, expected: Value) -> Option<String> {
    compare(&actual, &expected, &mut Kept::new()).err().map(|mismatch| mismatch.to_string())
}

#[test]
fn objects_may_have_more_keys_but_arrays_no_more_items() {
    assert_eq!(difference(json!({"a": [{"b": 1, "c": 2}], "d": 3}), json!({"a": [{"b": 1}]})), None);
    assert_eq!(difference(json!({"a": [1, 2]}), json!({"a": [1]})).unwrap(), "at $.a: expected 1 items, got 2: [1,2]");
    assert_eq!(difference(json!([{"b": 1}]), json!([{"b": "1"}])).unwrap(), r#"at $[0].b: expected "1", got 1"#);
    assert_eq!(difference(json!({}), json!({"a": null})).unwrap(), "at $.a: expected null, got nothing");
    assert!(difference(json!(1), json!({})).is_some());
}

#[test]
fn floats_are_close_and_whole_numbers_exact() {
    assert_eq!(difference(json!([0.1 + 0.2, 3.0]), json!([0.3, 3])), None);
    assert!(difference(json!(0.300001), json!(0.3)).is_some());
    assert!(difference(json!(9007199254740993_u64), json!(9007199254740992_u64)).is_some());
}

#[test]
fn patterns_match_what_they_say() {
    let actual = json!({"a": null, "b": "no such index"});
    assert_eq!(difference(actual.clone(), json!({"a": "$any", "b": "$contains:such", "c": "$absent"})), None);
    for wrong in [json!({"a": "$absent"}), json!({"c": "$any"}), json!({"b": "$contains:z"}), json!({"c": "$keep:c"})] {
        assert!(difference(actual.clone(), wrong).is_some());
    }
    let mut kept = Kept::new();
    compare(&json!(["x1", 7]), &json!(["$keep:id", "$keep:n"]), &mut kept).unwrap();
    assert_eq!((kept["id"].as_str(), kept["n"].as_str()), ("x1", "7"));
}
