//! `sum_bucket` and `avg_bucket`.

use shardfold_model::Result;
use shardfold_model::json::Object;

use super::sibling::{self, sum};
use super::{Operation, Paths};

pub(super) fn parse_sum(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    sibling::parse(options, paths, "simple_value", |values, format| format.value(sum(values)))
}

pub(super) fn parse_avg(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    sibling::parse(options, paths, "simple_value", |values, format| format.value(sum(values) / values.len() as f64))
}
