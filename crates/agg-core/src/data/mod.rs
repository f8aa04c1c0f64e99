//! What the engine reads: a shard's columns, dictionaries and matching documents.

mod column;
mod dictionary;
mod digest;
mod doc_set;
mod ordinal_table;
pub(crate) mod prefetch;
mod sparse;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use shardfold_model::Result;
use shardfold_model::mapping::{Field, Mapping};
use shardfold_model::query::Query;

pub use column::{Column, ColumnValues, Packed};
pub(crate) use dictionary::hash_term;
pub use dictionary::{Dictionary, Terms};
pub use digest::{CELL_TIMES, Digest, DigestQuery, Digests, check_time_field, within};
pub(crate) use doc_set::for_each_block_of_bits;
pub use doc_set::{BLOCK_LEN, DocSet, Docs};
pub(crate) use ordinal_table::{LOOKAHEAD, OrdinalTable};
pub use sparse::{Presence, Sparse, counts_to_starts};

/// One shard at one moment, as one search sees it. Segments are numbered from zero.
pub trait ShardData: Send + Sync {
    fn index_name(&self) -> &str;

    fn mapping(&self) -> &Mapping;

    /// Each segment's number of documents, deleted and nested ones included.
    fn segment_sizes(&self) -> &[u32];

    /// Each segment's live documents that match: top-level ones, or the objects of `nested_path`.
    /// A nested object comes before the object or document that holds it.
    fn matches(&self, query: &Query, nested_path: Option<&str>) -> Result<Vec<DocSet>>;

    /// The relevance of the top-level documents that match, which their nested objects share.
    fn scores(&self, query: &Query) -> Result<Scores>;

    /// The columns of `field`, which need only be loaded for the `wanted` segments.
    fn columns(&self, field: &Field, wanted: &[usize]) -> Result<FieldColumns>;

    fn digests(&self, query: &DigestQuery) -> Result<Digests>;
}

#[derive(Debug, Clone, Default)]
pub struct FieldColumns {
    /// One for each segment: `None` where the field has no value, or the segment was not wanted.
    pub segments: Vec<Option<Arc<Column>>>,
    /// For a field of text, the terms that its columns' values stand for, the same in every segment.
    pub terms: Terms,
}

#[derive(Debug, Clone)]
pub enum Scores {
    Constant(f32),
    /// For each segment, indexed by document. Empty for a segment without matches.
    PerDoc(Vec<Vec<f32>>),
}
