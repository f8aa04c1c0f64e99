//! The one type that a search gives a field, and the types that each aggregation accepts.

use itertools::Itertools;
use shardfold_model::mapping::FieldType;
use shardfold_model::{Error, Result};

use crate::request::FieldSummary;

/// What a field's values are taken as, the same on every shard whatever its own index calls the field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueType {
    Keyword,
    Ip,
    Boolean,
    Long,
    Unsigned,
    Double,
    Date,
    GeoPoint,
}

/// The types that an aggregation works on. The first is assumed where no index maps the field.
pub type Accepted = &'static [ValueType];

impl ValueType {
    pub const NUMBERS: Accepted = &[Self::Double, Self::Long, Self::Unsigned, Self::Date, Self::Boolean];
    pub const DATES: Accepted = &[Self::Date, Self::Long, Self::Double, Self::Boolean];
    pub const POINTS: Accepted = &[Self::GeoPoint];
    pub const TERMS: Accepted =
        &[Self::Keyword, Self::Ip, Self::Double, Self::Long, Self::Unsigned, Self::Date, Self::Boolean];
    pub const ANY: Accepted =
        &[Self::Keyword, Self::Ip, Self::Double, Self::Long, Self::Unsigned, Self::Date, Self::Boolean, Self::GeoPoint];

    /// The one type that holds the values of every index, or `None` if no index maps the field.
    pub fn of_field(path: &str, summary: &FieldSummary) -> Result<Option<Self>> {
        let mut common = None;
        for &field_type in &summary.types {
            let own = match field_type {
                FieldType::Text => {
                    return Err(Error::illegal_argument(format!(
                        "[{path}] is a [text] field, which is for full-text search; \
                         aggregate and sort on a keyword field instead, such as [{path}.keyword]"
                    )));
                }
                FieldType::Sketch => {
                    return Err(Error::illegal_argument(format!(
                        "[{path}] is a [sketch] field, which only [percentiles], [percentile_ranks] and \
                         [median_absolute_deviation] can read"
                    )));
                }
                FieldType::Keyword | FieldType::Join => Self::Keyword,
                FieldType::Ip => Self::Ip,
                FieldType::Boolean => Self::Boolean,
                FieldType::Byte | FieldType::Short | FieldType::Integer | FieldType::Long => Self::Long,
                FieldType::UnsignedLong => Self::Unsigned,
                FieldType::HalfFloat | FieldType::Float | FieldType::Double | FieldType::ScaledFloat => Self::Double,
                FieldType::Date => Self::Date,
                FieldType::GeoPoint => Self::GeoPoint,
            };
            common = Some(common.map_or(Some(own), |common: Self| common.join(own)).ok_or_else(|| {
                let types = summary.types.iter().map(|field_type| field_type.name()).join(", ");
                Error::illegal_argument(format!(
                    "[{path}] has the types [{types}] in different indices; search only indices that agree on it"
                ))
            })?);
        }
        Ok(common)
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Keyword | Self::Ip)
    }

    /// Whether values are whole numbers that are stored as themselves.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::Boolean | Self::Long | Self::Date)
    }

    pub fn name(self) -> &'static str {
        self.field_type().name()
    }

    fn join(self, other: Self) -> Option<Self> {
        if self == other {
            Some(self)
        } else if self.is_signed() && other.is_signed() {
            Some(Self::Long)
        } else {
            (Self::NUMBERS.contains(&self) && Self::NUMBERS.contains(&other)).then_some(Self::Double)
        }
    }

    pub(super) fn field_type(self) -> FieldType {
        match self {
            Self::Keyword => FieldType::Keyword,
            Self::Ip => FieldType::Ip,
            Self::Boolean => FieldType::Boolean,
            Self::Long => FieldType::Long,
            Self::Unsigned => FieldType::UnsignedLong,
            Self::Double => FieldType::Double,
            Self::Date => FieldType::Date,
            Self::GeoPoint => FieldType::GeoPoint,
        }
    }
}
