//! A field of some indices as a column.

use datafusion::arrow::datatypes::DataType;
use shardfold_model::mapping::{Field, FieldType};

use crate::clock::Clock;

#[derive(Debug, Clone)]
pub struct TableColumn {
    pub name: String,
    pub field: String,
    pub kind: Kind,
    /// Some index has no doc values for it, so it is read from `_source` and nothing on it is pushed down.
    pub is_in_source: bool,
    /// The query only shows it, so several values may stand in one text as a JSON list.
    pub shows_lists: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Text that the shards can only test for equality, such as an address.
    Label,
    Bool,
    Int,
    Unsigned,
    Single,
    Double,
    Time,
}

impl TableColumn {
    pub fn new(field: &str, kind: Kind) -> Self {
        Self { name: field.to_owned(), field: field.to_owned(), kind, is_in_source: false, shows_lists: false }
    }

    pub fn of_field(name: &str, field: &Field) -> Self {
        let kind = match field.field_type {
            FieldType::Ip => Kind::Label,
            FieldType::Boolean => Kind::Bool,
            FieldType::Byte | FieldType::Short | FieldType::Integer | FieldType::Long => Kind::Int,
            FieldType::UnsignedLong => Kind::Unsigned,
            FieldType::HalfFloat | FieldType::Float => Kind::Single,
            FieldType::Double | FieldType::ScaledFloat => Kind::Double,
            FieldType::Date => Kind::Time,
            _ => Kind::Text,
        };
        let is_stored = field.doc_values
            && (kind != Kind::Text || matches!(field.field_type, FieldType::Keyword | FieldType::Join));
        Self { is_in_source: !is_stored, ..Self::new(name, kind) }
    }

    /// Makes it hold the values of `other` too. Numbers of different kinds become doubles, and anything else text.
    pub fn widen(&mut self, other: &Self) {
        self.is_in_source |= other.is_in_source;
        if self.kind != other.kind {
            let are_numbers = self.kind.is_number() && other.kind.is_number();
            self.kind = if are_numbers { Kind::Double } else { Kind::Text };
            self.is_in_source |= !are_numbers;
        }
    }
}

impl Kind {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Unsigned | Self::Single | Self::Double)
    }

    pub fn data_type(self, clock: &Clock) -> DataType {
        match self {
            Self::Text | Self::Label => DataType::Utf8,
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Unsigned => DataType::UInt64,
            Self::Single => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Time => clock.time_type(),
        }
    }
}
