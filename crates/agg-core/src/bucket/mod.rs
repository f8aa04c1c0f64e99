//! Aggregations that sort documents into buckets.

mod axis;
pub mod composite;
pub mod date_histogram;
pub mod filter;
pub mod filters;
pub mod global;
pub mod histogram;
mod include;
pub mod join;
pub mod missing;
pub mod multi_terms;
pub mod nested;
pub mod range;
pub mod rare_terms;
pub mod significant_terms;
pub mod terms;
