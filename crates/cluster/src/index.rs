//! One index: how it comes to be, and how it may change.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use shardfold_model::date::now_millis;
use shardfold_model::index::IndexDefinition;
use shardfold_model::json::Object;
use shardfold_model::mapping::{Field, FieldType, Mapping};
use shardfold_model::{Error, ErrorKind, Result};

use crate::metadata::new_uuid;
use crate::{Alias, IndexSettings, Metadata, Settings, ShardCopies, check_system_access};

const READ_ONLY: &str = "index.blocks.read_only";
const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IndexMetadata {
    pub definition: Arc<IndexDefinition>,
    /// Whose documents these are: the uuid that the index was created with, which a restore from a backup keeps.
    pub source: String,
    /// The number of slots that routing values hash to, a multiple of the number of shards.
    pub routing_shards: u32,
    pub created_millis: i64,
    /// When it came back from a backup.
    pub restored_millis: Option<i64>,
    pub settings: IndexSettings,
    pub aliases: BTreeMap<String, Alias>,
    /// By shard number.
    pub copies: Vec<ShardCopies>,
}

// Lets `Arc` compare by address first, so that finding what a commit changed skips the other indices.
impl Eq for IndexMetadata {}

/// What a request or a template asks of a new index.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct IndexSpec {
    pub settings: IndexSettings,
    pub mappings: Map<String, Value>,
    pub aliases: BTreeMap<String, Alias>,
    /// A feature asks for a system index, which no template or limit applies to.
    #[serde(skip)]
    pub system: bool,
}

impl IndexSpec {
    /// Consumes `settings`, `mappings` and `aliases`.
    pub fn parse(body: &mut Object) -> Result<Self> {
        let nothing = Map::new();
        let mut part = |key| Ok::<_, Error>(body.optional::<&Map<_, _>>(key)?.unwrap_or(&nothing).clone());
        Ok(Self {
            settings: IndexSettings::parse(&part("settings")?)?,
            mappings: part("mappings")?,
            aliases: Alias::parse_all(&part("aliases")?)?,
            system: false,
        })
    }
}

impl Metadata {
    /// Adds an index with a new uuid, made from the templates that fit its name and then from `request`.
    /// Changes nothing if it fails.
    pub fn add_index(&mut self, name: &str, request: &IndexSpec) -> Result<Arc<IndexMetadata>> {
        self.check_new_name(name, request.system)?;
        let mut layers = if request.system { Vec::new() } else { self.templates.layers_for(name)? };
        layers.push(request);
        let mut index = IndexMetadata::new(name, &layers)?;
        self.place(&mut index);
        self.admit(index)
    }

    pub(crate) fn check_new_name(&self, name: &str, is_system: bool) -> Result<()> {
        check_system_access(name, is_system)?;
        if self.indices.contains_key(name) {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("index [{name}] already exists")).in_index(name));
        }
        let uppercase = name.chars().any(char::is_uppercase).then_some("must be lowercase");
        let taken = self.aliased(name).next().map(|_| "already exists as alias");
        if let Some(fault) = name_fault(name).or(uppercase).or(taken) {
            let reason = format!("Invalid index name [{name}], {fault}");
            return Err(Error::new(ErrorKind::InvalidIndexName, reason).in_index(name));
        }
        Ok(())
    }

    /// Adds an index whose name is free, unless it has too many shards or an alias that cannot be.
    pub(crate) fn admit(&mut self, index: IndexMetadata) -> Result<Arc<IndexMetadata>> {
        let (name, index) = (&index.name().to_owned(), Arc::new(index));
        let nodes = self.members.values().filter(|member| member.roles.shard).count().max(1);
        let limit = self.settings.max_shards_per_node().saturating_mul(nodes as u32);
        let counted = self.indices.values().filter(|index| !index.definition.is_system());
        if !index.definition.is_system()
            && counted.map(|index| index.definition.shards).sum::<u32>() + index.definition.shards > limit
        {
            return Err(Error::illegal_argument(format!(
                "index [{name}] would take the cluster past {limit} shards; delete indices or raise \
                 [cluster.max_shards_per_node]"
            )));
        }
        self.indices.insert(name.to_owned(), index.clone());
        index
            .aliases
            .keys()
            .try_for_each(|alias| self.check_alias(alias))
            .inspect_err(|_| _ = self.indices.remove(name))?;
        Ok(index)
    }
}

impl IndexMetadata {
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// The settings as `GET _settings` shows them.
    pub fn reported_settings(&self) -> Settings {
        let created = self.created_millis.to_string();
        let mut facts = vec![
            ("index.creation_date", created.as_str()),
            ("index.provided_name", self.name()),
            ("index.uuid", &self.definition.uuid),
        ];
        facts.extend(self.definition.time_field.as_deref().map(|field| ("index.time_field", field)));
        self.settings.reported(&facts)
    }

    /// Also fixes the time field once the mapping has it, which is before any of its values can be indexed.
    pub fn set_mapping(&mut self, mapping: Mapping) -> Result<()> {
        if mapping == *self.definition.mapping {
            return Ok(());
        }
        let time_field = match &self.definition.time_field {
            Some(fixed) => Some(fixed.clone()),
            None => choose_time_field(&self.settings, &mapping)?,
        };
        let definition = self.next_definition();
        definition.time_field = time_field;
        definition.mapping = Arc::new(mapping);
        Ok(())
    }

    pub fn change_settings(&mut self, change: &IndexSettings) -> Result<()> {
        self.settings = self.settings.changed(change)?;
        self.next_definition().refresh_interval_millis = self.settings.refresh_interval_millis();
        self.set_mapping(self.definition.mapping.with_settings(self.settings.for_mapping()?)?)
    }

    pub fn check_writable(&self) -> Result<()> {
        self.definition.check_not_deleting()?;
        self.check_blocks(&["index.blocks.write", READ_ONLY, "index.blocks.read_only_allow_delete"])
    }

    /// Whether the index may be deleted or its mapping changed.
    pub fn check_alterable(&self) -> Result<()> {
        self.check_blocks(&[READ_ONLY])
    }

    /// Later layers override earlier ones.
    pub(crate) fn new(name: &str, layers: &[&IndexSpec]) -> Result<Self> {
        let mut settings = IndexSettings::default();
        layers.iter().for_each(|layer| settings.overlay(&layer.settings));
        let mut mapping = Mapping::default().with_settings(settings.for_mapping()?)?;
        for layer in layers {
            mapping = mapping.overlaid(&layer.mappings.clone().into())?;
        }
        let aliases = layers.iter().flat_map(|layer| layer.aliases.clone());
        let definition = IndexDefinition {
            name: name.to_owned(),
            uuid: new_uuid(),
            version: 1,
            shards: settings.shards(),
            time_field: choose_time_field(&settings, &mapping)?,
            mapping: Arc::new(mapping),
            refresh_interval_millis: settings.refresh_interval_millis(),
            is_deleting: false,
        };
        Ok(Self {
            source: definition.uuid.clone(),
            definition: Arc::new(definition),
            routing_shards: settings.routing_shards()?,
            copies: vec![ShardCopies::default(); settings.shards() as usize],
            created_millis: now_millis(),
            restored_millis: None,
            settings,
            aliases: aliases.map(|(alias, options)| (alias.replace("{index}", name), options)).collect(),
        })
    }

    pub(crate) fn next_definition(&mut self) -> &mut IndexDefinition {
        let definition = Arc::make_mut(&mut self.definition);
        definition.version += 1;
        definition
    }

    fn check_blocks(&self, blocks: &[&str]) -> Result<()> {
        let Some(block) = self.settings.block(blocks) else { return Ok(()) };
        let reason = format!("index [{}] is blocked by the setting [{block}]; set it to false", self.name());
        Err(Error::new(ErrorKind::Blocked, reason).in_index(self.name()))
    }
}

/// Why a name can be neither an index's nor an alias's.
pub(crate) fn name_fault(name: &str) -> Option<&'static str> {
    if matches!(name, "" | "." | "..") {
        Some("must not be empty, '.' or '..'")
    } else if name.starts_with(['_', '-', '+']) {
        Some("must not start with '_', '-', or '+'")
    } else if name.contains(|c: char| c.is_control() || r#"\/*?"<>| ,#:"#.contains(c)) {
        Some(r#"must not contain spaces, control characters or any of \ / * ? " < > | , # :"#)
    } else {
        (name.len() > MAX_NAME_BYTES).then_some("must not be longer than 255 bytes")
    }
}

fn choose_time_field(settings: &IndexSettings, mapping: &Mapping) -> Result<Option<String>> {
    let is_usable = |field: &&Field| field.field_type == FieldType::Date && field.nested_path.is_none();
    let chosen = match settings.time_field().map(|name| mapping.field(name)) {
        Some(Some(field)) if !is_usable(&field) => {
            let reason =
                format!("[index.time_field] names [{}], which must be a date outside nested objects", field.path);
            return Err(Error::illegal_argument(reason));
        }
        Some(named) => named,
        None => {
            let sorted = settings.first_sort_field().and_then(|name| mapping.field(name));
            sorted.filter(is_usable).or_else(|| mapping.first_date_field())
        }
    };
    Ok(chosen.map(|field| field.path.clone()))
}
