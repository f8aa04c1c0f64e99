//! `min_bucket` and `max_bucket`: a value, and the keys of the buckets that have it.

use std::cmp::Ordering;

use shardfold_model::Result;
use shardfold_model::json::Object;

use super::path::{NULL, key_text};
use super::{Operation, Paths, sibling};
use crate::output::Json;

pub(super) fn parse_min(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    parse(options, paths, Ordering::Less)
}

pub(super) fn parse_max(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    parse(options, paths, Ordering::Greater)
}

fn parse(options: &mut Object, paths: &mut Paths, better: Ordering) -> Result<Operation> {
    sibling::parse(options, paths, "bucket_metric_value", move |values, format| {
        let best = values
            .iter()
            .map(|(_, value)| *value)
            .reduce(|best, value| if value.compare(&best) == better { value } else { best })
            .unwrap_or(NULL);
        let keys = values
            .iter()
            .filter(|(_, value)| value.compare(&best).is_eq())
            .map(|(bucket, _)| Json::from(key_text(bucket)));
        format.value(best).with("keys", keys.collect::<Vec<_>>())
    })
}
