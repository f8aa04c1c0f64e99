//! Values in the order in which their documents arrived.

use serde::{Deserialize, Serialize};
use shardfold_model::Result;
use shardfold_model::index::ARRIVAL_FIELD;

use crate::engine::{Block, Scope};
use crate::key::Key;
use crate::source::Reader;

/// The `limit` distinct values that came first. Each part's first values hold those of the whole, so merging is exact.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Arrivals {
    /// Ascending: each value after the stamp of its first document.
    pub entries: Vec<(i64, Key)>,
    pub limit: usize,
}

/// The arrival stamps of documents.
pub struct Stamps(Reader);

impl Arrivals {
    pub fn merge(&mut self, other: Self) {
        self.entries.extend(other.entries);
        keep_first(&mut self.entries, self.limit, Key::cmp);
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.entries[..]) + self.entries.iter().map(|(_, key)| key.heap_bytes()).sum::<usize>()
    }
}

/// Leaves the `limit` distinct values with the lowest stamps, in that order. `order` is for those of one document.
pub fn keep_first<V: Ord>(entries: &mut Vec<(i64, V)>, limit: usize, order: impl Fn(&V, &V) -> std::cmp::Ordering) {
    entries.sort_unstable_by(|left, right| (&left.1, left.0).cmp(&(&right.1, right.0)));
    entries.dedup_by(|later, kept| later.1 == kept.1);
    entries.sort_unstable_by(|left, right| left.0.cmp(&right.0).then_with(|| order(&left.1, &right.1)));
    entries.truncate(limit);
}

impl Stamps {
    pub fn new(scope: &Scope) -> Result<Self> {
        Reader::of_field(ARRIVAL_FIELD, scope).map(Self)
    }

    /// One for each entry of `block`.
    pub fn of<'a>(&'a self, block: Block<'a>) -> impl Iterator<Item = i64> + 'a {
        let column = self.0.column(block.segment);
        block.docs.iter().map(move |doc| {
            column.and_then(|column| Some(column.values.int(column.rows_of(doc).next()?))).unwrap_or(i64::MAX)
        })
    }
}
