//! What each field of an index is.
//!
//! A mapping is its *definition*, the checked JSON that requests are merged into, and the *layout* compiled from it,
//! which documents and searches look fields up in.

mod analyzer;
mod coerce;
mod definition;
pub(crate) mod dynamic;
mod field;
pub(crate) mod layout;
mod options;
mod settings;
#[cfg(test)]
mod tests;

pub use analyzer::Analyzer;
pub use field::{Field, FieldType};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
pub use settings::MappingSettings;

use self::definition::OnConflict;
use self::dynamic::DynamicRules;
use self::layout::Layout;
use crate::pattern::glob_matches;
use crate::{Error, ErrorKind, Result};

/// Serialises with its settings and its fields in declared order; [`Mapping::to_json`] is what users see.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Saved")]
pub struct Mapping {
    settings: MappingSettings,
    definition: Map<String, Value>,
    #[serde(skip)]
    pub(crate) layout: Layout,
    #[serde(skip)]
    pub(crate) dynamic_rules: DynamicRules,
}

#[derive(Deserialize)]
struct Saved {
    settings: MappingSettings,
    definition: Map<String, Value>,
}

impl Mapping {
    /// A mapping under the default settings.
    pub fn parse(json: &Value) -> Result<Self> {
        Self::default().merged(json)
    }

    /// The same fields under other settings. A lower limit on fields only stops the mapping from growing.
    pub fn with_settings(&self, settings: MappingSettings) -> Result<Self> {
        Self::compile(settings, self.definition.clone())
    }

    pub fn settings(&self) -> &MappingSettings {
        &self.settings
    }

    /// The JSON of `GET _mapping`.
    pub fn to_json(&self) -> Value {
        definition::presented(&self.definition)
    }

    /// This mapping grown by a `PUT _mapping` body. Refuses a change that would need reindexing.
    pub fn merged(&self, addition: &Value) -> Result<Self> {
        self.combined([addition], OnConflict::Refuse)
    }

    /// This mapping under that of a template with higher priority, whose fields replace those of the same name.
    pub fn overlaid(&self, overlay: &Value) -> Result<Self> {
        self.combined([overlay], OnConflict::Replace)
    }

    /// Only the fields at `paths`, with the objects around them and the targets of aliases among them.
    pub fn pruned<'a>(&'a self, paths: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let with_targets = paths.into_iter().filter_map(|path| Some([path, &self.field(path)?.path]));
        let properties = definition::pruned(&self.definition, &with_targets.flatten().collect::<Vec<_>>());
        Self::compile(self.settings.clone(), Map::from_iter([("properties".to_owned(), properties.into())]))
    }

    /// Follows `alias` fields. Also knows the internal fields: `_doc_count` (long), `_ignored` (keyword), and
    /// `JOIN#PARENT` (keyword), which holds a document's own id if it is a `PARENT`, and its parent's id if it is a
    /// child of one.
    pub fn field(&self, path: &str) -> Option<&Field> {
        self.layout.field(path)
    }

    /// Every mapped leaf, in the order of their paths.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.layout.mapped.iter().map(|&index| &self.layout.fields[index])
    }

    /// How many more fields its limit allows.
    pub fn free_fields(&self) -> usize {
        self.settings.total_fields_limit.saturating_sub(self.layout.size())
    }

    /// The path of each `alias` field, and the field that it stands for.
    pub fn aliases(&self) -> impl Iterator<Item = (&str, &Field)> {
        self.layout.aliases.iter().filter_map(|(path, target)| Some((path.as_str(), self.field(target)?)))
    }

    /// The fields and aliases that `pattern` names, each with its own name.
    pub fn matching(&self, pattern: &str) -> impl Iterator<Item = (&str, &Field)> {
        let fields = self.fields().map(|field| (field.path.as_str(), field));
        fields.chain(self.aliases()).filter(move |(name, _)| glob_matches(pattern, name))
    }

    /// The paths of objects, each with whether it is `nested`.
    pub fn objects(&self) -> impl Iterator<Item = (&str, bool)> {
        self.layout.objects.iter().map(|(path, &nested)| (path.as_str(), nested))
    }

    pub fn is_nested(&self, path: &str) -> bool {
        self.layout.objects.get(path) == Some(&true)
    }

    /// The JSON that defines a field, a multi-field or an alias.
    pub fn definition_of(&self, path: &str) -> Option<&Value> {
        definition::find(&self.definition, path)
    }

    /// The field that `field` is a multi-field of.
    pub fn parent_of(&self, field: &Field) -> Option<&Field> {
        let (parent, name) = field.path.rsplit_once('.')?;
        self.definition_of(parent)?.get("fields")?.get(name).and(self.field(parent))
    }

    /// The join field, and the name of the parent of the relation `child`.
    pub fn join_parent(&self, child: &str) -> Option<(&Field, &str)> {
        let join = self.layout.join.as_ref()?;
        Some((&self.layout.fields[join.field], &join.with_child(child)?.parent))
    }

    /// The join field, and the names of the children of the relation `parent`.
    pub fn join_children(&self, parent: &str) -> Option<(&Field, &[String])> {
        let join = self.layout.join.as_ref()?;
        Some((&self.layout.fields[join.field], &join.with_parent(parent)?.children))
    }

    /// The first date field outside nested objects, in the order that fields were declared.
    pub fn first_date_field(&self) -> Option<&Field> {
        self.layout.fields.iter().find(|field| field.field_type == FieldType::Date && field.nested_path.is_none())
    }

    pub fn routing_required(&self) -> bool {
        self.definition.contains_key("_routing")
    }

    pub fn source_enabled(&self) -> bool {
        !self.definition.contains_key("_source")
    }

    fn combined<'a>(&self, additions: impl IntoIterator<Item = &'a Value>, on_conflict: OnConflict) -> Result<Self> {
        let mut definition = self.definition.clone();
        for addition in additions {
            definition::merge(&mut definition, addition, on_conflict, self.settings.depth_limit)?;
        }
        let combined = Self::compile(self.settings.clone(), definition)?;
        if combined.layout.size() > self.layout.size() {
            self.settings.check_field_count(combined.layout.size())?;
        }
        Ok(combined)
    }

    fn compile(settings: MappingSettings, definition: Map<String, Value>) -> Result<Self> {
        let layout = Layout::compile(&definition, &settings)?;
        let dynamic_rules = DynamicRules::compile(&definition)?;
        Ok(Self { settings, definition, layout, dynamic_rules })
    }
}

impl Default for Mapping {
    fn default() -> Self {
        Self::compile(MappingSettings::default(), Map::new()).expect("the empty mapping is valid")
    }
}

impl PartialEq for Mapping {
    fn eq(&self, other: &Self) -> bool {
        self.settings == other.settings && self.definition == other.definition
    }
}

impl TryFrom<Saved> for Mapping {
    type Error = Error;

    fn try_from(saved: Saved) -> Result<Self> {
        Self::compile(saved.settings, saved.definition)
    }
}

pub(crate) fn mapper_error(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::MapperParsing, reason)
}

pub(crate) fn child_path(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") }
}
