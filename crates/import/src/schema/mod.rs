//! What the first pass learns about a file, and how the second uses it.

mod document;
mod existing;
mod profile;
mod settle;
mod survey;

use foldhash::HashMap;
use serde_json::Value;

use crate::spelling::count::Count;
use crate::spelling::missing::Missing;
use crate::{DateOrder, Decimal};
pub use existing::Existing;
pub use profile::MAX_KEYWORD_CHARS;
pub use survey::Survey;

pub const MAX_FIELDS: usize = 10_000;
pub const MAX_PATH_BYTES: usize = 4096;

pub struct Schema {
    /// Of the fields that the index lacks.
    pub mapping: Value,
    /// How many fields that is, objects and sub-fields included.
    pub new_fields: usize,
    pub notes: Vec<String>,
    /// By dotted path.
    columns: HashMap<String, Column>,
    missing: Missing,
}

struct Column {
    reading: Reading,
    /// Added to the name of a plain value whose field is an object elsewhere in the file.
    suffix: String,
}

/// How a field's text becomes a JSON value.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Reading {
    Whole(Decimal),
    Number(Decimal),
    Boolean,
    Date(DateOrder),
    /// Dates written as numbers.
    Count(Count, Decimal),
    Words {
        na_is_code: bool,
    },
    /// The index's mapping knows the spelling, as for an address or a date format of its own.
    AsWritten,
}

/// `a` and `a.b` for `a.b.c`.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('.').map(|(at, _)| &path[..at])
}
