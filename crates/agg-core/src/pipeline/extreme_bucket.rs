//! `min_bucket` and `max_bucket`: a value, and the keys of the buckets that have it.

use shardfold_model::Result;
use shardfold_model::json::Object;

use super::path::key_text;
use super::{Operation, Paths, sibling};
use crate::output::Json;

pub(super) fn parse_min(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    parse(options, paths, f64::min)
}

pub(super) fn parse_max(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    parse(options, paths, f64::max)
}

fn parse(options: &mut Object, paths: &mut Paths, better: fn(f64, f64) -> f64) -> Result<Operation> {
    sibling::parse(options, paths, "bucket_metric_value", move |values, format| {
        let best = values.iter().map(|(_, value)| *value).fold(f64::NAN, better);
        let keys = values.iter().filter(|(_, value)| *value == best).map(|(bucket, _)| Json::from(key_text(bucket)));
        format.value(best).with("keys", keys.collect::<Vec<_>>())
    })
}
