//! The query language. A query is parsed without a mapping; each shard binds it to its own.

use std::ops::RangeInclusive;

use serde_json::Value;

use crate::Result;
use crate::mapping::Field;

#[derive(Debug, Clone, PartialEq)]
pub enum Query {
    MatchAll,
    MatchNone,
}

impl Query {
    pub fn parse(json: &Value) -> Result<Self> {
        todo!("{json}")
    }

    /// A range that holds a value of the date field `field` for every match; everything if the query sets none.
    pub fn time_bounds(&self, field: &Field, now: i64) -> RangeInclusive<i64> {
        todo!("{field:?}{now}")
    }
}
