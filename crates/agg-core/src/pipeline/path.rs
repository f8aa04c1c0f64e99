//! `buckets_path`: checked against the request when it is parsed, and followed through each bucket's output.

use compact_str::CompactString;
use foldhash::HashMap;
use itertools::Itertools;
use shardfold_model::json::Object;
use shardfold_model::value::java_double;
use shardfold_model::{Error, ErrorKind, Result};

use crate::output::{Body, Json, Members, OutputBucket};
use crate::rank::split_property;
use crate::request::{Level, Node, Shape};
use crate::sketch::Number;

pub(super) const NULL: Number = Number::Float(f64::NAN);

/// The way from a bucket to a number.
pub(super) struct Path {
    text: String,
    /// Aggregations to enter, each with the key of one of its buckets unless it has just one.
    steps: Vec<(CompactString, Option<CompactString>)>,
    end: End,
    pub gaps: GapPolicy,
}

enum End {
    Count,
    Key,
    BucketCount(CompactString),
    Metric { name: CompactString, property: Option<CompactString> },
}

/// What stands for a value that is null, or that is of an empty bucket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum GapPolicy {
    Skip,
    InsertZeros,
    /// Like `Skip`, but the values of empty buckets count.
    KeepValues,
}

/// Resolves one pipeline's paths, and notes which other pipelines they read.
pub(super) struct Paths<'a> {
    pipeline: &'a str,
    level: &'a Level,
    /// The place of each pipeline of the level.
    places: &'a HashMap<&'a str, usize>,
    dependencies: Vec<usize>,
}

impl GapPolicy {
    pub fn parse(options: &mut Object) -> Result<Self> {
        let choices = [("skip", Self::Skip), ("insert_zeros", Self::InsertZeros), ("keep_values", Self::KeepValues)];
        Ok(options.choice("gap_policy", &choices)?.unwrap_or(Self::Skip))
    }
}

impl<'a> Paths<'a> {
    pub fn new(pipeline: &'a str, level: &'a Level, places: &'a HashMap<&'a str, usize>) -> Self {
        Self { pipeline, level, places, dependencies: Vec::new() }
    }

    pub fn into_dependencies(self) -> Vec<usize> {
        self.dependencies
    }

    /// Consumes `gap_policy` and a `buckets_path` of one entry.
    pub fn single(&mut self, options: &mut Object) -> Result<Path> {
        self.resolve(self.only_entry(options)?, GapPolicy::parse(options)?)
    }

    /// Likewise for a path that starts at a multi-bucket aggregation: gives its name, and the path from its buckets.
    pub fn through_sibling(&mut self, options: &mut Object) -> Result<(CompactString, Path)> {
        let text = self.only_entry(options)?;
        let (first, rest) = text.split_once('>').or_else(|| text.rsplit_once('.')).unwrap_or((text, ""));
        let problem = match self.level.find(first) {
            Some((_, node)) if has_many_buckets(node) && !rest.is_empty() => {
                let path = follow(text, rest, &node.children, |name| node.children.pipelines.contains(name))?;
                return Ok((first.into(), Path { gaps: GapPolicy::parse(options)?, ..path }));
            }
            Some((_, node)) if has_many_buckets(node) => format!("must go on to a value, as in [{first}>_count],"),
            Some(_) => "must start with a multi-bucket aggregation".to_owned(),
            None => "aggregation does not exist".to_owned(),
        };
        Err(Error::new(
            ErrorKind::Validation,
            format!("buckets_path {problem} for aggregation [{}]: {text}", self.pipeline),
        ))
    }

    pub fn resolve(&mut self, text: &str, gaps: GapPolicy) -> Result<Path> {
        let path = follow(text, text, self.level, |name| self.places.contains_key(name))?;
        if let ([], End::Metric { name, .. }) = (&path.steps[..], &path.end) {
            self.dependencies.extend(self.places.get(name.as_str()));
        }
        Ok(Path { gaps, ..path })
    }

    fn only_entry<'o>(&self, options: &mut Object<'o>) -> Result<&'o str> {
        options.required::<Vec<&str>>("buckets_path")?.into_iter().exactly_one().map_err(|_| {
            let reason = format!("buckets_path must contain a single entry for aggregation [{}]", self.pipeline);
            Error::new(ErrorKind::Validation, reason)
        })
    }
}

/// Resolves `rest`, the end of `text`, from a bucket that holds `level`.
fn follow(text: &str, rest: &str, mut level: &Level, is_first_pipeline: impl Fn(&str) -> bool) -> Result<Path> {
    let not_a_number = |found: &str, name: &str| {
        Error::illegal_argument(format!(
            "buckets_path [{text}] must reference either a number value or a single value numeric metric aggregation, \
             got: [{found}] at aggregation [{name}]; go on to a metric, [_count], [_bucket_count] or ['key']"
        ))
    };
    let mut steps = Vec::new();
    let mut elements = split_elements(rest).peekable();
    let end = loop {
        let element = elements.next().unwrap_or_default();
        let is_pipeline =
            |name: &str| if steps.is_empty() { is_first_pipeline(name) } else { level.pipelines.contains(name) };
        let (name, property) = split_property(element, |name| level.find(name).is_some() || is_pipeline(name));
        let node = level.find(name).map(|(_, node)| node);
        let Some(node) =
            node.filter(|node| has_many_buckets(node) || matches!(node.aggregation.shape(), Shape::SingleBucket))
        else {
            match element {
                "_count" => break End::Count,
                "_key" => break End::Key,
                _ if node.is_some() || is_pipeline(name) => {
                    break End::Metric {
                        name: name.into(),
                        property: property.or_else(|| elements.next()).map(Into::into),
                    };
                }
                _ => {
                    return Err(Error::new(
                        ErrorKind::Validation,
                        format!("No aggregation [{name}] found for path [{text}]"),
                    ));
                }
            }
        };
        let key = property.and_then(|key| key.strip_prefix('\'')?.strip_suffix('\''));
        match (has_many_buckets(node), property.or(elements.peek().copied())) {
            (true, Some("_bucket_count")) => {
                elements.next_if(|_| property.is_none());
                break End::BucketCount(name.into());
            }
            (true, Some(_)) if key.is_some() && elements.peek().is_some() => {
                steps.push((name.into(), key.map(Into::into)))
            }
            (true, Some(_)) if key.is_none() => return Err(not_a_number("Object[]", name)),
            (false, Some(_)) if property.is_none() => steps.push((name.into(), None)),
            (false, Some("_count" | "doc_count")) => {
                steps.push((name.into(), None));
                break End::Count;
            }
            _ => return Err(not_a_number(class_name(node), name)),
        }
        level = &node.children;
    };
    match elements.next() {
        Some(extra) => Err(Error::illegal_argument(format!("buckets_path [{text}] reaches a number before [{extra}]"))),
        None => Ok(Path { text: text.to_owned(), steps, end, gaps: GapPolicy::Skip }),
    }
}

/// A `>` inside brackets is part of a key.
fn split_elements(path: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    path.split(move |character| {
        in_brackets = character == '[' || (in_brackets && character != ']');
        character == '>' && !in_brackets
    })
    .map(str::trim)
}

fn has_many_buckets(node: &Node) -> bool {
    matches!(node.aggregation.shape(), Shape::AllBuckets | Shape::RankedBuckets(_))
}

/// What OpenSearch's errors call an aggregation.
fn class_name(node: &Node) -> &'static str {
    match node.aggregation.type_name() {
        "lterms" => "LongTerms",
        "dterms" => "DoubleTerms",
        "sterms" => "StringTerms",
        other => other,
    }
}

impl Path {
    /// NaN for a gap that is skipped. `None` if the bucket lacks the aggregation, as the first lacks a derivative.
    pub fn value(&self, start: &OutputBucket) -> Result<Option<Number>> {
        let Some(value) = self.find(start)? else { return Ok(None) };
        let is_own_count = self.steps.is_empty() && matches!(self.end, End::Count);
        let is_empty = start.doc_count == 0 && !is_own_count && self.gaps != GapPolicy::KeepValues;
        Ok(Some(match self.gaps {
            _ if value.as_float().is_finite() && !is_empty => value,
            GapPolicy::InsertZeros => Number::Whole(0),
            _ => NULL,
        }))
    }

    /// The value, unless it is a gap that is skipped.
    pub fn present(&self, start: &OutputBucket) -> Result<Option<Number>> {
        Ok(self.value(start)?.filter(|value| !value.as_float().is_nan()))
    }

    /// The buckets that have a value, and their values.
    pub fn series<'b>(&self, buckets: &'b mut [OutputBucket]) -> Result<(Vec<&'b mut OutputBucket>, Vec<f64>)> {
        let with_value =
            |bucket: &'b mut OutputBucket| Ok(self.present(bucket)?.map(|value| (bucket, value.as_float())));
        buckets.iter_mut().map(with_value).flatten_ok().collect()
    }

    fn find(&self, mut bucket: &OutputBucket) -> Result<Option<Number>> {
        for (name, key) in &self.steps {
            let inner = match (sub(bucket, name), key) {
                (Some(Body::Single(inner)), _) => Some(inner),
                (Some(Body::Multi { buckets, .. }), Some(key)) => buckets.iter().find(|each| key_text(each) == key),
                _ => None,
            };
            let Some(inner) = inner else { return Ok(None) };
            bucket = inner;
        }
        let value = match &self.end {
            End::Count => Some(Number::Whole(bucket.doc_count.into())),
            End::Key => bucket.members.get("key").and_then(number),
            End::BucketCount(name) | End::Metric { name, .. } => match (sub(bucket, name), &self.end) {
                (Some(Body::Multi { buckets, .. }), _) => Some(Number::Whole(buckets.len() as i128)),
                (Some(Body::Metric(members)), End::Metric { property, .. }) => {
                    metric_value(members, property.as_deref())
                }
                _ => return Ok(None),
            },
        };
        value.map(Some).ok_or_else(|| {
            Error::illegal_argument(format!(
                "buckets_path [{}] must reference a number that the answer shows; for a metric with several values \
                 name one, as in [stats.avg] or [percentiles[99]]",
                self.text
            ))
        })
    }
}

fn sub<'a>(bucket: &'a OutputBucket, name: &str) -> Option<&'a Body> {
    bucket.subs.0.iter().find(|output| output.name == name).map(|output| &output.body)
}

pub(super) fn numeric_key(bucket: &OutputBucket) -> Option<f64> {
    bucket.members.get("key").and_then(number).map(Number::as_float)
}

pub(super) fn number(json: &Json) -> Option<Number> {
    match json {
        Json::Null => Some(NULL),
        Json::Int(value) => Some(Number::Whole(*value)),
        Json::Float(value) => Some(Number::from_float(*value)),
        Json::Single(value) => Some(Number::from_float(f64::from(*value))),
        Json::Raw(raw) if raw.get() == "null" => Some(NULL),
        Json::Raw(raw) => raw.get().parse().map(Number::Whole).or_else(|_| raw.get().parse().map(Number::Float)).ok(),
        _ => None,
    }
}

fn metric_value(members: &Members, property: Option<&str>) -> Option<Number> {
    let name = property.unwrap_or("value");
    let inside = |json: &Json, name: &str| if let Json::Object(inner) = json { inner.get(name).cloned() } else { None };
    if let Some(value) = members.get(name).and_then(number) {
        return Some(value);
    }
    if let (Some(bounds), Some(bound)) = (members.get("std_deviation_bounds"), name.strip_prefix("std_")) {
        return number(&inside(bounds, bound)?);
    }
    if let Some(Json::Array(top)) = members.get("top") {
        return top.first().map_or(Some(NULL), |best| number(&inside(&inside(best, "metrics")?, name)?));
    }
    let percent: f64 = name.parse().ok()?;
    match members.get("values")? {
        Json::Object(values) if !values.0.is_empty() => number(values.get(&java_double(percent))?),
        Json::Array(values) if !values.is_empty() => {
            let is_wanted =
                |entry: &&Json| inside(entry, "key").as_ref().and_then(number).map(Number::as_float) == Some(percent);
            number(&inside(values.iter().find(is_wanted)?, "value")?)
        }
        _ => Some(NULL),
    }
}

/// A bucket's key as `max_bucket` lists it, and as `['key']` names it.
pub(super) fn key_text(bucket: &OutputBucket) -> CompactString {
    fn print(key: &Json) -> CompactString {
        match key {
            Json::Text(text) => text.clone(),
            Json::Float(value) => java_double(*value).into(),
            Json::Object(parts) => {
                format!("{{{}}}", parts.0.iter().map(|(name, part)| format!("{name}={}", print(part))).join(", "))
                    .into()
            }
            other => serde_json::to_string(other).unwrap_or_default().into(),
        }
    }
    let key = bucket.members.get("key_as_string").or_else(|| bucket.members.get("key"));
    key.map_or_else(|| bucket.label.clone(), print)
}
