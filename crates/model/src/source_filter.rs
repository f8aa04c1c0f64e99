//! The `_source` option: which parts of a document come back.

use serde_json::Value;

use crate::Result;

#[derive(Debug, Clone, PartialEq)]
pub enum SourceFilter {
    Everything,
    Nothing,
    Paths { includes: Vec<String>, excludes: Vec<String> },
}

impl SourceFilter {
    pub fn parse(value: &Value) -> Result<Self> {
        todo!("{value}")
    }

    /// The filtered JSON, in which numbers keep their spelling.
    pub fn apply(&self, source: &str) -> Result<Option<String>> {
        todo!("{source}")
    }
}
