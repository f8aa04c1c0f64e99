//! Series documents: their shape, their indices, and how they are written.
//!
//! A [`Sample`] is one value of a [`Series`]. It is a [`Record`], a document with [`Tags`], which [`render`] makes ready
//! for an index.

mod index;
mod sample;
mod store;
mod tags;

pub use index::{Record, batch_len, render, tagged_index};
pub use sample::{Distribution, Sample, Series, Window, series_index};
pub use store::{expire, overwrite};
pub use tags::Tags;

/// Every index of series documents.
pub const PATTERN: &str = "series*";

pub mod field {
    pub const TIME: &str = "@timestamp";
    pub const METRIC: &str = "metric";
    pub const ENTITY: &str = "entity";
    pub const TAGS: &str = "tags";
    /// All tags in one keyword, as [`crate::Tags`] prints them.
    pub const TAG_SET: &str = "tag_set";
    pub const VALUE: &str = "value";
    pub const TEXT: &str = "text";
}
