//! A hit that is one nested object of its document.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use shardfold_model::{Error, Result};

/// The way from a document's root to one nested object: at each level, its full path and its place among its siblings.
#[derive(Clone, Copy)]
pub struct NestedPlace<'a>(pub &'a [(String, u32)]);

impl<'a> NestedPlace<'a> {
    /// `None` for the document itself.
    pub fn path(self) -> Option<&'a str> {
        self.0.last().map(|(path, _)| path.as_str())
    }

    /// The `_nested` member.
    pub fn identity(self) -> Option<Value> {
        self.steps().rev().fold(None, |inner, (field, offset)| match inner {
            Some(inner) => Some(json!({"field": field, "offset": offset, "_nested": inner})),
            None => Some(json!({"field": field, "offset": offset})),
        })
    }

    /// A document that holds nothing but this object, so that full paths still find its fields.
    pub fn isolate(self, source: String) -> Result<String> {
        let Some(path) = self.path() else { return Ok(source) };
        let mut object: &RawValue = serde_json::from_str(&source)?;
        for (field, offset) in self.steps() {
            let found = objects_at(object, field)?.into_iter().nth(offset as usize);
            object =
                found.ok_or_else(|| Error::internal(format!("a hit's source lacks object {offset} of [{field}]")))?;
        }
        Ok(path.rsplit('.').fold(object.get().to_owned(), |inner, key| format!("{{{}:{inner}}}", Value::from(key))))
    }

    /// The object within an isolated document, of which a filter may have left nothing.
    pub fn extract(self, isolated: String) -> Result<Box<RawValue>> {
        let isolated = RawValue::from_string(isolated)?;
        let Some(path) = self.path() else { return Ok(isolated) };
        let object = objects_at(&isolated, path)?.first().map_or("{}", |object| object.get());
        Ok(RawValue::from_string(object.to_owned())?)
    }

    /// Each level's path below the level around it.
    fn steps(self) -> impl DoubleEndedIterator<Item = (&'a str, u32)> {
        self.0.iter().enumerate().map(move |(level, (path, offset))| {
            let outer = level.checked_sub(1).map_or(0, |outer| self.0[outer].0.len() + 1);
            (path.get(outer..).unwrap_or(path), *offset)
        })
    }
}

/// The objects at `path` in the order of the source, whose keys may hold dots. Numbers keep their spelling.
fn objects_at<'a>(json: &'a RawValue, path: &str) -> Result<Vec<&'a RawValue>> {
    let mut found = Vec::new();
    let mut pending = vec![(json, path)];
    while let Some((json, path)) = pending.pop() {
        match json.get().as_bytes().first() {
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(json.get())?;
                pending.extend(items.into_iter().map(|item| (item, path)));
            }
            Some(b'{') if path.is_empty() => found.push(json),
            Some(b'{') => {
                let members: BTreeMap<String, &RawValue> = serde_json::from_str(json.get())?;
                pending.extend(members.into_iter().filter_map(|(key, inner)| Some((inner, path_below(path, &key)?))));
            }
            _ => {}
        }
    }
    // All are slices of one text.
    found.sort_unstable_by_key(|object| object.get().as_ptr());
    Ok(found)
}

/// What is left of `path` after `key`, if it starts with that key.
pub fn path_below<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(key)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_an_object_through_arrays_dotted_keys_and_nulls() {
        let source =
            r#"{"a": [{"b": {"c.d": {"n": 1}}}, {"b": [null, {"c.d": [{"n": 2}], "c": {"d": {"n": 3.10}}}]}]}"#;
        let steps = [("a.b".to_owned(), 1), ("a.b.c.d".to_owned(), 1)];
        let place = NestedPlace(&steps);
        let isolated = place.isolate(source.to_owned()).unwrap();
        assert_eq!(isolated, r#"{"a":{"b":{"c":{"d":{"n": 3.10}}}}}"#);
        assert_eq!(place.extract(isolated).unwrap().get(), r#"{"n": 3.10}"#);
        assert_eq!(
            place.identity(),
            Some(json!({"field": "a.b", "offset": 1, "_nested": {"field": "c.d", "offset": 1}}))
        );
    }
}
