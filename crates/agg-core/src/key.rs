//! Bucket keys and sort values, in a form that means the same on every shard.

use std::cmp::Reverse;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use shardfold_model::nesting;

/// The words for an order, each with whether it descends.
pub const DIRECTIONS: &[(&str, bool)] = &[("asc", false), ("desc", true)];

/// Keys of one aggregation are of one kind, and the derived order is their natural order.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Key {
    /// No value, sorted before every value.
    First,
    Int(i64),
    /// A double as [`float_to_ordered`] gives it.
    Float(i64),
    Text(CompactString),
    Tuple(#[serde(deserialize_with = "nesting::bounded")] Box<[Key]>),
    Descending(#[serde(deserialize_with = "nesting::bounded")] Box<Reverse<Key>>),
    /// No value, sorted after every value.
    Last,
}

impl Key {
    pub fn float(value: f64) -> Self {
        Self::Float(float_to_ordered(value))
    }

    pub fn directed(self, is_descending: bool) -> Self {
        if is_descending { Self::Descending(Box::new(Reverse(self))) } else { self }
    }

    pub fn undirected(&self) -> &Self {
        match self {
            Self::Descending(key) => &key.0,
            key => key,
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        match *self {
            Self::Int(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Int(value) => Some(value as f64),
            Self::Float(ordered) => Some(ordered_to_float(ordered)),
            _ => None,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Empty unless the key is a tuple.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Tuple(parts) => parts,
            _ => &[],
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Text(text) if text.is_heap_allocated() => text.capacity(),
            Self::Tuple(keys) => keys.iter().map(|key| size_of::<Self>() + key.heap_bytes()).sum(),
            Self::Descending(key) => size_of::<Self>() + key.0.heap_bytes(),
            _ => 0,
        }
    }
}

/// The integer that sorts among others as `value` does among doubles.
#[inline]
pub fn float_to_ordered(value: f64) -> i64 {
    flip_negatives(value.to_bits().cast_signed())
}

#[inline]
pub fn ordered_to_float(ordered: i64) -> f64 {
    f64::from_bits(flip_negatives(ordered).cast_unsigned())
}

#[inline]
fn flip_negatives(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}
