//! `cumulative_sum`: the running total, to which gaps add nothing.

use shardfold_model::Result;
use shardfold_model::json::Object;

use super::{BucketPipeline, Format, Operation, Path, Paths, Writer};
use crate::output::OutputBucket;
use crate::sketch::Number;

struct CumulativeSum {
    path: Path,
    format: Format,
}

pub(super) fn parse(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    Ok(Operation::Series(Box::new(CumulativeSum { path: paths.single(options)?, format: Format::parse(options)? })))
}

impl BucketPipeline for CumulativeSum {
    fn apply(&self, buckets: &mut Vec<OutputBucket>, writer: &mut Writer) -> Result<()> {
        let mut total = Number::Whole(0);
        buckets.iter_mut().try_for_each(|bucket| {
            total = total + self.path.present(bucket)?.unwrap_or(Number::Whole(0));
            writer.write_value(bucket, total, &self.format)
        })
    }
}
