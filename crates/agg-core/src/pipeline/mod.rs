//! Pipeline aggregations. They read the finished output of other aggregations, so shards never see them.

mod bucket_script;
mod bucket_selector;
mod bucket_sort;
mod cumulative_sum;
mod derivative;
mod extreme_bucket;
mod moving_avg;
mod moving_fn;
mod order;
mod path;
mod percentiles_bucket;
mod serial_diff;
mod sibling;
mod stats_bucket;
mod sum_bucket;
mod variables;

use std::sync::Arc;

use compact_str::CompactString;
use serde_json::Value;
use shardfold_model::json::{FromJson, Object};
use shardfold_model::value::NumberFormat;
use shardfold_model::{Error, ErrorKind, Result};

use self::path::{Path, Paths};
use self::sibling::Sibling;
use crate::limits::Limits;
use crate::output::{Body, Members, Output, OutputBucket, Outputs, Renderer};
use crate::request::{Aggregation, Level, Shape};
use crate::sketch::Number;
use crate::source::ValueFormat;

type Parse = fn(&mut Object, &mut Paths) -> Result<Operation>;

/// Every kind of pipeline, by the name that requests use.
const KINDS: &[(&str, Parse)] = &[
    ("avg_bucket", sum_bucket::parse_avg),
    ("bucket_script", bucket_script::parse),
    ("bucket_selector", bucket_selector::parse),
    ("bucket_sort", bucket_sort::parse),
    ("cumulative_sum", cumulative_sum::parse),
    ("derivative", derivative::parse),
    ("extended_stats_bucket", stats_bucket::parse_extended),
    ("max_bucket", extreme_bucket::parse_max),
    ("min_bucket", extreme_bucket::parse_min),
    ("moving_avg", moving_avg::parse),
    ("moving_fn", moving_fn::parse),
    ("percentiles_bucket", percentiles_bucket::parse),
    ("serial_diff", serial_diff::parse),
    ("stats_bucket", stats_bucket::parse),
    ("sum_bucket", sum_bucket::parse_sum),
];

/// The kinds that run along a histogram, and so need its empty buckets.
pub const SERIES_KINDS: &[&str] = &["cumulative_sum", "derivative", "moving_avg", "moving_fn", "serial_diff"];

/// The pipelines among some sibling aggregations, each after those that it reads.
#[derive(Default)]
pub struct Pipelines(Vec<Pipeline>);

/// A pipeline as the request spells it.
pub struct PipelineDefinition<'a> {
    pub name: &'a str,
    pub kind: &'a str,
    pub body: &'a Value,
    pub meta: Option<&'a Value>,
}

struct Pipeline {
    name: CompactString,
    kind: CompactString,
    meta: Option<Arc<Value>>,
    operation: Operation,
}

enum Operation {
    /// Sums up the buckets of an aggregation beside it.
    Sibling(Box<Sibling>),
    /// Works on the buckets of the aggregation that it is in.
    Parent(Box<dyn BucketPipeline>),
    /// The same, where the buckets must be those of a histogram without gaps.
    Series(Box<dyn BucketPipeline>),
}

trait BucketPipeline: Send + Sync {
    fn apply(&self, buckets: &mut Vec<OutputBucket>, writer: &mut Writer) -> Result<()>;
}

/// Adds one pipeline's results to the answer.
struct Writer<'a> {
    pipeline: &'a Pipeline,
    parent: Option<&'a dyn Aggregation>,
    renderer: &'a mut Renderer,
}

/// A pipeline's `format`.
struct Format(ValueFormat);

pub fn kinds() -> impl Iterator<Item = &'static str> {
    KINDS.iter().map(|(kind, _)| *kind)
}

impl Pipelines {
    /// `level` holds the other aggregations beside them.
    pub fn parse(definitions: &[PipelineDefinition], level: &Level) -> Result<Self> {
        let places = definitions.iter().enumerate().map(|(place, definition)| (definition.name, place)).collect();
        let parse = |definition: &PipelineDefinition| {
            let PipelineDefinition { name, kind, body, meta } = *definition;
            let (_, parse) =
                KINDS.iter().find(|known| known.0 == kind).ok_or_else(|| Error::internal("not a pipeline"))?;
            let (mut options, mut paths) = (Object::new(kind, body)?, Paths::new(name, level, &places));
            let operation = parse(&mut options, &mut paths)?;
            options.finish()?;
            let pipeline =
                Pipeline { name: name.into(), kind: kind.into(), meta: meta.cloned().map(Arc::new), operation };
            Ok((pipeline, paths.into_dependencies()))
        };
        order::by_dependency(definitions.iter().map(parse).collect::<Result<_>>()?).map(Self)
    }

    /// Refuses those that cannot work in an aggregation of this kind, definition and shape, or at the top level.
    pub fn check_parent(&self, parent: Option<(&str, &Value, Shape)>) -> Result<()> {
        for Pipeline { name, kind, operation, .. } in &self.0 {
            let problem = match (operation, &parent) {
                (Operation::Series(_), Some(("histogram" | "date_histogram" | "auto_date_histogram", options, _))) => {
                    let has_gaps = options.get("min_doc_count").and_then(u64::from_json).is_some_and(|least| least > 0);
                    has_gaps.then_some("needs its parent histogram to have a min_doc_count of 0")
                }
                (Operation::Series(_), _) => {
                    Some("must have a histogram, date_histogram or auto_date_histogram as parent")
                }
                (_, Some((.., Shape::AllBuckets | Shape::RankedBuckets(_)))) => None,
                (Operation::Sibling(_), None | Some((.., Shape::SingleBucket))) => None,
                _ => Some("must be declared inside of a multi-bucket aggregation"),
            };
            if let Some(problem) = problem {
                return Err(Error::new(ErrorKind::Validation, format!("{kind} aggregation [{name}] {problem}")));
            }
        }
        Ok(())
    }

    /// Runs on the output of the aggregation that these pipelines are in.
    pub fn apply_within(&self, parent: &dyn Aggregation, body: &mut Body, renderer: &mut Renderer) -> Result<()> {
        let buckets = match body {
            Body::Multi { buckets, .. } => buckets,
            Body::Single(bucket) => return self.apply_beside(&mut bucket.subs, renderer),
            Body::Metric(_) | Body::Unknown => return Ok(()),
        };
        self.0.iter().try_for_each(|pipeline| {
            let mut writer = Writer { pipeline, parent: Some(parent), renderer };
            writer.limits().check()?;
            match &pipeline.operation {
                Operation::Sibling(sibling) => {
                    buckets.iter_mut().try_for_each(|each| sibling.apply(&mut each.subs, &mut writer))
                }
                Operation::Parent(operation) | Operation::Series(operation) => operation.apply(buckets, &mut writer),
            }
        })
    }

    /// Runs where there is no list of buckets around them: at the top level, or in a single bucket.
    pub fn apply_beside(&self, outputs: &mut Outputs, renderer: &mut Renderer) -> Result<()> {
        self.0.iter().try_for_each(|pipeline| match &pipeline.operation {
            Operation::Sibling(sibling) => sibling.apply(outputs, &mut Writer { pipeline, parent: None, renderer }),
            _ => Ok(()),
        })
    }

    fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|pipeline| pipeline.name == name)
    }
}

impl Writer<'_> {
    fn limits(&self) -> &Limits {
        self.renderer.memory.limits()
    }

    fn write(&mut self, outputs: &mut Outputs, type_name: &'static str, members: Members) -> Result<()> {
        self.limits().check()?;
        self.renderer.memory.add(2 * size_of::<Output>() + members.heap_bytes())?;
        outputs.0.push(Output {
            name: self.pipeline.name.clone(),
            type_prefix: self.renderer.typed_keys.then_some(type_name),
            meta: self.pipeline.meta.clone(),
            body: Body::Metric(members),
        });
        Ok(())
    }

    /// An empty bucket that continues the parent's axis past `last`.
    fn bucket_after(&mut self, last: &OutputBucket) -> Result<OutputBucket> {
        let next = self.parent.zip(path::numeric_key(last)).and_then(|(parent, key)| parent.bucket_after(key));
        let refusal = || Error::illegal_argument("[predict] needs a histogram or date_histogram as parent");
        let (members, label) = next.ok_or_else(refusal)?;
        self.renderer.buckets += 1;
        self.renderer.check_room_for(0)?;
        Ok(OutputBucket { label: label.into(), members, doc_count: 0, subs: Outputs::default() })
    }

    fn write_value(&mut self, bucket: &mut OutputBucket, value: impl Into<Number>, format: &Format) -> Result<()> {
        self.write(&mut bucket.subs, "simple_value", format.value(value))
    }
}

impl Format {
    fn parse(options: &mut Object) -> Result<Self> {
        let format = options.optional("format")?.map(NumberFormat::parse).transpose()?;
        Ok(Self(format.map_or(ValueFormat::Raw, ValueFormat::Number)))
    }

    fn value(&self, value: impl Into<Number>) -> Members {
        self.with(Members::default(), "value", value)
    }

    /// Adds `name`, null unless it is finite, and `name_as_string` if there is a format.
    fn with(&self, members: Members, name: &str, value: impl Into<Number>) -> Members {
        let value = Some(value.into()).filter(|value| value.as_float().is_finite());
        let mut members = members.with(name, value);
        if let Some(text) = value.and_then(|value| self.0.print(value.as_float())) {
            members.push(format!("{name}_as_string"), text);
        }
        members
    }
}

/// Consumes a whole number of at least 1, such as a `window`.
fn positive(options: &mut Object, key: &'static str) -> Result<Option<usize>> {
    let check = |given: i64| usize::try_from(given).ok().filter(|&number| number > 0);
    let refusal = || Error::illegal_argument(format!("[{key}] must be a positive, non-zero integer."));
    options.optional(key)?.map(|given| check(given).ok_or_else(refusal)).transpose()
}
