//! Aggregation requests, collectors, partial states and their reduction.

pub mod data;
pub mod limits;
pub mod search;
