//! Mappings, values, dates, the query language and typed errors.

pub mod date;
pub mod document;
pub mod error;
pub mod geo;
pub mod index;
pub mod json;
pub mod mapping;
pub mod nesting;
pub mod pattern;
pub mod query;
mod raw;
pub mod script;
pub mod source_filter;
pub mod value;
pub mod verbatim;

pub use error::{Error, ErrorKind, Result};

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
