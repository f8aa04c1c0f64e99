//! The mergeable states of metrics.

mod distinct;
mod quantiles;
mod summary;
#[cfg(test)]
mod tests;

pub use distinct::{DistinctBuilder, DistinctSketch, hash_float, hash_number};
pub use quantiles::{QuantileBuilder, QuantileSketch, WeightedBuilder};
pub use summary::{FloatSum, Number, Squares, Summary};
