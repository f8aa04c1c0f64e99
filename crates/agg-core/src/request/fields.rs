//! What a field is across all the indices of a search.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardfold_model::mapping::{FieldType, Mapping};

/// Remembers each look-up, so that a remote shard can parse the request to the same tree without the mappings.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Fields {
    #[serde(skip)]
    mappings: Vec<Arc<Mapping>>,
    indices: usize,
    resolved: BTreeMap<String, FieldSummary>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FieldSummary {
    /// Each type that some index gives the field. None if it is unmapped everywhere.
    pub types: Vec<FieldType>,
    /// The format of the first index in which it is a date.
    pub date_pattern: Option<String>,
}

impl Fields {
    pub fn new(mappings: &[Arc<Mapping>]) -> Self {
        Self { mappings: mappings.to_vec(), indices: mappings.len(), resolved: BTreeMap::new() }
    }

    pub fn has_indices(&self) -> bool {
        self.indices > 0
    }

    /// Every path that was looked up.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.resolved.keys().map(String::as_str)
    }

    pub fn get(&mut self, path: &str) -> &FieldSummary {
        self.resolved.entry(path.to_owned()).or_insert_with(|| {
            let mut summary = FieldSummary::default();
            for field in self.mappings.iter().filter_map(|mapping| crate::source::find_field(mapping, path)) {
                if !summary.types.contains(&field.field_type) {
                    summary.types.push(field.field_type);
                }
                if field.field_type == FieldType::Date {
                    summary.date_pattern.get_or_insert_with(|| field.date_format.pattern().to_owned());
                }
            }
            summary
        })
    }
}
