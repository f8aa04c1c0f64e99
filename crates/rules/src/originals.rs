//! The values of `first` and `last` as their documents have them, which a column may have rounded, sorted or dropped.

use std::collections::HashMap;

use serde_json::{Value, json};
use shardfold_agg_core::search::{RenderOptions, SearchOptions, SearchRequest};
use shardfold_cluster::Target;
use shardfold_coordinator::{Coordinator, Reservation};
use shardfold_model::Result;
use shardfold_model::index::ARRIVAL_FIELD;
use shardfold_script::Operand;

use crate::evaluation::mappings;

const DOCUMENTS_PER_SEARCH: usize = 1024;
/// What a byte of JSON can take once it is parsed, and copied into a finding.
const PARSED_BYTES_PER_BYTE: usize = 8;

/// Parts of documents, by their arrival stamps.
pub struct Originals {
    sources: HashMap<i64, Value>,
    memory: Reservation,
}

impl Originals {
    /// A document that has changed since it was picked is left out.
    pub async fn fetch(
        coordinator: &Coordinator,
        targets: &[Target],
        within: &Value,
        fields: &[&str],
        stamps: &[i64],
    ) -> Result<Self> {
        let mut originals = Self { sources: HashMap::new(), memory: coordinator.reservation() };
        for stamps in stamps.chunks(DOCUMENTS_PER_SEARCH) {
            let query = json!({"bool": {"filter": [within, {"terms": {ARRIVAL_FIELD: stamps}}]}});
            // An index and its restored copy have the same stamps.
            let size = stamps.len() * targets.len();
            let body = json!({"query": query, "size": size, "sort": [ARRIVAL_FIELD], "_source": fields});
            let request = SearchRequest::parse(body, &mappings(targets), SearchOptions::UNLIMITED)?;
            let (reduction, hits) = coordinator.reduce(targets, request).await?;
            let bytes: usize = hits.iter().flatten().map(|(_, member)| member.get().len()).sum();
            originals.memory.add(bytes * PARSED_BYTES_PER_BYTE)?;
            let mut answer = shardfold_model::json::to_value(&reduction.render(hits, RenderOptions::default())?)?;
            let hits = answer["hits"]["hits"].as_array_mut().into_iter().flatten();
            originals.sources.extend(hits.filter_map(|hit| Some((hit["sort"][0].as_i64()?, hit["_source"].take()))));
        }
        Ok(originals)
    }

    pub fn value(&self, stamp: i64, field: &str) -> Option<Value> {
        value_at(self.sources.get(&stamp)?, field)
    }

    /// Lists and objects compare as null.
    pub fn operand(&self, stamp: i64, field: &str) -> Operand<'static> {
        match self.value(stamp, field) {
            Some(Value::Bool(flag)) => Operand::Bool(flag),
            Some(Value::Number(number)) => {
                number.as_i128().map(Operand::Whole).or(number.as_f64().map(Operand::Real)).unwrap_or(Operand::Null)
            }
            Some(Value::String(text)) => Operand::Text(text.into()),
            _ => Operand::Null,
        }
    }
}

/// A key may itself hold dots, and a list of objects on the way gives a list.
fn value_at(source: &Value, path: &str) -> Option<Value> {
    match source {
        Value::Array(items) => Some(items.iter().filter_map(|item| value_at(item, path)).collect()),
        Value::Object(members) => members.iter().find_map(|(key, inner)| match path.strip_prefix(key.as_str())? {
            "" => Some(inner.clone()),
            rest => value_at(inner, rest.strip_prefix('.')?),
        }),
        _ => None,
    }
}
