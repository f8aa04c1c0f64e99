//! `terms` queries whose values lie in another document.

use serde_json::Value;

use crate::Result;
use crate::json::Object;

#[derive(Debug, Clone, PartialEq)]
pub struct TermsLookup {
    pub index: String,
    pub id: String,
    pub path: String,
    pub routing: Option<String>,
}

/// Every look-up in a request, each with the place that its [`TermsLookup::values`] must fill before parsing.
pub fn find_lookups(request: &mut Value) -> Result<Vec<(TermsLookup, &mut Value)>> {
    let mut lookups = Vec::new();
    let mut pending = vec![(request, false)];
    while let Some((value, is_terms)) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items.iter_mut().map(|item| (item, false))),
            Value::Object(entries) => {
                for (key, inner) in entries {
                    if is_terms && ["index", "id", "path"].iter().all(|key| inner.get(key).is_some()) {
                        lookups.push((TermsLookup::parse(inner)?, inner));
                    } else if key != "params" {
                        pending.push((inner, key == "terms"));
                    }
                }
            }
            _ => {}
        }
    }
    Ok(lookups)
}

impl TermsLookup {
    /// The list of values at the path in `source`, which is `None` if the document does not exist.
    pub fn values(&self, source: Option<&Value>) -> Value {
        let mut values = Vec::new();
        if let Some(source) = source {
            collect(source, &self.path, &mut values);
        }
        Value::Array(values)
    }

    pub(super) fn parse(json: &Value) -> Result<Self> {
        let mut options = Object::new("terms lookup", json)?;
        let lookup = Self {
            index: options.required("index")?,
            id: options.required("id")?,
            path: options.required("path")?,
            routing: options.optional("routing")?,
        };
        options.finish()?;
        Ok(lookup)
    }
}

fn collect(value: &Value, path: &str, values: &mut Vec<Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, path, values)),
        Value::Object(entries) => {
            // A key may itself hold dots.
            for (key, inner) in entries.iter().filter(|_| !path.is_empty()) {
                let rest = path.strip_prefix(key.as_str());
                if let Some(rest) = rest.and_then(|rest| rest.strip_prefix('.').or(rest.is_empty().then_some(""))) {
                    collect(inner, rest, values);
                }
            }
        }
        scalar if path.is_empty() && !scalar.is_null() => values.push(scalar.clone()),
        _ => {}
    }
}
