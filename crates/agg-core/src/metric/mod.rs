//! Aggregations that compute values rather than buckets.

pub mod cardinality;
mod cells;
mod coordinates;
pub mod extended_stats;
pub mod geo_bounds;
pub mod geo_centroid;
pub mod median_absolute_deviation;
pub mod percentile_ranks;
pub mod percentiles;
pub mod rate;
pub mod scripted_metric;
mod sketches;
pub mod stats;
mod summarise;
mod tallies;
pub mod top_hits;
pub mod top_metrics;
pub mod value_count;
pub mod weighted_avg;
