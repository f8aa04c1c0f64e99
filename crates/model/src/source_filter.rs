//! The `_source` option: which parts of a document come back.

use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{FromJson, Object, excerpt};
use crate::mapping::child_path;
use crate::pattern::glob_matches;
use crate::{Error, Result, raw};

const MAX_DEPTH: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub enum SourceFilter {
    Everything,
    Nothing,
    Paths { includes: Vec<String>, excludes: Vec<String> },
}

impl SourceFilter {
    pub fn parse(value: &Value) -> Result<Self> {
        match value {
            Value::Bool(wanted) => Ok(if *wanted { Self::Everything } else { Self::Nothing }),
            Value::Object(_) => {
                let mut options = Object::new("_source", value)?;
                let includes = options.optional("includes")?.or(options.optional("include")?);
                let excludes = options.optional("excludes")?.or(options.optional("exclude")?);
                // Elasticsearch's DSL sends this with every search, and no field can hold vectors.
                options.ignore(&["exclude_vectors"]);
                options.finish()?;
                Ok(Self::paths(includes.unwrap_or_default(), excludes.unwrap_or_default()))
            }
            _ => match Vec::<String>::from_json(value) {
                Some(includes) => Ok(Self::paths(includes, Vec::new())),
                None => Err(Error::parsing(format!(
                    "[_source] must be true, false, field names or an object with [includes] and [excludes], not {}",
                    excerpt(value)
                ))),
            },
        }
    }

    /// The filtered JSON, in which numbers keep their spelling.
    pub fn apply(&self, source: &str) -> Result<Option<String>> {
        match self {
            Self::Everything => Ok(Some(source.to_owned())),
            Self::Nothing => Ok(None),
            Self::Paths { includes, excludes } => {
                let mut writer = Writer { includes, excludes, output: String::new() };
                writer.object(source, Place { path: "", included: includes.is_empty(), depth: 0 })?;
                Ok(Some(writer.output))
            }
        }
    }

    fn paths(includes: Vec<String>, excludes: Vec<String>) -> Self {
        if includes.is_empty() && excludes.is_empty() { Self::Everything } else { Self::Paths { includes, excludes } }
    }
}

struct Writer<'a> {
    includes: &'a [String],
    excludes: &'a [String],
    output: String,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    path: &'a str,
    /// Whether this path or one above it is included.
    included: bool,
    depth: usize,
}

impl Writer<'_> {
    /// Like the methods below, writes in any case, and says whether anything inside was kept.
    fn object(&mut self, json: &str, place: Place) -> Result<bool> {
        self.list(['{', '}'], raw::entries(json)?, |writer, (key, value)| {
            let path = child_path(place.path, &key);
            let included = place.included || covers(writer.includes, &path);
            if covers(writer.excludes, &path) || !(included || may_match_below(writer.includes, &path)) {
                return Ok(false);
            }
            writer.output += &serde_json::to_string(&key)?;
            writer.output.push(':');
            Ok(writer.value(value, Place { path: &path, included, ..place })? || included)
        })
    }

    fn value(&mut self, value: &RawValue, place: Place) -> Result<bool> {
        let json = value.get();
        if !json.starts_with(['{', '[']) || (place.included && !may_match_below(self.excludes, place.path)) {
            self.output.push_str(json);
            return Ok(place.included);
        }
        if place.depth == MAX_DEPTH {
            return Err(Error::illegal_argument(format!(
                "[_source] cannot be filtered more than {MAX_DEPTH} levels deep; ask for all of it"
            )));
        }
        let inside = Place { depth: place.depth + 1, ..place };
        match json.starts_with('{') {
            true => self.object(json, inside),
            false => self.list(['[', ']'], raw::items(value)?, |writer, item| writer.value(item, inside)),
        }
    }

    /// Takes back what `write` wrote of each item that it does not keep.
    fn list<T>(
        &mut self,
        [open, close]: [char; 2],
        items: Vec<T>,
        mut write: impl FnMut(&mut Self, T) -> Result<bool>,
    ) -> Result<bool> {
        self.output.push(open);
        let mut kept_any = false;
        for item in items {
            let before = self.output.len();
            if kept_any {
                self.output.push(',');
            }
            match write(self, item)? {
                true => kept_any = true,
                false => self.output.truncate(before),
            }
        }
        self.output.push(close);
        Ok(kept_any)
    }
}

/// Whether a pattern matches `path` or, since a key may hold dots, an object above it.
fn covers(patterns: &[String], path: &str) -> bool {
    let matches = |pattern: &String| {
        glob_matches(pattern, path) || (path.contains('.') && glob_matches(&format!("{pattern}.*"), path))
    };
    patterns.iter().any(matches)
}

fn may_match_below(patterns: &[String], path: &str) -> bool {
    patterns.iter().any(|pattern| {
        let (literal, has_wildcard) =
            pattern.split_once('*').map_or((&**pattern, false), |(literal, _)| (literal, true));
        literal.strip_prefix(path).is_some_and(|rest| rest.starts_with('.'))
            || (has_wildcard && path.starts_with(literal))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn filters_keep_structure_and_spelling() {
        let source = r#"{"a": {"b": 1.50, "c": {"d": 1e3}}, "l": [{"x": 1}, {"y": 2}, 3], "p.q": 4}"#;
        for (filter, expected) in [
            (json!("a.b"), r#"{"a":{"b":1.50}}"#),
            (json!(["*.d", "p"]), r#"{"a":{"c":{"d":1e3}},"p.q":4}"#),
            (json!("l.x"), r#"{"l":[{"x":1}]}"#),
            (json!({"includes": "a", "excludes": "a.*"}), r#"{"a":{}}"#),
            (json!({"excludes": ["a", "l.x", "p"]}), r#"{"l":[{"y":2},3]}"#),
            (json!("a.other"), "{}"),
        ] {
            assert_eq!(SourceFilter::parse(&filter).unwrap().apply(source).unwrap().unwrap(), expected);
        }
    }
}
