//! Digests say whether the documents of a stretch of time are still those that a stored state was made from.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Range, SubAssign};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shardfold_model::mapping::{FieldType, Mapping};
use shardfold_model::{Error, Result};

use crate::sketch::hash_number;

/// The times that cells can hold, which leaves room to round them. It reaches 146 million years each way.
pub const CELL_TIMES: Range<i64> = -(1 << 62)..1 << 62;

/// Stands for a set of versions of documents, whatever their order and their segments. It is the same on every copy
/// of a shard, and any write to one of the documents changes it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest {
    pub docs: u64,
    pub hash: u64,
}

/// Cells are `width` milliseconds long and aligned to the epoch. A document is in the cell of its earliest time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DigestQuery {
    pub field: String,
    pub width: i64,
    /// Ascending, apart, and made of whole cells.
    pub ranges: Vec<Range<i64>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Digests {
    /// The cells that have documents, by their starts.
    pub cells: BTreeMap<i64, Digest>,
    /// The version of the index's definition that the shard had, whose mapping has the fields of all the documents.
    pub index_version: u64,
    /// Whether the shard may have a document without a time among [`CELL_TIMES`].
    pub has_untimed: bool,
    /// Whether it may have one with several.
    pub has_several_times: bool,
}

impl Digest {
    /// Every write has an arrival stamp of its own.
    #[inline]
    pub fn of_document(arrival: u64) -> Self {
        Self { docs: 1, hash: hash_number(arrival.cast_signed()) }
    }
}

impl AddAssign for Digest {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = Self { docs: self.docs.wrapping_add(other.docs), hash: self.hash.wrapping_add(other.hash) };
    }
}

impl SubAssign for Digest {
    fn sub_assign(&mut self, other: Self) {
        *self = Self { docs: self.docs.wrapping_sub(other.docs), hash: self.hash.wrapping_sub(other.hash) };
    }
}

impl DigestQuery {
    /// A query for the documents that have a time in the ranges.
    pub fn within(&self) -> Value {
        within(&self.field, &self.ranges)
    }
}

/// A query for the documents whose date `field` has a value in `ranges`, which must not be none.
pub fn within(field: &str, ranges: &[Range<i64>]) -> Value {
    let query = |range: &Range<i64>| {
        let (first, end) = (Some(range.start).filter(|&first| first > CELL_TIMES.start), range.end);
        json!({"range": {field: {"gte": first, "lt": (end < CELL_TIMES.end).then_some(end), "format": "epoch_millis"}}})
    };
    json!({"bool": {"should": ranges.iter().map(query).collect::<Value>()}})
}

/// Refuses a `time_field` that cannot place documents in cells. One that is not mapped yet passes.
pub fn check_time_field(mapping: &Mapping, path: &str) -> Result<()> {
    match mapping.field(path) {
        Some(field) if field.field_type != FieldType::Date || field.nested_path.is_some() => {
            Err(Error::illegal_argument(format!(
                "the [time_field] [{path}] must be a [date] outside nested objects, but is a [{}]",
                field.field_type.name()
            )))
        }
        _ => Ok(()),
    }
}
