//! The nearest mapping that shardfold accepts. The server's own parser judges each option, so no list of them is here.

use serde_json::{Map, Value, json};
use shardfold_model::json::excerpt;
use shardfold_model::mapping::{Mapping, MappingSettings};

use crate::schema::MAX_KEYWORD_CHARS;
use crate::{Error, Result};

type Definition = Map<String, Value>;

/// A type that shardfold lacks, the one that reads the same values, and how that differs.
const STAND_INS: [(&str, &str, &str); 9] = [
    ("annotated_text", "text", ""),
    ("constant_keyword", "keyword", ", without a value in documents that give none"),
    ("date_nanos", "date", ", in milliseconds"),
    ("icu_collation_keyword", "keyword", ", sorted by bytes"),
    ("match_only_text", "text", ""),
    ("rank_feature", "float", ""),
    ("search_as_you_type", "text", ", without its sub-fields"),
    ("version", "keyword", ", sorted by bytes"),
    ("wildcard", "keyword", ", which skips values of over 8,191 characters"),
];

pub fn carried(source: &Definition, settings: MappingSettings, losses: &mut Vec<String>) -> Result<Value> {
    let source = without_type_name(source);
    let source_option = |name: &str| source.get("_source").map_or(&Value::Null, |options| &options[name]);
    if source_option("enabled") == false || source_option("mode") == "disabled" {
        return Err(Error::SourceDisabled);
    }
    if ["includes", "excludes"].iter().any(|name| !source_option(name).is_null()) {
        losses.push("the values that the source leaves out of _source".to_owned());
    }
    let empty = Mapping::default().with_settings(settings)?;
    // Aliases and `copy_to` name other fields, so they are judged once those are known.
    let fields = empty.merged(&Translation { empty: &empty, fields: None, losses: &mut Vec::new() }.root(source))?;
    let mapping = Translation { empty: &empty, fields: Some(&fields), losses }.root(source);
    empty.merged(&mapping)?;
    Ok(mapping)
}

/// Elasticsearch 6 puts the mapping under the name of its type.
fn without_type_name(source: &Definition) -> &Definition {
    let only = source.iter().next().filter(|(name, _)| source.len() == 1 && *name != "properties" && *name != "_meta");
    only.and_then(|(_, inner)| inner.as_object()).filter(|inner| inner.contains_key("properties")).unwrap_or(source)
}

struct Translation<'a> {
    empty: &'a Mapping,
    fields: Option<&'a Mapping>,
    losses: &'a mut Vec<String>,
}

impl Translation<'_> {
    fn root(&mut self, source: &Definition) -> Value {
        let mut source = source.clone();
        if let Some(Value::Array(templates)) = source.get_mut("dynamic_templates") {
            templates.retain(|template| {
                let is_accepted = self.empty.merged(&json!({"dynamic_templates": [template]})).is_ok();
                let names = template.as_object().into_iter().flat_map(Map::keys).filter(|_| !is_accepted);
                self.losses.extend(names.map(|name| format!("the dynamic template `{name}`")));
                is_accepted
            });
        }
        self.object("", &source).into()
    }

    fn object(&mut self, path: &str, source: &Definition) -> Definition {
        let mut object = Definition::new();
        for (key, value) in source.iter().filter(|(key, _)| *key != "properties") {
            let is_accepted = match path {
                "" => self.empty.merged(&json!({key: value})).is_ok(),
                _ => self.accepts(&json!({key: value})),
            };
            if is_accepted {
                object.insert(key.clone(), value.clone());
                continue;
            }
            self.lose_option(path, key, value);
            // Under `runtime` and the like, documents hold fields that must not be mapped.
            if key == "dynamic" {
                object.insert(key.clone(), false.into());
            }
        }
        let is_flat = object.get("subobjects").is_some_and(|subobjects| subobjects == false || subobjects == "false");
        let mut properties = Definition::new();
        for (name, child) in children(source, "properties") {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            let translated = match type_of(child) {
                "object" | "nested" => Some(self.object(&path, child).into()),
                // A prefix that Elasticsearch lets searches leave out.
                "passthrough" => {
                    self.losses.push(format!("`{path}` as passthrough: it becomes an object"));
                    let plain = child.iter().filter(|(key, _)| *key != "type").map(|(k, v)| (k.clone(), v.clone()));
                    Some(self.object(&path, &plain.collect()).into())
                }
                "alias" => self.alias(&path, child),
                _ => self.leaf(&path, child).or_else(|| {
                    // No object fits there, and a field that is left out would be mapped by its first value.
                    if is_flat {
                        object.insert("dynamic".to_owned(), false.into());
                    }
                    (!is_flat).then(|| json!({"type": "object", "enabled": false}))
                }),
            };
            properties.extend(translated.map(|translated| (name.clone(), translated)));
        }
        if !properties.is_empty() {
            object.insert("properties".to_owned(), properties.into());
        }
        object
    }

    fn alias(&mut self, path: &str, source: &Definition) -> Option<Value> {
        let target = source.get("path").and_then(Value::as_str).unwrap_or_default();
        if self.fields?.definition_of(target).is_some() && self.fields?.field(target).is_some() {
            return Some(json!({"type": "alias", "path": target}));
        }
        self.losses.push(format!("the field alias `{path}`, since `{target}` is not searchable"));
        None
    }

    /// `None` for a type that nothing can stand in for.
    fn leaf(&mut self, path: &str, source: &Definition) -> Option<Value> {
        let mut leaf = self.typed(path, source)?;
        let mut options: Vec<_> = source.iter().filter(|(key, _)| !matches!(key.as_str(), "type" | "fields")).collect();
        // Other options are read in its light.
        options.sort_by_key(|(key, _)| *key != "format");
        for (key, value) in options {
            let mut candidate = leaf.clone();
            candidate[key] = value.clone();
            if self.accepts(&candidate) && (key != "copy_to" || self.can_copy_to(value)) {
                leaf = candidate;
            } else if leaf["type"] == "date" && matches!(key.as_str(), "format" | "locale") {
                let option = excerpt(value);
                self.losses.push(format!("`{path}` as a date with the {key} {option}: it becomes keyword"));
                return Some(json!({"type": "keyword"}));
            } else {
                self.lose_option(path, key, value);
            }
        }
        for (name, multi_field) in children(source, "fields") {
            if let Some(translated) = self.leaf(&format!("{path}.{name}"), multi_field) {
                leaf["fields"][name] = translated;
            }
        }
        Some(leaf)
    }

    /// A leaf's type, with the one option that it cannot do without.
    fn typed(&mut self, path: &str, source: &Definition) -> Option<Value> {
        let type_name = type_of(source);
        let mut leaf = json!({"type": type_name});
        if let Some(factor) = source.get("scaling_factor") {
            leaf["scaling_factor"] = factor.clone();
        }
        if self.accepts(&leaf) {
            return Some(leaf);
        }
        let Some((_, stand_in, difference)) = STAND_INS.into_iter().find(|(name, ..)| *name == type_name) else {
            self.losses.push(format!("`{path}` as {type_name}: its values are in _source, and cannot be searched"));
            return None;
        };
        self.losses.push(format!("`{path}` as {type_name}: it becomes {stand_in}{difference}"));
        Some(match type_name {
            "wildcard" => json!({"type": stand_in, "ignore_above": MAX_KEYWORD_CHARS}),
            _ => json!({"type": stand_in}),
        })
    }

    fn can_copy_to(&self, targets: &Value) -> bool {
        let Some(fields) = self.fields else { return false };
        let is_field = |target: &Value| !fields.objects().any(|(object, _)| target == object);
        targets.as_array().map_or_else(|| is_field(targets), |targets| targets.iter().all(is_field))
    }

    fn accepts(&self, field: &Value) -> bool {
        self.empty.merged(&json!({"properties": {"_trial": field}})).is_ok()
    }

    fn lose_option(&mut self, path: &str, key: &str, value: &Value) {
        let owner = if path.is_empty() { "the mapping".to_owned() } else { format!("`{path}`") };
        self.losses.push(format!("the option {key}: {} of {owner}", excerpt(value)));
    }
}

fn type_of(definition: &Definition) -> &str {
    definition.get("type").and_then(Value::as_str).unwrap_or("object")
}

fn children<'a>(parent: &'a Definition, key: &str) -> impl Iterator<Item = (&'a String, &'a Definition)> + use<'a> {
    let entries = parent.get(key).and_then(Value::as_object).into_iter().flatten();
    entries.filter_map(|(name, child)| Some((name, child.as_object()?)))
}
