//! Aggregations that sort documents into buckets.

mod axis;
pub mod date_histogram;
pub mod filter;
pub mod filters;
pub mod global;
pub mod histogram;
mod include;
pub mod missing;
pub mod range;
pub mod terms;
