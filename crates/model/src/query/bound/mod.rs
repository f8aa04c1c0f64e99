//! A condition bound to a field: a test of its stored values. Shards run it on their documents, and persisted
//! aggregations on the keys of their buckets.

mod terms;
mod values;

use std::slice;

use serde_json::Value;

pub use terms::TermSet;
pub use values::ValueTest;

use super::{Condition, Pattern, Syntax};
use crate::date::Zone;
use crate::json::FromJson;
use crate::mapping::{Field, FieldType};
use crate::value::{Stored, StoredKind};
use crate::{Error, Result};

pub enum Test {
    Exists,
    /// Unlike [`Test::Terms`], scored by relevance if the field is text.
    Term(String),
    Terms(TermSet),
    Values(ValueTest),
    AnyOf(Vec<Test>),
}

impl Condition {
    /// Whether it looks for words, which single values cannot be tested for.
    pub fn is_analyzed(&self, field: &Field) -> bool {
        let Self::Text(text) = self else { return false };
        field.field_type == FieldType::Text || (text.analyzer.is_some() && field.field_type == FieldType::Keyword)
    }

    /// For a condition that is not [analyzed](Self::is_analyzed).
    pub fn bind(&self, field: &Field, now: i64) -> Result<Test> {
        let has_terms = field.field_type.stored_kind() == StoredKind::Text;
        let one = |value: &Value, zone: &Zone| match has_terms {
            true => terms::one(field, value),
            false => values::any_of(field, slice::from_ref(value), zone, now),
        };
        match self {
            Self::Exists => Ok(Test::Exists),
            _ if field.field_type == FieldType::Sketch => Err(unfit(field, "queries other than [exists]")),
            Self::Term(value) => one(value, &Zone::UTC),
            Self::Terms(list) if has_terms => terms::any_of(field, list),
            Self::Terms(list) => values::any_of(field, list, &Zone::UTC, now),
            Self::TermsLookup(lookup) => {
                Err(unfit(field, &format!("a terms lookup in [{}] at this place; list the values", lookup.index)))
            }
            Self::Range(bounds) if has_terms => terms::range(field, bounds),
            Self::Range(bounds) => values::range(field, bounds, now),
            Self::Pattern(pattern) => terms::pattern(field, pattern),
            Self::Text(text) if text.ends_in_prefix => {
                let text = String::from_json(&text.text).unwrap_or_default();
                terms::pattern(
                    field,
                    &Pattern { syntax: Syntax::Prefix, text, case_insensitive: false, analyzed: true },
                )
            }
            Self::Text(text) => one(&text.text, &text.time_zone),
            Self::GeoBox { area, .. } => values::on_points(field, ValueTest::InBox(*area)),
            &Self::GeoDistance { origin, meters, .. } => values::on_points(field, ValueTest::Near { origin, meters }),
        }
    }
}

impl Test {
    /// For any value but a point.
    pub fn accepts(&self, value: &Stored) -> bool {
        match (self, value) {
            (Self::Exists, _) => true,
            (Self::Term(term), Stored::Text(text)) => term == text,
            (Self::Terms(terms), Stored::Text(text)) => terms.contains(text),
            (Self::Values(ValueTest::Ints(ranges)), Stored::Int(number)) => values::holds(ranges, *number),
            (Self::Values(ValueTest::Floats(ranges)), Stored::Float(number)) => values::holds(ranges, *number),
            (Self::AnyOf(tests), _) => tests.iter().any(|test| test.accepts(value)),
            _ => false,
        }
    }
}

/// The error for a `query` that `field` cannot take.
pub fn unfit(field: &Field, query: &str) -> Error {
    let (path, field_type) = (&field.path, field.field_type.name());
    Error::illegal_argument(format!("the [{field_type}] field [{path}] does not support {query}"))
}
