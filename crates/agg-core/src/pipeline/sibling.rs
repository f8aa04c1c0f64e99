//! What the `…_bucket` pipelines share: they read one number from each bucket of an aggregation beside them.

use compact_str::CompactString;
use shardfold_model::Result;
use shardfold_model::json::Object;

use super::{Format, Operation, Path, Paths, Writer};
use crate::output::{Body, Members, OutputBucket, Outputs};
use crate::sketch::Number;

/// The buckets that have a value, each with it.
pub(super) type Values<'a> = [(&'a OutputBucket, Number)];

type Summarise = dyn Fn(&Values, &Format) -> Members + Send + Sync;

pub(super) struct Sibling {
    aggregation: CompactString,
    path: Path,
    format: Format,
    type_name: &'static str,
    summarise: Box<Summarise>,
}

pub(super) fn parse(
    options: &mut Object,
    paths: &mut Paths,
    type_name: &'static str,
    summarise: impl Fn(&Values, &Format) -> Members + Send + Sync + 'static,
) -> Result<Operation> {
    let ((aggregation, path), format) = (paths.through_sibling(options)?, Format::parse(options)?);
    Ok(Operation::Sibling(Box::new(Sibling { aggregation, path, format, type_name, summarise: Box::new(summarise) })))
}

impl Sibling {
    pub fn apply(&self, outputs: &mut Outputs, writer: &mut Writer) -> Result<()> {
        let mut values = Vec::new();
        let source = outputs.0.iter().find(|output| output.name == self.aggregation);
        if let Some(Body::Multi { buckets, .. }) = source.map(|output| &output.body) {
            for bucket in buckets {
                values.extend(self.path.present(bucket)?.map(|value| (bucket, value)));
            }
        }
        let members = (self.summarise)(&values, &self.format);
        writer.write(outputs, self.type_name, members)
    }
}
