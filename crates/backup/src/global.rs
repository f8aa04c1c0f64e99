//! What a cluster holds apart from its indices.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_cluster::{Definition, Definitions, Deletion, Metadata, SavedSetup};
use shardfold_model::Result;
use shardfold_model::index::is_system_name;

use crate::{Registration, RestoreRecord};

/// Old credentials would undo a revocation, a webhook has secrets, and the others describe only this cluster and this
/// moment.
const UNSAVED_KINDS: &[&str] =
    &["user", "api_key", "rule_webhook", Registration::KIND, Deletion::KIND, RestoreRecord::KIND];

#[derive(Serialize, Deserialize)]
pub(crate) struct GlobalState {
    setup: SavedSetup,
    definitions: Definitions,
}

/// A definition in a snapshot.
#[derive(Clone, Copy)]
pub(crate) struct Saved<'a> {
    kind: &'a str,
    name: &'a str,
    json: &'a Arc<Value>,
}

impl GlobalState {
    pub fn of(metadata: &Metadata) -> Self {
        let saved = metadata.definitions.0.iter().filter(|(kind, _)| is_saved(kind));
        let definitions: BTreeMap<_, _> = saved.map(|(kind, named)| (kind.clone(), named.clone())).collect();
        Self { setup: SavedSetup::of(metadata), definitions: Definitions(definitions) }
    }

    pub fn restore_setup(&self, metadata: &mut Metadata) -> Result<()> {
        metadata.restore_setup(&self.setup)
    }

    pub fn definitions(&self) -> impl Iterator<Item = Saved<'_>> {
        self.all().filter(|definition| !is_system_name(definition.name))
    }

    /// Those that are named after a store, and go where it goes.
    pub fn notes_on<'a>(&'a self, store: Option<&'a str>) -> impl Iterator<Item = Saved<'a>> {
        self.all().filter(move |notes| Some(notes.name) == store)
    }

    fn all(&self) -> impl Iterator<Item = Saved<'_>> {
        let kinds = self.definitions.0.iter().filter(|(kind, _)| is_saved(kind));
        kinds.flat_map(|(kind, named)| named.iter().map(move |(name, json)| Saved { kind, name, json }))
    }
}

impl<'a> Saved<'a> {
    /// The system index that holds its history, without which it must not be restored.
    pub fn store(self) -> Option<&'a str> {
        self.json.get("store")?.as_str().filter(|name| is_system_name(name))
    }

    pub fn exists_in(self, metadata: &Metadata) -> bool {
        metadata.definitions.0.get(self.kind).is_some_and(|named| named.contains_key(self.name))
    }

    pub fn add_to(self, metadata: &mut Metadata) {
        let named = metadata.definitions.0.entry(self.kind.to_owned()).or_default();
        Arc::make_mut(named).insert(self.name.to_owned(), self.json.clone());
    }

    pub fn label(self) -> String {
        format!("{}:{}", self.kind, self.name)
    }
}

fn is_saved(kind: &str) -> bool {
    !UNSAVED_KINDS.contains(&kind)
}
