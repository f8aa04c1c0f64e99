//! The body of a search, or `{"mappings": …, "documents": […]}`.

use serde_json::{Value, json};
use shardfold_model::mapping::Mapping;

use super::bulk::index_document;
use crate::node::{INDICES, MAPPING, NODE, unless_refused};
use crate::seeds;

pub fn run(body: &Value) {
    match body.get("mappings") {
        Some(mappings) => mapping(mappings, &body["documents"]),
        None => _ = INDICES.iter().all(|(index, _)| unless_refused(NODE.search(index, body)).is_some()),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let documents = json!([{"a": 1, "b": {"c": ["x", "2024-01-01"]}, "d.e": 0.5}]);
    let mappings = seeds::mappings().chain([MAPPING.to_json()]);
    let mappings = mappings.map(|mappings| json!({"mappings": mappings, "documents": documents}));
    seeds::searches().chain(mappings).map(|body| body.to_string().into_bytes()).collect()
}

/// A mapping must survive being saved, being shown and sent again, and being sent twice.
fn mapping(json: &Value, documents: &Value) {
    unless_refused(MAPPING.merged(json));
    unless_refused(MAPPING.overlaid(json));
    let Some(mapping) = unless_refused(Mapping::parse(json)) else { return };
    let saved = serde_json::to_vec(&mapping).expect("a mapping is JSON");
    assert_eq!(serde_json::from_slice::<Mapping>(&saved).expect("a saved mapping is read"), mapping);
    let shown = mapping.to_json();
    assert_eq!(Mapping::parse(&shown).map(|again| again.to_json()).as_ref(), Ok(&shown));
    assert_eq!(mapping.merged(&shown).map(|again| again.to_json()), Ok(shown));
    for document in documents.as_array().into_iter().flatten() {
        index_document(&mapping, document.to_string().as_bytes());
    }
}
