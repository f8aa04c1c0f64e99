//! Which of the source's settings the target gets.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use shardfold_model::mapping::MappingSettings;
use shardfold_model::pattern::glob_matches;

use crate::Result;

const SHARDS: &str = "index.number_of_shards";
const ROUTING_SHARDS: &str = "index.number_of_routing_shards";
const ANALYSIS: &str = "index.analysis.";

/// These shape the data or the answers. Blocks, replicas and lifecycles belong to the old cluster.
const CARRIED: [&str; 12] = [
    SHARDS,
    ROUTING_SHARDS,
    "index.mapping.coerce",
    "index.mapping.depth.limit",
    "index.mapping.ignore_malformed",
    "index.mapping.nested_objects.limit",
    "index.mapping.total_fields.limit",
    "index.max_result_window",
    "index.max_terms_count",
    "index.refresh_interval",
    "index.sort.field",
    "index.time_field",
];

/// Every index has these, whether or not anyone chose them.
const UNREMARKABLE: [&str; 8] = [
    "index.creation_date",
    "index.history.uuid",
    "index.number_of_replicas",
    "index.provided_name",
    "index.replication.type",
    "index.routing.allocation.include._tier_preference",
    "index.uuid",
    "index.version.*",
];

/// The target's flat settings, and those among them that bear on its mapping.
pub fn carried(
    source: &Map<String, Value>,
    shards: Option<u32>,
    losses: &mut Vec<String>,
) -> Result<(Map<String, Value>, MappingSettings)> {
    let (mut settings, mut analysis) = (Map::new(), BTreeMap::<_, Map<_, _>>::new());
    for (key, value) in source {
        if let Some(rest) = key.strip_prefix(ANALYSIS) {
            let mut parts = rest.split('.');
            let component = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            analysis.entry(component).or_default().insert(key.clone(), value.clone());
        } else if CARRIED.contains(&key.as_str()) {
            settings.insert(key.clone(), value.clone());
        } else if !UNREMARKABLE.iter().any(|pattern| glob_matches(pattern, key)) {
            losses.push(format!("the setting `{key}`"));
        }
    }
    for ((kind, name), component) in analysis {
        match for_mapping(&component) {
            Ok(_) => settings.extend(component),
            Err(_) => losses.push(format!("the custom {kind} `{name}`")),
        }
    }
    if let Some(shards) = shards {
        settings.shift_remove(ROUTING_SHARDS);
        settings.insert(SHARDS.to_owned(), shards.into());
    }
    let limits = for_mapping(&settings)?;
    Ok((settings, limits))
}

fn for_mapping(settings: &Map<String, Value>) -> shardfold_model::Result<MappingSettings> {
    MappingSettings::parse(settings.iter().map(|(key, value)| (key.as_str(), value)))
}
