//! The metadata that a backup keeps, and how it comes back. The JSON of these types is a stored format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_model::Result;
use shardfold_model::date::now_millis;
use shardfold_model::index::IndexDefinition;

use crate::metadata::new_uuid;
use crate::{Alias, IndexMetadata, IndexSettings, Metadata, Settings, ShardCopies, Template, TemplateKind};

/// An index without what ties it to one cluster.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SavedIndex {
    pub definition: Arc<IndexDefinition>,
    pub source: String,
    routing_shards: u32,
    created_millis: i64,
    settings: IndexSettings,
    aliases: BTreeMap<String, Alias>,
}

/// Templates and persistent settings.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SavedSetup {
    settings: Settings,
    components: BTreeMap<String, Template>,
    composable: BTreeMap<String, Template>,
    legacy: BTreeMap<String, Template>,
}

impl SavedIndex {
    pub fn of(index: &IndexMetadata) -> Self {
        let IndexMetadata { definition, source, routing_shards, created_millis, settings, aliases, .. } = index.clone();
        Self { definition, source, routing_shards, created_millis, settings, aliases }
    }

    /// The same documents as a new index, whose shards are not placed yet.
    pub fn revive(&self, name: &str) -> IndexMetadata {
        let Self { definition, source, routing_shards, created_millis, settings, aliases } = self.clone();
        let (name, uuid, saved) = (name.to_owned(), new_uuid(), Arc::unwrap_or_clone(definition));
        IndexMetadata {
            copies: vec![ShardCopies::default(); saved.shards as usize],
            definition: Arc::new(IndexDefinition { name, uuid, is_deleting: false, ..saved }),
            restored_millis: Some(now_millis()),
            source,
            routing_shards,
            created_millis,
            settings,
            aliases,
        }
    }
}

impl SavedSetup {
    /// Leaves out the settings that name this cluster's nodes or steer its shards.
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            settings: metadata.settings.persistent.filtered(|key, _| !key.starts_with("cluster.routing.")),
            components: metadata.templates(TemplateKind::Component).clone(),
            composable: metadata.templates(TemplateKind::Composable).clone(),
            legacy: metadata.templates(TemplateKind::Legacy).clone(),
        }
    }
}

impl IndexMetadata {
    /// Gives the settings that fit these patterns their defaults.
    pub fn reset_settings(&mut self, patterns: &[String]) -> Result<()> {
        let resets = patterns.iter().map(|pattern| (pattern.clone(), Value::Null)).collect();
        self.change_settings(&IndexSettings::parse(&resets)?)
    }
}

impl Metadata {
    /// Adds an index whose shards are placed, after the checks of any new index. Changes nothing if it fails.
    pub fn add_restored(&mut self, index: IndexMetadata, is_system: bool) -> Result<()> {
        self.check_new_name(index.name(), is_system)?;
        self.admit(IndexMetadata { restored_millis: Some(now_millis()), ..index }).map(drop)
    }

    /// Replaces the templates and settings of the same names, and keeps the others.
    pub fn restore_setup(&mut self, saved: &SavedSetup) -> Result<()> {
        self.settings = Arc::new(self.settings.changed(&saved.settings, &Settings::default())?);
        let kinds = [
            (TemplateKind::Component, &saved.components),
            (TemplateKind::Composable, &saved.composable),
            (TemplateKind::Legacy, &saved.legacy),
        ];
        // Only the outcome has to be valid, so each is checked once all are in.
        kinds.iter().for_each(|&(kind, templates)| self.templates_mut(kind).extend(templates.clone()));
        for (kind, templates) in kinds {
            templates.iter().try_for_each(|(name, template)| self.put_template(kind, name, template.clone()))?;
        }
        Ok(())
    }
}
