//! `sum_bucket` and `avg_bucket`.

use shardfold_model::Result;
use shardfold_model::json::Object;

use super::sibling::{self, Values};
use super::{Operation, Paths};
use crate::sketch::Number;

pub(super) fn parse_sum(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    sibling::parse(options, paths, "simple_value", |values, format| format.value(sum(values)))
}

pub(super) fn parse_avg(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    sibling::parse(options, paths, "simple_value", |values, format| {
        format.value(sum(values).as_float() / values.len() as f64)
    })
}

fn sum(values: &Values) -> Number {
    values.iter().fold(Number::Whole(0), |total, (_, value)| total + *value)
}
