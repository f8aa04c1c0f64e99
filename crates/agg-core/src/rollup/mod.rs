//! Answers from states that were stored by cell of time.
//!
//! A [`Layout`] says which states are stored, each with all of its buckets. A [`Piece`] holds them for one cell of one
//! shard. A [`Projection`] finds a request's aggregations in a layout, and a [`Rollup`] merges pieces through it into
//! the [`Reduction`](crate::search::Reduction) that a search of the documents would have given.

mod conjuncts;
mod key_filter;
mod layout;
mod mergeable;
mod merging;
mod piece;
mod projection;
mod total;

pub use conjuncts::Conjuncts;
pub use layout::{Collection, Layout, check_compatible};
pub use mergeable::{check_mergeable, needs_empty_buckets};
pub use merging::{Content, Input, Rollup};
pub use piece::{Piece, Pieces};
pub use projection::{Origin, Projection};
