//! The body of a `_bulk`: its actions, and its documents against the mapping of every type.

use bytes::Bytes;
use serde_json::{Value, json};
use shardfold_coordinator::{BulkDefaults, Change, parse_bulk};
use shardfold_model::document::{self, Parsed, grow_mapping};
use shardfold_model::mapping::Mapping;
use shardfold_model::source_filter::SourceFilter;
use shardfold_model::verbatim::Verbatim;

use crate::node::{INDICES, MAPPING, unless_refused};
use crate::seeds;

pub fn run(body: &[u8]) {
    let defaults = BulkDefaults { index: Some("plain".into()), ..BulkDefaults::default() };
    for request in unless_refused(parse_bulk(&Bytes::copy_from_slice(body), &defaults)).into_iter().flatten() {
        if let Change::Index(source) | Change::Create(source) = request.change {
            index_document(&MAPPING, &source);
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let own: Vec<&str> = INDICES.iter().flat_map(|(_, bulk)| bulk.lines()).collect();
    let single = seeds::bodies("/_doc").map(|document| format!("{{\"create\": {{}}}}\n{document}"));
    let bodies = own.chunks(2).map(|pair| pair.join("\n")).chain(seeds::bodies("/_bulk")).chain(single);
    bodies.map(|body| (body + "\n").into_bytes()).collect()
}

/// A mapping that has grown for a document must take it, and replay must read the same values from it.
pub fn index_document(mapping: &Mapping, source: &[u8]) {
    let Some(grown) = unless_refused(grow_mapping(mapping, source)) else { return };
    let mapping = grown.as_ref().unwrap_or(mapping);
    let Ok(Parsed::Complete(document)) = document::parse(mapping, "1", source) else {
        panic!("the mapping does not take the document that it grew for");
    };
    assert_eq!(document::parse_accepted(mapping, "1", source).map(|replayed| replayed.values), Ok(document.values));
    let Ok(json) = serde_json::from_slice::<Value>(source) else { return };
    let rewritten = Verbatim::parse(source).and_then(|verbatim| Ok(serde_json::to_vec(&verbatim)?));
    assert_eq!(rewritten.map(|text| serde_json::from_slice(&text).ok()), Ok(Some(json)));
    let filter = SourceFilter::parse(&json!({"includes": ["*e*", "nested.*"], "excludes": "*.long"}));
    if let Some(shown) = unless_refused(filter.and_then(|filter| filter.apply(&String::from_utf8_lossy(source)))) {
        serde_json::from_str::<Value>(&shown.unwrap_or_default()).expect("a filtered source is JSON");
    }
}
