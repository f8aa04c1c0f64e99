//! Fuzz targets for the parsers. `scripts/fuzz` runs them under libFuzzer, and the tests run them on their seeds.
//!
//! A target panics if the product panics, reports a bug of its own, or breaks a property that the target states.

#[cfg(test)]
mod findings;
mod mutation;
mod node;
mod seeds;
mod targets;

pub use mutation::{Mutator, Syntax};
pub use targets::{TARGETS, Target};
