//! `bucket_selector`: keeps the buckets for which a script is true.

use shardfold_model::Result;
use shardfold_model::json::Object;
use shardfold_script::Value;

use super::variables::BucketScript;
use super::{BucketPipeline, Operation, Paths, Writer};
use crate::output::OutputBucket;

struct Selector(BucketScript);

pub(super) fn parse(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    Ok(Operation::Parent(Box::new(Selector(BucketScript::parse(options, paths)?))))
}

impl BucketPipeline for Selector {
    fn apply(&self, buckets: &mut Vec<OutputBucket>, writer: &mut Writer) -> Result<()> {
        let mut machine = self.0.machine(writer.limits());
        for bucket in std::mem::take(buckets) {
            if self.0.run(&mut machine, &self.0.inputs(&bucket)?, "a boolean as the result", Value::as_bool)? {
                buckets.push(bucket);
            }
        }
        Ok(())
    }
}
