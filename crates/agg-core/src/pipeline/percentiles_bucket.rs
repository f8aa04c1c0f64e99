//! `percentiles_bucket`: the value at the nearest rank, without interpolation.

use shardfold_model::json::Object;
use shardfold_model::value::java_double;
use shardfold_model::{Error, Result};

use super::{Operation, Paths, sibling};
use crate::metric::percentiles::DEFAULT_PERCENTS;
use crate::output::{Json, Members};

pub(super) fn parse(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    let percents: Vec<f64> = options.or("percents", DEFAULT_PERCENTS.to_vec())?;
    if !percents.iter().all(|percent| (0.0..=100.0).contains(percent)) {
        return Err(Error::illegal_argument("[percents] must only contain numbers from 0.0 to 100.0 inclusive"));
    }
    let is_keyed = options.or("keyed", true)?;
    sibling::parse(options, paths, "percentiles_bucket", move |values, format| {
        let mut sorted: Vec<f64> = values.iter().map(|(_, value)| value.as_float()).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let at = |percent: f64| {
            let rank = (percent / 100.0 * sorted.len().saturating_sub(1) as f64).round();
            sorted.get(rank as usize).copied().unwrap_or(f64::NAN)
        };
        let values: Json = if is_keyed {
            let add = |all, &percent: &f64| format.with(all, &java_double(percent), at(percent));
            percents.iter().fold(Members::default(), add).into()
        } else {
            let entry = |&percent: &f64| {
                let value = Some(at(percent)).filter(|value| value.is_finite());
                let mut members = Members::default().with("key", percent).with("value", value);
                members.push_some(
                    format!("{}_as_string", java_double(percent)),
                    value.and_then(|value| format.0.print(value)),
                );
                members.into()
            };
            Json::Array(percents.iter().map(entry).collect())
        };
        Members::default().with("values", values)
    })
}
