//! What each field of an index is.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;
use crate::date::DateFormat;
use crate::value::{Stored, StoredKind};

/// Serialises as the JSON of `GET _mapping`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Mapping;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldType {
    Keyword,
    Text,
    Ip,
    Join,
    Boolean,
    Byte,
    Short,
    Integer,
    Long,
    UnsignedLong,
    HalfFloat,
    Float,
    Double,
    ScaledFloat,
    Date,
    GeoPoint,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Analyzer {
    Standard,
    Simple,
    Whitespace,
    Keyword,
}

/// A leaf of a mapping. Multi-fields such as `brand.keyword` are fields of their own.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    /// The full dotted path, which also names the field's column and terms.
    pub path: String,
    pub field_type: FieldType,
    pub date_format: DateFormat,
    pub analyzer: Analyzer,
    pub search_analyzer: Analyzer,
    /// The path of the innermost `nested` object around this field.
    pub nested_path: Option<String>,
}

impl FieldType {
    pub fn name(self) -> &'static str {
        todo!()
    }

    pub fn stored_kind(self) -> StoredKind {
        match self {
            Self::Keyword | Self::Text | Self::Ip | Self::Join => StoredKind::Text,
            Self::HalfFloat | Self::Float | Self::Double | Self::ScaledFloat => StoredKind::Float,
            _ => StoredKind::Int,
        }
    }
}

impl Analyzer {
    /// Calls `emit` with each token in order.
    pub fn tokenize(self, text: &str, emit: impl FnMut(&str)) {
        let _ = emit;
        todo!("{text}")
    }
}

impl Field {
    /// A field with default options.
    pub fn new(path: impl Into<String>, field_type: FieldType) -> Self {
        todo!("{}{field_type:?}", path.into())
    }

    /// A scalar as this field would store it: coerced, rounded to the type's precision, normalised.
    pub fn coerce<'a>(&self, value: &'a Value) -> Result<Stored<'a>> {
        todo!("{value}")
    }
}

impl Mapping {
    pub fn parse(json: &Value) -> Result<Self> {
        todo!("{json}")
    }

    pub fn to_json(&self) -> Value {
        todo!()
    }

    /// This mapping grown by a `PUT _mapping` body. Refuses a change that would need reindexing.
    pub fn merged(&self, addition: &Value) -> Result<Self> {
        todo!("{addition}")
    }

    /// Follows `alias` fields. Also knows the internal fields: `_doc_count` (long), and `JOIN#PARENT` (keyword), which
    /// holds a document's own id if it is a `PARENT`, and its parent's id if it is a child of one.
    pub fn field(&self, path: &str) -> Option<&Field> {
        todo!("{path}")
    }

    /// Every mapped leaf, in the order of their paths.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        [].iter()
    }

    /// The paths of objects, each with whether it is `nested`.
    pub fn objects(&self) -> impl Iterator<Item = (&str, bool)> {
        [].into_iter()
    }

    pub fn is_nested(&self, path: &str) -> bool {
        todo!("{path}")
    }

    /// The join field, and the name of the parent of the relation `child`.
    pub fn join_parent(&self, child: &str) -> Option<(&Field, &str)> {
        todo!("{child}")
    }

    /// The join field, and the names of the children of the relation `parent`.
    pub fn join_children(&self, parent: &str) -> Option<(&Field, &[String])> {
        todo!("{parent}")
    }

    /// The first date field outside nested objects, in the order that fields were declared.
    pub fn first_date_field(&self) -> Option<&Field> {
        todo!()
    }
}
