//! The mergeable states of metrics.

mod distinct;
mod quantiles;
mod summary;
#[cfg(test)]
mod tests;

pub(crate) use distinct::{DistinctBuilder, DistinctSketch, hash_float, hash_number};
pub(crate) use quantiles::QuantileBuilder;
pub use quantiles::{QuantileSketch, WeightedBuilder};
pub(crate) use summary::{FloatSum, Number, Squares, Summary};
