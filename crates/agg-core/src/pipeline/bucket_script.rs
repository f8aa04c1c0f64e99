//! `bucket_script`: a number computed from other values of each bucket.

use shardfold_model::Result;
use shardfold_model::json::Object;
use shardfold_script::Value;

use super::path::GapPolicy;
use super::variables::BucketScript;
use super::{BucketPipeline, Format, Operation, Paths, Writer};
use crate::output::OutputBucket;

struct Computed {
    script: BucketScript,
    format: Format,
}

pub(super) fn parse(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    Ok(Operation::Parent(Box::new(Computed {
        script: BucketScript::parse(options, paths)?,
        format: Format::parse(options)?,
    })))
}

impl BucketPipeline for Computed {
    fn apply(&self, buckets: &mut Vec<OutputBucket>, writer: &mut Writer) -> Result<()> {
        let mut machine = self.script.machine(writer.limits());
        for bucket in buckets {
            let inputs = self.script.inputs(bucket)?;
            if self.script.gaps != GapPolicy::InsertZeros
                && inputs.iter().any(|input| input.as_f64().is_none_or(f64::is_nan))
            {
                continue;
            }
            let read = |result: Value| if result == Value::Null { Some(None) } else { result.as_f64().map(Some) };
            if let Some(value) = self.script.run(&mut machine, &inputs, "a number or null as the result", read)? {
                writer.write_value(bucket, value, &self.format)?;
            }
        }
        Ok(())
    }
}
