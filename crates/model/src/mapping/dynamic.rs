//! Chooses the mapping of a field that a document brings.

use regex_automata::meta::Regex;
use serde_json::{Map, Value, json};

use super::settings::MAX_DEPTH_LIMIT;
use super::{Mapping, child_path, definition, mapper_error};
use crate::Result;
use crate::date::{DateFormat, Zone};
use crate::json::{FromJson, Object, single_entry};
use crate::pattern::{glob_matches, whole_match_regex};
use crate::raw::Scalar;

const DEFAULT_DATE_FORMATS: [&str; 2] =
    ["strict_date_optional_time||epoch_millis", "yyyy/MM/dd HH:mm:ss||yyyy/MM/dd||epoch_millis"];
const JSON_TYPES: [&str; 7] = ["string", "long", "double", "boolean", "date", "object", "binary"];

#[derive(Debug, Clone)]
pub(crate) struct DynamicRules {
    /// Empty without date detection.
    date_formats: Vec<DateFormat>,
    numeric_detection: bool,
    templates: Vec<Template>,
}

/// What a value looks like.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Detected {
    String,
    Long,
    Double,
    Boolean,
    /// With the index of its format.
    Date(usize),
    Object,
}

#[derive(Debug, Clone)]
struct Template {
    json_type: Option<String>,
    conditions: Vec<Condition>,
    mapping: Value,
}

#[derive(Debug, Clone)]
struct Condition {
    on_path: bool,
    must_match: bool,
    pattern: Pattern,
}

#[derive(Debug, Clone)]
enum Pattern {
    Glob(String),
    Regex(Regex),
}

impl Detected {
    /// Its name in `match_mapping_type`, and the field type that it gets by default.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::String => ("string", "text"),
            Self::Long => ("long", "long"),
            Self::Double => ("double", "float"),
            Self::Boolean => ("boolean", "boolean"),
            Self::Date(_) => ("date", "date"),
            Self::Object => ("object", "object"),
        }
    }
}

impl DynamicRules {
    pub(super) fn compile(root: &Map<String, Value>) -> Result<Self> {
        let flag = |key: &str| root.get(key).and_then(Value::as_bool);
        let patterns = root.get("dynamic_date_formats").and_then(Vec::<&str>::from_json);
        let patterns = patterns.unwrap_or_else(|| DEFAULT_DATE_FORMATS.into());
        let mut date_formats = patterns.into_iter().map(DateFormat::parse).collect::<Result<Vec<_>>>()?;
        if flag("date_detection") == Some(false) {
            date_formats.clear();
        }
        let templates = root.get("dynamic_templates").and_then(Value::as_array).into_iter().flatten();
        let templates =
            templates.map(Template::parse).collect::<Result<_>>().map_err(|error| mapper_error(error.reason))?;
        Ok(Self { date_formats, numeric_detection: flag("numeric_detection") == Some(true), templates })
    }

    pub fn detect(&self, scalar: &Scalar) -> Detected {
        let text = match scalar {
            Scalar::Boolean(_) => return Detected::Boolean,
            Scalar::Number(text) if text.contains(['.', 'e', 'E']) => return Detected::Double,
            Scalar::Number(_) => return Detected::Long,
            Scalar::String(text) => text,
        };
        if !text.parse().is_ok_and(f64::is_finite) {
            let format = self.date_formats.iter().position(|format| format.read(text, &Zone::UTC).is_ok());
            return format.map_or(Detected::String, Detected::Date);
        }
        match (self.numeric_detection, text.parse::<i64>()) {
            (false, _) => Detected::String,
            (true, Ok(_)) => Detected::Long,
            (true, Err(_)) => Detected::Double,
        }
    }

    /// The mapping JSON for the new field `name` of the object at `parent`.
    pub fn definition(&self, parent: &str, name: &str, detected: Detected) -> Value {
        let (json_type, default_type) = detected.names();
        let path = child_path(parent, name);
        let template = self.templates.iter().find(|template| template.applies(name, &path, json_type));
        let mut definition = match (template, detected) {
            (Some(template), _) => filled_in(&template.mapping, name, default_type),
            (None, Detected::String) => json!({"fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}),
            (None, _) => json!({}),
        };
        if definition["type"].is_null() {
            definition["type"] = default_type.into();
        }
        if let Detected::Date(index) = detected
            && definition["type"] == "date"
            && definition.get("format").is_none()
        {
            let pattern = self.date_formats[index].pattern();
            definition["format"] = pattern.into();
            if pattern != DEFAULT_DATE_FORMATS[0] {
                definition["print_format"] = pattern.split("||").next().into();
            }
        }
        definition
    }
}

impl Mapping {
    /// This mapping with more fields, each given by its dotted path. Two with one path must agree.
    pub(crate) fn with_fields(&self, fields: impl Iterator<Item = (String, Value)>) -> Result<Self> {
        let additions: Vec<Value> =
            fields.map(|(path, definition)| json!({"properties": {path: definition}})).collect();
        self.combined(&additions, definition::OnConflict::Refuse)
    }
}

impl Template {
    fn parse(entry: &Value) -> Result<Self> {
        let (name, body) = single_entry("dynamic_templates", entry)?;
        let mut options = Object::new(name, body)?;
        let json_type = options.optional::<String>("match_mapping_type")?.filter(|json_type| json_type != "*");
        if let Some(json_type) = &json_type {
            crate::json::choose(json_type, &JSON_TYPES.map(|name| (name, ())))?;
        }
        let is_regex = options.choice("match_pattern", &[("simple", false), ("regex", true)])?.unwrap_or(false);
        let mut conditions = Vec::new();
        for key in ["match", "unmatch", "path_match", "path_unmatch"] {
            let Some(text) = options.optional::<String>(key)? else { continue };
            let pattern = if is_regex { Pattern::Regex(whole_match_regex(&text, &text)?) } else { Pattern::Glob(text) };
            conditions.push(Condition {
                on_path: key.starts_with("path"),
                must_match: !key.ends_with("unmatch"),
                pattern,
            });
        }
        let mapping = Value::Object(options.required::<&Map<_, _>>("mapping")?.clone());
        options.finish()?;
        // An option that is not supported should fail now, and not with some later document.
        if mapping["type"].as_str().is_some_and(|type_name| !type_name.contains('{')) {
            let sample = json!({"properties": {"{name}": mapping}});
            definition::merge(&mut Map::new(), &sample, definition::OnConflict::Refuse, MAX_DEPTH_LIMIT)?;
        }
        Ok(Self { json_type, conditions, mapping })
    }

    fn applies(&self, name: &str, path: &str, json_type: &str) -> bool {
        let holds = |condition: &Condition| {
            let subject = if condition.on_path { path } else { name };
            condition.must_match
                == match &condition.pattern {
                    Pattern::Glob(glob) => glob_matches(glob, subject),
                    Pattern::Regex(regex) => regex.is_match(subject),
                }
        };
        self.json_type.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(json_type))
            && self.conditions.iter().all(holds)
    }
}

fn filled_in(template: &Value, name: &str, dynamic_type: &str) -> Value {
    let fill = |text: &str| text.replace("{dynamic_type}", dynamic_type).replace("{name}", name);
    match template {
        Value::String(text) => fill(text).into(),
        Value::Array(items) => items.iter().map(|item| filled_in(item, name, dynamic_type)).collect(),
        Value::Object(entries) => {
            entries.iter().map(|(key, value)| (fill(key), filled_in(value, name, dynamic_type))).collect()
        }
        other => other.clone(),
    }
}
