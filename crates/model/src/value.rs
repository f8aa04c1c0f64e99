//! Field values as they are stored. Every field type is one of three kinds of column.

use std::borrow::Cow;

#[derive(Debug, Clone, PartialEq)]
pub enum Stored<'a> {
    /// Whole numbers, booleans (0 and 1), dates (epoch milliseconds), `unsigned_long` ([`store_unsigned`])
    /// and `geo_point` ([`crate::geo::GeoPoint::pack`]).
    Int(i64),
    /// Finite, and already rounded to the precision of its field type.
    Float(f64),
    /// Keywords, text, and addresses (32 hexadecimal digits, so that they sort as addresses do).
    Text(Cow<'a, str>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoredKind {
    Int,
    Float,
    Text,
}

/// Shifts an `unsigned_long` into the signed range, keeping its order.
pub fn store_unsigned(value: u64) -> i64 {
    value.cast_signed() ^ i64::MIN
}

pub fn load_unsigned(stored: i64) -> u64 {
    (stored ^ i64::MIN).cast_unsigned()
}

/// A double as Java prints it (`5.0`, `1.0E10`), which is how OpenSearch spells numbers inside keys.
pub fn java_double(value: f64) -> String {
    todo!("{value}")
}

/// A stored address in its usual notation.
pub fn format_ip(stored: &str) -> String {
    todo!("{stored}")
}

/// A `format` such as `0.00` or `#,##0.0%`, after Java's `DecimalFormat`.
#[derive(Debug, Clone)]
pub struct NumberFormat;

impl NumberFormat {
    pub fn parse(pattern: &str) -> crate::Result<Self> {
        todo!("{pattern}")
    }

    pub fn format(&self, value: f64) -> String {
        todo!("{value}")
    }
}
