//! Aggregations that sort documents into buckets.

pub mod adjacency_matrix;
pub mod auto_date_histogram;
mod axis;
pub mod composite;
pub mod date_histogram;
pub mod filter;
pub mod filters;
pub mod geo_distance;
pub mod geo_grid;
pub mod global;
pub mod histogram;
mod include;
pub mod ip_range;
pub mod join;
pub mod missing;
pub mod multi_terms;
pub mod nested;
pub mod range;
pub mod rare_terms;
pub mod sampler;
pub mod significant_terms;
pub mod terms;
