//! `derivative`: the change from the bucket before, and with `unit` the change in that much time.

use shardfold_model::date::{CalendarUnit, Interval, Length, parse_duration};
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use super::path::numeric_key;
use super::{BucketPipeline, Format, Operation, Path, Paths, Writer};
use crate::output::OutputBucket;
use crate::sketch::Number;

struct Derivative {
    path: Path,
    format: Format,
    unit_millis: Option<f64>,
}

pub(super) fn parse(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    let unit_millis = options.optional("unit")?.map(unit_millis).transpose()?;
    Ok(Operation::Series(Box::new(Derivative {
        path: paths.single(options)?,
        format: Format::parse(options)?,
        unit_millis,
    })))
}

/// Months and years have their average length.
fn unit_millis(unit: &str) -> Result<f64> {
    const MONTH_MILLIS: f64 = 31_556_952_000.0 / 12.0;
    let interval = match CalendarUnit::from_name(unit) {
        Some(unit) => Interval::Calendar(unit),
        None => Interval::Fixed(parse_duration(unit)?),
    };
    match interval.length() {
        Length::Months(months) => Ok(months * MONTH_MILLIS),
        Length::Millis(millis) if millis > 0.0 => Ok(millis),
        Length::Millis(_) => Err(Error::illegal_argument("[unit] must be positive")),
    }
}

impl BucketPipeline for Derivative {
    fn apply(&self, buckets: &mut Vec<OutputBucket>, writer: &mut Writer) -> Result<()> {
        let mut before: Option<(f64, Number)> = None;
        for bucket in buckets {
            let key = numeric_key(bucket).unwrap_or(f64::NAN);
            let value = self.path.value(bucket)?;
            if let (Some(value), Some((last_key, last_value))) = (value, before) {
                let change = value - last_value;
                let mut members = self.format.value(change);
                if let Some(unit) = self.unit_millis {
                    members =
                        self.format.with(members, "normalized_value", change.as_float() / ((key - last_key) / unit));
                }
                writer.write(&mut bucket.subs, "derivative", members)?;
            }
            before = value.map(|value| (key, value));
        }
        Ok(())
    }
}
