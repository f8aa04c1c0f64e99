//! The mapping that an index already has.

use foldhash::HashMap;
use serde_json::Value;

use super::ancestors;
use crate::FieldType;
use crate::row::descend;

/// Each field's definition by dotted path. The root is under the empty path.
pub struct Existing<'a>(HashMap<String, &'a Value>);

/// What the index makes of a field of the file.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// Mapped as this type, or a relative with the same spellings.
    Mapped(FieldType),
    /// Mapped in a way that only the server can read.
    Foreign,
    /// Unmapped, and the index has its own rule for new fields.
    Governed,
    New,
}

impl<'a> Existing<'a> {
    /// An alias has a mapping for each of its indices.
    pub fn new(mappings: &'a [Value]) -> Self {
        let mut existing = Self(HashMap::default());
        for mapping in mappings {
            existing.add(&mut String::new(), mapping);
        }
        existing
    }

    pub fn standing(&self, path: &str) -> Standing {
        if let Some(definition) = self.0.get(path) {
            return field_type(definition).map_or(Standing::Foreign, Standing::Mapped);
        }
        let mut is_dynamic = true;
        let mut has_templates = false;
        for parent in [""].into_iter().chain(ancestors(path)).filter_map(|parent| self.0.get(parent)) {
            if !matches!(type_name(parent), "object" | "nested") || parent["enabled"] == false {
                return Standing::Foreign;
            }
            is_dynamic = parent.get("dynamic").map_or(is_dynamic, |dynamic| dynamic == true || dynamic == "true");
            has_templates |= parent["dynamic_templates"].as_array().is_some_and(|templates| !templates.is_empty());
        }
        if is_dynamic && !has_templates { Standing::New } else { Standing::Governed }
    }

    pub fn is_nested(&self, path: &str) -> bool {
        self.0.get(path).is_some_and(|definition| type_name(definition) == "nested")
    }

    fn add(&mut self, path: &mut String, definition: &'a Value) {
        self.0.entry(path.clone()).or_insert(definition);
        for (name, child) in definition["properties"].as_object().into_iter().flatten() {
            descend(path, name, |path| self.add(path, child));
        }
    }
}

fn type_name(definition: &Value) -> &str {
    definition["type"].as_str().unwrap_or("object")
}

fn field_type(definition: &Value) -> Option<FieldType> {
    match type_name(definition) {
        "long" | "integer" | "short" | "byte" | "unsigned_long" => Some(FieldType::Long),
        "double" | "float" | "half_float" | "scaled_float" => Some(FieldType::Double),
        "date" | "date_nanos" if definition["format"].as_str().is_none_or(is_iso_format) => Some(FieldType::Date),
        other => other.parse().ok().filter(|&field_type| field_type != FieldType::Date),
    }
}

/// Whether a format takes ISO dates, and no spelling that we might read differently.
fn is_iso_format(format: &str) -> bool {
    let is_iso = |name: &str| name.contains("date_optional_time");
    is_iso(format) && format.split("||").all(|name| is_iso(name) || name.starts_with("epoch_"))
}
