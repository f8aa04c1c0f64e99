//! The subset of Painless that aggregations use.
