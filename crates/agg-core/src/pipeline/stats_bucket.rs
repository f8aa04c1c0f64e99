//! `stats_bucket` and `extended_stats_bucket`.

use shardfold_model::Result;
use shardfold_model::json::Object;

use super::sibling::{self, Values};
use super::{Operation, Paths};
use crate::metric::{extended_stats, stats};
use crate::sketch::Summary;

pub(super) fn parse(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    sibling::parse(options, paths, "stats_bucket", |values, format| stats::members(&summarise(values), &format.0))
}

pub(super) fn parse_extended(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    let sigma = extended_stats::parse_sigma(options)?;
    sibling::parse(options, paths, "extended_stats_bucket", move |values, format| {
        extended_stats::members(&summarise(values), sigma, &format.0)
    })
}

fn summarise(values: &Values) -> Summary {
    Summary::of(values.iter().map(|&(_, value)| value))
}
