//! The functions that rules compute for each group. [`Grouping`] asks for them as a `composite` of ordinary
//! aggregations, and reads the states of its pages without rendering them.

mod all_numbers;
mod arrivals;
mod by_arrival;
mod first_terms;
mod grouping;
mod reading;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_model::{Error, Result};

pub(crate) use arrivals::Arrivals;
pub use grouping::{Group, Grouping, GroupsPage};

use crate::output::Body;
use crate::request::Parse;

/// Aggregations that only a [`Grouping`] may ask for.
pub(crate) const KINDS: &[(&str, Parse)] =
    &[("all_numbers", all_numbers::parse), ("by_arrival", by_arrival::parse), ("first_terms", first_terms::parse)];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Count,
    Rate,
    Sum,
    Avg,
    Min,
    Earliest,
    Max,
    Latest,
    Dc,
    Values,
    First,
    Last,
    Median,
    P95,
    P99,
    Variance,
    Stddev,
}

/// A function of the documents that match `filter`. Only `count` and `rate` work without a field.
#[derive(Debug, Clone)]
pub struct Measure {
    pub function: Function,
    pub field: Option<String>,
    pub filter: Option<Value>,
}

impl Function {
    pub const NAMES: &[(&str, Self)] = &[
        ("count", Self::Count),
        ("rate", Self::Rate),
        ("sum", Self::Sum),
        ("avg", Self::Avg),
        ("min", Self::Min),
        ("earliest", Self::Earliest),
        ("max", Self::Max),
        ("latest", Self::Latest),
        ("dc", Self::Dc),
        ("values", Self::Values),
        ("first", Self::First),
        ("last", Self::Last),
        ("median", Self::Median),
        ("p95", Self::P95),
        ("p99", Self::P99),
        ("variance", Self::Variance),
        ("stddev", Self::Stddev),
    ];

    pub fn counts_documents(self) -> bool {
        matches!(self, Self::Count | Self::Rate)
    }

    pub fn picks_document(self) -> bool {
        matches!(self, Self::First | Self::Last)
    }
}

fn never_rendered() -> Result<Body> {
    Err(Error::internal("the state of a measure is read, and not rendered"))
}
