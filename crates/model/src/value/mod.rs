//! Field values as they are stored. Every field type is one of three kinds of column.

mod csv;
mod ip;
mod number_format;
mod sketch;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use csv::csv_cell;
pub use ip::{format_ip, next_ip, parse_ip, parse_ip_range};
pub use number_format::{NumberFormat, java_double, java_float};
pub use sketch::{MAX_DROPPED_BITS, Sketch, SketchPair};

/// The longest keyword.
pub const MAX_TERM_BYTES: usize = 32_766;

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

impl Stored<'_> {
    pub fn into_owned(self) -> Stored<'static> {
        match self {
            Self::Int(number) => Stored::Int(number),
            Self::Float(number) => Stored::Float(number),
            Self::Text(text) => Stored::Text(Cow::Owned(text.into_owned())),
        }
    }
}

/// Shifts an `unsigned_long` into the signed range, keeping its order.
pub fn store_unsigned(value: u64) -> i64 {
    value.cast_signed() ^ i64::MIN
}

pub fn load_unsigned(stored: i64) -> u64 {
    (stored ^ i64::MIN).cast_unsigned()
}
