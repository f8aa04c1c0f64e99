//! `serial_diff`: the change from the bucket `lag` places before.

use shardfold_model::Result;
use shardfold_model::json::Object;

use super::{BucketPipeline, Format, Operation, Path, Paths, Writer, positive};
use crate::output::OutputBucket;

struct SerialDiff {
    path: Path,
    format: Format,
    lag: usize,
}

pub(super) fn parse(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    let lag = positive(options, "lag")?.unwrap_or(1);
    Ok(Operation::Series(Box::new(SerialDiff { path: paths.single(options)?, format: Format::parse(options)?, lag })))
}

impl BucketPipeline for SerialDiff {
    fn apply(&self, buckets: &mut Vec<OutputBucket>, writer: &mut Writer) -> Result<()> {
        let values = buckets.iter().map(|bucket| self.path.present(bucket)).collect::<Result<Vec<_>>>()?;
        for ((bucket, value), earlier) in buckets.iter_mut().zip(&values).skip(self.lag).zip(&values) {
            if let (Some(value), Some(earlier)) = (value, earlier) {
                writer.write_value(bucket, *value - *earlier, &self.format)?;
            }
        }
        Ok(())
    }
}
