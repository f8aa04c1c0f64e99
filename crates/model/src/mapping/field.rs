//! The leaves of a mapping.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Analyzer, MappingSettings, mapper_error};
use crate::date::DateFormat;
use crate::value::{Stored, StoredKind};
use crate::{Error, Result};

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
    pub indexed: bool,
    pub doc_values: bool,
    /// Whether a keyword has a lowercase normalizer.
    pub lowercase: bool,
    /// 1 unless the field is a `scaled_float`.
    pub scaling_factor: f64,
    pub null_value: Option<Stored<'static>>,
    /// In UTF-16 units, as Java counts.
    pub ignore_above: usize,
    pub ignore_malformed: bool,
    /// Whether documents may give numbers as strings, and fractions for whole numbers.
    pub lenient_numbers: bool,
    /// The path of a sketch that takes the place of this number in percentiles, in the documents that have one.
    pub sketch_field: Option<String>,
    pub meta: Map<String, Value>,
}

macro_rules! field_types {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum FieldType {
            $($variant,)*
        }

        impl FieldType {
            pub const NAMES: &[&str] = &[$($name,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

field_types! {
    Keyword "keyword",
    Text "text",
    Ip "ip",
    Join "join",
    Boolean "boolean",
    Byte "byte",
    Short "short",
    Integer "integer",
    Long "long",
    UnsignedLong "unsigned_long",
    HalfFloat "half_float",
    Float "float",
    Double "double",
    ScaledFloat "scaled_float",
    Date "date",
    GeoPoint "geo_point",
    Sketch "sketch",
}

impl FieldType {
    pub fn stored_kind(self) -> StoredKind {
        match self {
            Self::Keyword | Self::Text | Self::Ip | Self::Join => StoredKind::Text,
            Self::HalfFloat | Self::Float | Self::Double | Self::ScaledFloat | Self::Sketch => StoredKind::Float,
            _ => StoredKind::Int,
        }
    }

    /// Dates and booleans are stored as numbers, but do not count.
    pub fn is_number(self) -> bool {
        self.stored_kind() != StoredKind::Text
            && !matches!(self, Self::Boolean | Self::Date | Self::GeoPoint | Self::Sketch)
    }
}

impl Field {
    /// A field with default options.
    pub fn new(path: impl Into<String>, field_type: FieldType) -> Self {
        let analyzer = if field_type == FieldType::Text { Analyzer::Standard } else { Analyzer::Keyword };
        Self {
            path: path.into(),
            field_type,
            date_format: DateFormat::default(),
            analyzer,
            search_analyzer: analyzer,
            nested_path: None,
            indexed: true,
            doc_values: field_type != FieldType::Text,
            lowercase: false,
            scaling_factor: 1.0,
            null_value: None,
            ignore_above: usize::MAX,
            ignore_malformed: false,
            lenient_numbers: true,
            sketch_field: None,
            meta: Map::new(),
        }
    }

    /// As `_field_caps` reports it.
    pub fn is_searchable(&self) -> bool {
        self.indexed
    }

    pub fn is_aggregatable(&self) -> bool {
        self.doc_values
    }

    /// Whether its column holds the values themselves, for scripts and hits to show.
    pub fn has_plain_column(&self) -> bool {
        self.doc_values && self.field_type != FieldType::Sketch
    }

    /// `options` have been checked by [`super::options::checked`].
    pub(super) fn compile(
        path: &str,
        field_type: FieldType,
        options: &Map<String, Value>,
        settings: &MappingSettings,
    ) -> Result<Self> {
        let text = |key: &str| options.get(key).and_then(Value::as_str);
        let flag = |key: &str| options.get(key).and_then(Value::as_bool);
        let bad_option = |error: Error| mapper_error(format!("the mapping of [{path}] is not valid: {error}"));

        let mut field = Self::new(path, field_type);
        field.indexed = flag("index").unwrap_or(true);
        field.doc_values = flag("doc_values").unwrap_or(field.doc_values);
        field.lenient_numbers = flag("coerce").unwrap_or(settings.coerce);
        let may_be_malformed =
            field_type.is_number() || matches!(field_type, FieldType::Date | FieldType::Ip | FieldType::GeoPoint);
        field.ignore_malformed = flag("ignore_malformed").unwrap_or(settings.ignore_malformed && may_be_malformed);
        field.scaling_factor = options.get("scaling_factor").and_then(Value::as_f64).unwrap_or(1.0);
        field.sketch_field = text("sketch_field").map(str::to_owned);
        field.meta = options.get("meta").and_then(Value::as_object).cloned().unwrap_or_default();
        if let Some(limit) = options.get("ignore_above").and_then(Value::as_u64) {
            field.ignore_above = limit as usize;
        }
        if let Some(pattern) = text("format") {
            field.date_format = DateFormat::parse(pattern).map_err(bad_option)?;
        }
        if let Some(name) = text("analyzer") {
            field.analyzer = Analyzer::parse(name).map_err(bad_option)?;
        }
        field.search_analyzer =
            text("search_analyzer").map_or(Ok(field.analyzer), Analyzer::parse).map_err(bad_option)?;
        if let Some(name) = text("normalizer") {
            field.lowercase = settings.lowercases(name).ok_or_else(|| {
                mapper_error(format!(
                    "normalizer [{name}] not found for field [{path}]; the built-in one is [lowercase]"
                ))
            })?;
        }
        if let Some(value) = options.get("null_value") {
            field.null_value = Some(field.coerce(value).map_err(bad_option)?.into_owned());
        }
        Ok(field)
    }
}
