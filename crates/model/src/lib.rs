//! Mappings, values, dates, the query language and typed errors.

pub mod date;
pub mod document;
pub mod error;
pub mod geo;
pub mod index;
pub mod json;
pub mod mapping;
pub mod pattern;
pub mod query;
pub mod script;
pub mod source_filter;
pub mod value;

pub use error::{Error, ErrorKind, Result};
