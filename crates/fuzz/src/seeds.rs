//! The inputs that fuzzing starts from: the requests of the scenario tests, and the files in `seeds/`.

use std::collections::HashMap;

use include_dir::{Dir, include_dir};
use itertools::Itertools;
use serde_json::Value;

use crate::node::MAPPING;

static SCENARIOS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../tests/scenarios");

/// One input on each line, in which `⏎` stands for a line break.
pub fn lines(file: &str) -> impl Iterator<Item = String> {
    file.lines().filter(|line| !line.is_empty()).map(|line| line.replace('⏎', "\n"))
}

/// The bodies of the scenarios' requests whose first line has `word`.
pub fn bodies(word: &str) -> impl Iterator<Item = String> {
    scenarios().flat_map(move |scenario| bodies_in(scenario, word))
}

pub fn mappings() -> impl Iterator<Item = Value> {
    scenarios().flat_map(mappings_in)
}

/// Those of the scenarios are turned to the fields of the same types in [`MAPPING`].
pub fn searches() -> impl Iterator<Item = Value> {
    let adapted = scenarios().flat_map(|scenario| {
        let mut types = HashMap::new();
        mappings_in(scenario).for_each(|mapping| note_types(&mapping, &mut types));
        let rename = move |body: String| {
            let known = |word| types.get(word).map_or(word, String::as_str);
            let names_in_scripts = |text| str::split(text, '\'').map(known).join("'");
            body.split('"').map(names_in_scripts).join("\"")
        };
        // Endless loops take long to be stopped, and the target for scripts has them.
        bodies_in(scenario, "/_search").filter(|body| !body.contains("while (")).map(rename)
    });
    lines(include_str!("../seeds/searches.ndjson")).chain(adapted).filter_map(|body| serde_json::from_str(&body).ok())
}

fn scenarios() -> impl Iterator<Item = &'static str> {
    SCENARIOS.files().filter_map(|file| file.contents_utf8())
}

fn bodies_in(scenario: &str, word: &str) -> impl Iterator<Item = String> {
    scenario.split("\n\n").filter_map(move |step| {
        let mut lines = step.lines().skip_while(|line| line.starts_with('#'));
        lines.next().filter(|request| request.contains(word))?;
        Some(lines.take_while(|line| !line.starts_with("=>")).join("\n")).filter(|body| !body.is_empty())
    })
}

fn mappings_in(scenario: &str) -> impl Iterator<Item = Value> {
    let bodies = bodies_in(scenario, "PUT /").filter_map(|body| serde_json::from_str::<Value>(&body).ok());
    bodies.filter_map(|body| body.get("properties").map(|_| &body).or(body.get("mappings")).cloned())
}

fn note_types(mapping: &Value, types: &mut HashMap<String, String>) {
    // These are also options of requests.
    const KEYWORDS: [&str; 8] = ["size", "value", "key", "from", "to", "type", "path", "order"];
    for (name, field) in mapping["properties"].as_object().into_iter().flatten() {
        if let Some(kind) = field["type"].as_str().filter(|kind| MAPPING.field(kind).is_some())
            && !KEYWORDS.contains(&name.as_str())
        {
            types.insert(name.clone(), kind.to_owned());
        }
    }
}
