//! How keys and values are printed.

use shardfold_model::date::{DateFormat, Zone};
use shardfold_model::geo::GeoPoint;
use shardfold_model::value::{NumberFormat, format_ip, java_double, load_unsigned};
use shardfold_model::{Error, Result};

use super::{ValueSource, ValueType};
use crate::key::{Key, ordered_to_float};
use crate::output::{Json, Members};

#[derive(Debug, Clone)]
pub enum ValueFormat {
    Raw,
    Boolean,
    Number(NumberFormat),
    Date { format: DateFormat, zone: Zone },
}

impl ValueFormat {
    pub fn new(value_type: ValueType, pattern: Option<&str>, mapped_pattern: Option<&str>, zone: Zone) -> Result<Self> {
        Ok(match (value_type, pattern) {
            (ValueType::Date, pattern) => {
                let format = pattern.or(mapped_pattern).map(DateFormat::parse).transpose()?.unwrap_or_default();
                Self::Date { format, zone }
            }
            (ValueType::Boolean, None) => Self::Boolean,
            (_, None) => Self::Raw,
            (ValueType::Long | ValueType::Unsigned | ValueType::Double, Some(pattern)) => {
                Self::Number(NumberFormat::parse(pattern)?)
            }
            (_, Some(_)) => {
                let reason = format!("[format] applies to numbers and dates, not to [{}] values", value_type.name());
                return Err(Error::illegal_argument(reason));
            }
        })
    }

    /// The `…_as_string` that goes beside a number, if any does.
    pub fn print(&self, value: f64) -> Option<String> {
        match self {
            Self::Raw => None,
            Self::Boolean => Some((value != 0.0).to_string()),
            Self::Number(format) => Some(format.format(value)),
            Self::Date { format, zone } => Some(format.print(value as i64, zone)),
        }
    }

    /// A number as it appears in the name of a bucket.
    pub fn label(&self, value: f64) -> String {
        self.print(value).unwrap_or_else(|| java_double(value))
    }
}

impl ValueSource {
    /// A key as the JSON value that it stands for.
    pub fn json_of(&self, key: &Key) -> Json {
        match (key.undirected(), self.value_type) {
            (Key::Int(stored), ValueType::Unsigned) => load_unsigned(*stored).into(),
            (Key::Int(packed), ValueType::GeoPoint) => {
                let GeoPoint { lat, lon } = GeoPoint::unpack(*packed);
                format!("{lat}, {lon}").into()
            }
            (Key::Int(value), _) => (*value).into(),
            (Key::Float(ordered), _) => ordered_to_float(*ordered).into(),
            (Key::Text(stored), ValueType::Ip) => format_ip(stored).into(),
            (Key::Text(text), _) => text.clone().into(),
            _ => Json::Null,
        }
    }

    /// The `key_as_string` that goes beside a key, if any does.
    pub fn print(&self, key: &Key) -> Option<String> {
        match self.json_of(key) {
            Json::Int(value) => self.format.print(value as f64),
            Json::Float(value) => self.format.print(value),
            _ => None,
        }
    }

    /// A key in its format if it has one, for where no `key_as_string` goes beside it.
    pub fn formatted(&self, key: &Key) -> Json {
        match self.format {
            ValueFormat::Boolean => (*key.undirected() != Key::Int(0)).into(),
            _ => self.print(key).map_or_else(|| self.json_of(key), Json::from),
        }
    }

    /// The `key` and `key_as_string` of a bucket of terms.
    pub fn key_members(&self, key: &Key) -> Members {
        let mut members = Members::default().with("key", self.json_of(key));
        if !self.value_type.is_text() {
            members.push_some("key_as_string", self.print(key));
        }
        members
    }
}
