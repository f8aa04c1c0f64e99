//! What is known of an entity or a metric, or a change to that.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use shardfold_model::date::Zone;
use shardfold_model::json::{FromJson, choose};
use shardfold_model::{Error, Result};
use shardfold_series::{Tags, field};

use super::words::{CommandField, Quoted};

pub const NAME: &str = "name";
pub const TAGS: &str = "tags";
pub const RETENTION_DAYS: &str = "retentionDays";

const MAX_TAGS: usize = 1024;
/// A name is the id of a document.
const MAX_NAME_BYTES: usize = 512;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    #[default]
    Entity,
    Metric,
}

/// In a change, a null field and an empty tag are cleared.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Description {
    #[serde(skip)]
    pub subject: Subject,
    pub name: String,
    #[serde(flatten)]
    pub fields: Map<String, Value>,
    pub tags: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy)]
pub struct FieldSpec {
    prefix: &'static str,
    pub name: &'static str,
    pub kind: ValueKind,
}

#[derive(Debug, Clone, Copy)]
pub enum ValueKind {
    Text,
    Flag,
    Days,
    Number,
    Zone,
    Choice(&'static [&'static str]),
}

const fn spec(prefix: &'static str, name: &'static str, kind: ValueKind) -> FieldSpec {
    FieldSpec { prefix, name, kind }
}

const ENTITY_FIELDS: usize = 4;
/// An entity has the first few.
const FIELDS: [FieldSpec; 10] = [
    spec("b", "enabled", ValueKind::Flag),
    spec("l", "label", ValueKind::Text),
    spec("i", "interpolate", ValueKind::Choice(&["LINEAR", "PREVIOUS"])),
    spec("z", "timeZone", ValueKind::Zone),
    spec("u", "units", ValueKind::Text),
    spec("d", "description", ValueKind::Text),
    spec("p", "dataType", ValueKind::Choice(&["SHORT", "INTEGER", "LONG", "FLOAT", "DOUBLE", "DECIMAL"])),
    spec("rd", RETENTION_DAYS, ValueKind::Days),
    spec("min", "minValue", ValueKind::Number),
    spec("max", "maxValue", ValueKind::Number),
];

impl Subject {
    pub fn of_plural(name: &str) -> Option<Self> {
        [Self::Entity, Self::Metric].into_iter().find(|subject| subject.plural() == name)
    }

    /// That of its command, and of its field in a sample.
    pub fn name(self) -> &'static str {
        match self {
            Self::Entity => field::ENTITY,
            Self::Metric => field::METRIC,
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Entity => "entities",
            Self::Metric => "metrics",
        }
    }

    pub(crate) fn fields(self) -> &'static [FieldSpec] {
        if self == Self::Entity { &FIELDS[..ENTITY_FIELDS] } else { &FIELDS }
    }

    /// In any letter case.
    pub(crate) fn field(self, name: &str) -> Option<FieldSpec> {
        self.fields().iter().find(|spec| spec.name.eq_ignore_ascii_case(name)).copied()
    }

    fn prefix(self) -> &'static str {
        &self.name()[..1]
    }
}

impl Description {
    pub fn new(subject: Subject, name: String) -> Self {
        Self { subject, name, fields: Map::new(), tags: BTreeMap::new() }
    }

    pub(super) fn parse(subject: Subject, fields: Vec<CommandField>) -> Result<Self> {
        let (mut description, mut names) = (Self::new(subject, String::new()), Vec::new());
        for field in fields {
            match subject.fields().iter().find(|spec| spec.prefix == field.prefix) {
                Some(spec) => description.set(*spec, &field.single()?)?,
                None if field.prefix == subject.prefix() => names.push(field.single()?.to_lowercase()),
                None if field.prefix == "t" => description.tags.extend([field.pair()?]),
                None => {
                    let known = subject.fields().iter().map(|spec| spec.prefix).join(", ");
                    let (command, own) = (subject.name(), subject.prefix());
                    return Err(Error::parsing(format!(
                        "[{command}] does not take [{}:]; its fields are [{own}, {known}, t]",
                        field.prefix
                    )));
                }
            }
        }
        let name = names.into_iter().exactly_one();
        description.name =
            name.map_err(|_| Error::parsing(format!("[{}] needs one [{}:]", subject.name(), subject.prefix())))?;
        description.check().map(|()| description)
    }

    /// Empty text clears the field.
    pub(crate) fn set(&mut self, spec: FieldSpec, text: &str) -> Result<()> {
        let json = Value::from(text);
        let invalid =
            |expected: String| Error::illegal_argument(format!("[{}] must be {expected}, not [{text}]", spec.name));
        let value = match spec.kind {
            _ if text.is_empty() => Value::Null,
            ValueKind::Text => json,
            ValueKind::Flag => bool::from_json(&json).ok_or_else(|| invalid(bool::expected()))?.into(),
            ValueKind::Days => u32::from_json(&json).ok_or_else(|| invalid(u32::expected()))?.into(),
            ValueKind::Number => f64::from_json(&json)
                .filter(|number| number.is_finite())
                .ok_or_else(|| invalid(f64::expected()))?
                .into(),
            ValueKind::Zone => Zone::parse(text).map(|_| json)?,
            ValueKind::Choice(names) => choose(text, &names.iter().map(|name| (*name, *name)).collect_vec())?.into(),
        };
        self.fields.insert(spec.name.to_owned(), value);
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !Self::may_be_named(&self.name) {
            return Err(Error::illegal_argument(format!(
                "a described {} needs a name of 1 to {MAX_NAME_BYTES} bytes",
                self.subject.name()
            )));
        }
        check_tag_count(&self.tags)
    }

    pub(super) fn may_be_named(name: &str) -> bool {
        (1..=MAX_NAME_BYTES).contains(&name.len())
    }

    /// As `k=v;k=v`.
    pub fn tag_set(&self) -> String {
        tags_of(&self.tags).to_string()
    }
}

pub fn tags_of(tags: &BTreeMap<String, String>) -> Tags {
    tags.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
}

pub fn check_tag_count(tags: &BTreeMap<String, String>) -> Result<()> {
    let too_many =
        || Error::illegal_argument(format!("a command may have {MAX_TAGS} tags, but this has {}", tags.len()));
    (tags.len() <= MAX_TAGS).then_some(()).ok_or_else(too_many)
}

/// The command that makes this change.
impl fmt::Display for Description {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}:{}", self.subject.name(), self.subject.prefix(), Quoted(&self.name))?;
        for spec in self.subject.fields() {
            if let Some(value) = self.fields.get(spec.name) {
                write!(out, " {}:{}", spec.prefix, Quoted(&String::from_json(value).unwrap_or_default()))?;
            }
        }
        self.tags.iter().try_for_each(|(name, value)| write!(out, " t:{}={}", Quoted(name), Quoted(value)))
    }
}
