//! Aggregations that compute values rather than buckets.

pub mod cardinality;
mod cells;
pub mod extended_stats;
pub mod percentiles;
pub mod scripted_metric;
pub mod stats;
mod summarise;
pub mod top_hits;
pub mod value_count;
