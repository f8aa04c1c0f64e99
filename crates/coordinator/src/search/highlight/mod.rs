//! A hit's `highlight`. Its source is analysed again and tested against the query, so the shards take no part.

mod fragments;
mod sought;
mod text;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ptr;
use std::rc::Rc;

use serde_json::Value;
use shardfold_agg_core::limits::Reservation;
use shardfold_agg_core::search::{Highlight, SearchRequest};
use shardfold_model::Result;
use shardfold_model::mapping::{Field, FieldType, Mapping};

use super::field_format::FieldFormat;
use super::fields::{collect, is_stored, source_path};
use fragments::Marked;
use sought::Sought;
use text::Text;

/// What the tokens, marks and boundaries of a text take at most, for each of its bytes.
const WORKING_BYTES: usize = 96;

/// What one request's `highlight` comes to in one index.
pub struct Highlighter<'a>(Vec<Highlighted<'a>>);

struct Highlighted<'a> {
    name: &'a str,
    /// Where in the source its values are.
    path: &'a str,
    format: FieldFormat<'a>,
    options: &'a Highlight,
    /// In every field.
    sought: Rc<[Sought<'a>]>,
}

impl<'a> Highlighter<'a> {
    pub fn new(
        mapping: &'a Mapping,
        wanted: &'a [Highlight],
        request: &SearchRequest,
        memory: &mut Reservation,
    ) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for options in wanted {
            by_name.extend(mapping.matching(&options.pattern).map(|(name, field)| (name, (field, options))));
        }
        by_name.retain(|_, (field, _)| has_words(field) && (mapping.source_enabled() || is_stored(mapping, field)));

        let (mut fields, mut by_query) = (Vec::new(), HashMap::<_, Rc<[Sought]>>::new());
        for (name, (field, options)) in by_name {
            let query = options.query.as_deref().unwrap_or(&request.query);
            let sought = match by_query.entry(ptr::from_ref(query)) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(new) => new.insert(sought::by(query, mapping, request.now, memory)?.into()).clone(),
            };
            let (path, format) = (source_path(mapping, field), FieldFormat::for_source(field, None)?);
            fields.push(Highlighted { name, path, format, options, sought });
        }
        fields.retain(|field| field.options.no_match_size > 0 || field.sought().next().is_some());
        Ok(Self(fields))
    }

    /// The fields that have any. For a nested object, `source` is its isolated document.
    pub fn fragments(&self, source: &str, memory: &mut Reservation) -> Result<BTreeMap<&'a str, Vec<String>>> {
        let mut shown = BTreeMap::new();
        if self.0.is_empty() {
            return Ok(shown);
        }
        let source: Value = serde_json::from_str(source)?;
        for field in &self.0 {
            shown.insert(field.name, field.fragments(&source, memory)?);
        }
        shown.retain(|_, fragments| !fragments.is_empty());
        Ok(shown)
    }
}

impl<'a> Highlighted<'a> {
    fn sought(&self) -> impl Iterator<Item = &Sought<'a>> {
        self.sought.iter().filter(|sought| !self.options.require_field_match || sought.path == self.format.field.path)
    }

    fn fragments(&self, source: &Value, memory: &mut Reservation) -> Result<Vec<String>> {
        let mut values = Vec::new();
        collect(source, self.path, &self.format, &mut values);
        if values.is_empty() {
            return Ok(Vec::new());
        }
        let (field, sought) = (self.format.field, Vec::from_iter(self.sought()));
        let mut working = memory.limits().reservation();
        let mut marked = Vec::new();
        for value in values.iter().filter_map(Value::as_str) {
            working.add((value.len() + 1).saturating_mul(WORKING_BYTES))?;
            let text = Text::new(value);
            marked.push(Marked { marks: sought::marks(&sought, field.analyzer, &text, working.limits())?, text });
        }
        fragments::best(&marked, field.field_type == FieldType::Text, self.options, memory)
    }
}

fn has_words(field: &Field) -> bool {
    matches!(field.field_type, FieldType::Text | FieldType::Keyword)
}
