//! Estimates of the memory that parsing takes, which is charged before it begins.

use serde_json::Value;

use crate::limits::SMALL_BYTES;

/// What a value of a JSON tree takes beyond its text, with its key and the spare room of its parent.
const BYTES_PER_TREE_VALUE: usize = 128;
const BYTES_PER_PARSED_VALUE: usize = 64;
/// How much a script, a query string or a date format grows when it is compiled.
const CODE_GROWTH: usize = 64;
/// Longer code is refused before it is compiled.
const LONGEST_CODE: usize = 64 << 10;

/// The tree of `json`, which can be fifty times its size.
pub fn of_tree(json: &[u8]) -> usize {
    json.len() + memchr::memchr3_iter(b',', b'[', b'{', json).count() * BYTES_PER_TREE_VALUE
}

/// What a search, or a part of one, becomes when it is parsed.
pub fn of_parsed(json: &Value) -> usize {
    BYTES_PER_PARSED_VALUE
        + match json {
            Value::Array(items) => items.iter().map(of_parsed).sum(),
            Value::Object(members) => members.iter().map(|(key, value)| of_member(key, value)).sum(),
            Value::String(text) => text.len(),
            _ => 0,
        }
}

pub(crate) fn of_code(code: &str) -> usize {
    code.len().min(LONGEST_CODE) * CODE_GROWTH
}

fn of_member(key: &str, value: &Value) -> usize {
    let compiled = match (key, value) {
        ("source" | "inline" | "query" | "format", Value::String(code)) => of_code(code),
        (key, Value::String(code)) if key.ends_with("script") => of_code(code),
        // However short a pattern is, it may be slow to compile. Its size is charged once that is known.
        ("include" | "exclude", Value::String(_)) => SMALL_BYTES,
        _ => 0,
    };
    key.len() + of_parsed(value) + compiled
}
