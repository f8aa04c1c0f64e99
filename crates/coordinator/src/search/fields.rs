//! A hit's `fields`, for `fields`, `docvalue_fields` and `stored_fields`. All three are derived from its source.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use serde_json::Value;
use shardfold_agg_core::search::{FetchOptions, FieldRequest};
use shardfold_model::document::parse_accepted;
use shardfold_model::index::IndexDefinition;
use shardfold_model::json::FromJson;
use shardfold_model::mapping::{Field, FieldType, Mapping};
use shardfold_model::value::Stored;
use shardfold_model::{Error, Result};
use shardfold_wire::StoredDocument;

use super::field_format::FieldFormat;
use super::nested::{NestedPlace, path_below};

/// What one request's patterns come to in one index, by the name that each field is shown under.
#[derive(Default)]
pub struct FieldPlan<'a> {
    /// In the order of the source, with repeats.
    written: BTreeMap<&'a str, Written<'a>>,
    /// As columns hold them.
    columns: BTreeMap<&'a str, FieldFormat<'a>>,
    metadata: Vec<(&'static str, ReadMetadata)>,
    ignores_malformed: bool,
}

struct Written<'a> {
    format: FieldFormat<'a>,
    /// Where in the source its values are: at its own path or its parent's, and wherever they are copied from.
    paths: Vec<&'a str>,
}

type ReadMetadata = fn(&IndexDefinition, &StoredDocument) -> Value;

const METADATA_COLUMNS: &[(&str, ReadMetadata)] = &[
    ("_id", |_, document| document.id.as_str().into()),
    ("_index", |index, _| index.name.as_str().into()),
    ("_seq_no", |_, document| document.seq_no.into()),
    ("_version", |_, document| document.version.into()),
];

impl<'a> FieldPlan<'a> {
    pub fn new(mapping: &'a Mapping, options: &FetchOptions) -> Result<Self> {
        let mut plan =
            Self { ignores_malformed: mapping.fields().any(|field| field.ignore_malformed), ..Self::default() };
        for FieldRequest { pattern, format } in &options.docvalue_fields {
            plan.metadata.extend(METADATA_COLUMNS.iter().filter(|(name, _)| name == pattern));
            for (name, field) in mapping.matching(pattern) {
                if field.has_plain_column() {
                    plan.columns.insert(name, FieldFormat::for_column(field, format.as_deref())?);
                } else if name == pattern {
                    let reason = format!("field [{name}] has no doc values; ask for it in [fields] instead");
                    return Err(Error::illegal_argument(reason));
                }
            }
        }
        let copies = LazyCell::new(|| copies(mapping));
        let stored = options.stored_fields.iter().flat_map(|pattern| mapping.matching(pattern));
        for (name, field) in stored.filter(|(_, field)| is_stored(mapping, field)) {
            plan.written.insert(name, Written::new(mapping, &copies, field, None)?);
        }
        for FieldRequest { pattern, format } in &options.fields {
            if !mapping.source_enabled() {
                return Err(Error::illegal_argument("[fields] needs [_source], which the index's mapping disables"));
            }
            for (name, field) in mapping.matching(pattern) {
                plan.written.insert(name, Written::new(mapping, &copies, field, format.as_deref())?);
            }
        }
        Ok(plan)
    }

    /// The `_ignored` member: the fields whose values were malformed, if there are any.
    pub fn ignored(&self, mapping: &Mapping, id: &str, source: &str) -> Result<Option<Vec<String>>> {
        if !self.ignores_malformed {
            return Ok(None);
        }
        let names =
            parse_accepted(mapping, id, source.as_bytes())?.values.into_iter().filter_map(|value| match value {
                (field, Stored::Text(name)) if field.path == "_ignored" => Some(name.into_owned()),
                _ => None,
            });
        Ok(Some(names.collect::<Vec<_>>()).filter(|names| !names.is_empty()))
    }

    /// The fields that have values. For a nested object, `source` is its isolated document.
    pub fn values(
        &self,
        index: &IndexDefinition,
        document: &StoredDocument,
        source: &str,
    ) -> Result<BTreeMap<&'a str, Vec<Value>>> {
        let mut shown: BTreeMap<_, _> =
            self.metadata.iter().map(|(name, read)| (*name, vec![read(index, document)])).collect();
        if !self.columns.is_empty() {
            let parsed = parse_accepted(&index.mapping, &document.id, source.as_bytes())?;
            let values = match NestedPlace(&document.nested).path() {
                Some(path) => {
                    parsed.nested.iter().rfind(|object| object.path == path).map_or(&[][..], |object| &object.values)
                }
                None => &parsed.values,
            };
            let runs = values.chunk_by(|(one, _), (next, _)| one.path == next.path);
            let by_path: BTreeMap<&str, _> = runs.map(|run| (run[0].0.path.as_str(), run)).collect();
            for (name, format) in &self.columns {
                let run = by_path.get(format.field.path.as_str()).copied().unwrap_or_default();
                shown.insert(name, run.iter().map(|(_, stored)| format.column_value(stored)).collect());
            }
        }
        if !self.written.is_empty() {
            let source: Value = serde_json::from_str(source)?;
            for (name, Written { format, paths }) in &self.written {
                let mut values = Vec::new();
                paths.iter().for_each(|path| collect(&source, path, format, &mut values));
                shown.insert(name, values);
            }
        }
        shown.retain(|_, values| !values.is_empty());
        Ok(shown)
    }
}

impl<'a> Written<'a> {
    fn new(mapping: &'a Mapping, copies: &[(&'a str, &str)], field: &'a Field, format: Option<&str>) -> Result<Self> {
        let own = source_path(mapping, field);
        let copied = copies.iter().filter(|(_, target)| *target == own).map(|(source, _)| *source);
        let paths = [own].into_iter().chain(copied).collect();
        Ok(Self { format: FieldFormat::for_source(field, format)?, paths })
    }
}

pub fn is_stored(mapping: &Mapping, field: &Field) -> bool {
    mapping.definition_of(&field.path).is_some_and(|json| json["store"] == true)
}

/// A multi-field has its parent's values.
pub fn source_path<'a>(mapping: &'a Mapping, field: &'a Field) -> &'a str {
    &mapping.parent_of(field).unwrap_or(field).path
}

/// The source and the target of each `copy_to`.
fn copies(mapping: &Mapping) -> Vec<(&str, &str)> {
    let targets = |path| Vec::<&str>::from_json(mapping.definition_of(path)?.get("copy_to")?);
    let paths = mapping.fields().map(|field| field.path.as_str());
    paths.flat_map(|path| targets(path).into_iter().flatten().map(move |target| (path, target))).collect()
}

/// Adds the values at `path`, in the order of the source.
pub fn collect(json: &Value, path: &str, format: &FieldFormat, values: &mut Vec<Value>) {
    let is_point =
        |items: &[Value]| format.field.field_type == FieldType::GeoPoint && items.iter().all(Value::is_number);
    match json {
        Value::Array(items) if !is_point(items) => items.iter().for_each(|item| collect(item, path, format, values)),
        _ if path.is_empty() => values.extend(format.source_value(json)),
        Value::Object(members) => {
            for (inner, rest) in members.iter().filter_map(|(key, inner)| Some((inner, path_below(path, key)?))) {
                collect(inner, rest, format, values);
            }
        }
        _ => {}
    }
}
