//! `bucket_sort`: sorts the buckets that the parent returns, and keeps a page of them.

use serde_json::Value;
use shardfold_model::json::{Object, choose, excerpt};
use shardfold_model::{Error, ErrorKind, Result};

use super::path::{GapPolicy, number};
use super::{BucketPipeline, Operation, Path, Paths, Writer, positive};
use crate::key::{DIRECTIONS, Key};
use crate::output::{Json, OutputBucket};
use crate::sketch::Number;

struct BucketSort {
    criteria: Vec<Criterion>,
    from: usize,
    size: usize,
}

struct Criterion {
    /// `None` for `_key`, which need not be a number.
    path: Option<Path>,
    is_descending: bool,
}

pub(super) fn parse(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    let gaps = GapPolicy::parse(options)?;
    let mut criteria = Vec::new();
    for item in options.or::<Vec<&Value>>("sort", Vec::new())? {
        let fields: Vec<(&str, bool)> = match item {
            Value::String(path) => vec![(path, false)],
            Value::Object(fields) => {
                fields.iter().map(|(path, order)| Ok((&**path, is_descending(order)?))).collect::<Result<_>>()?
            }
            _ => {
                return Err(Error::parsing(format!(
                    r#"[sort] must look like {{"total": "desc"}}, not {}"#,
                    excerpt(item)
                )));
            }
        };
        for (path, is_descending) in fields {
            let path = (path != "_key").then(|| paths.resolve(path, gaps)).transpose()?;
            criteria.push(Criterion { path, is_descending });
        }
    }
    let (from, size) = (options.or("from", 0)?, positive(options, "size")?);
    if criteria.is_empty() && from == 0 && size.is_none() {
        let reason = "[bucket_sort] is configured to perform nothing; set one of [sort, size, from]";
        return Err(Error::new(ErrorKind::Validation, reason));
    }
    Ok(Operation::Parent(Box::new(BucketSort { criteria, from, size: size.unwrap_or(usize::MAX) })))
}

fn is_descending(order: &Value) -> Result<bool> {
    if let Some(order) = order.as_str() {
        return choose(order, DIRECTIONS);
    }
    let mut options = Object::new("sort", order)?;
    let is_descending = options.choice("order", DIRECTIONS)?.unwrap_or(false);
    options.finish().map(|()| is_descending)
}

impl BucketPipeline for BucketSort {
    fn apply(&self, buckets: &mut Vec<OutputBucket>, writer: &mut Writer) -> Result<()> {
        let mut memory = writer.limits().reservation();
        memory.add(buckets.len() * self.criteria.len() * 4 * size_of::<Key>())?;
        let mut ranked = Vec::with_capacity(buckets.len());
        for bucket in buckets.drain(..) {
            let keys = self.criteria.iter().map(|criterion| criterion.key_of(&bucket)).collect::<Result<Vec<_>>>()?;
            if keys.is_empty() || keys.iter().any(|key| *key != Key::Last) {
                ranked.push((keys, bucket));
            }
        }
        ranked.sort_by(|left, right| left.0.cmp(&right.0));
        buckets.extend(ranked.into_iter().skip(self.from).take(self.size).map(|(_, bucket)| bucket));
        Ok(())
    }
}

impl Criterion {
    /// A gap comes last in either direction.
    fn key_of(&self, bucket: &OutputBucket) -> Result<Key> {
        let key = match &self.path {
            Some(path) => path.present(bucket)?.map(sortable_number),
            None => Some(bucket.members.get("key").map_or_else(|| Key::Text(bucket.label.clone()), sortable)),
        };
        Ok(key.map_or(Key::Last, |key| key.directed(self.is_descending)))
    }
}

fn sortable(key: &Json) -> Key {
    match key {
        Json::Null => Key::First,
        Json::Bool(value) => Key::Int((*value).into()),
        Json::Text(text) => Key::Text(text.clone()),
        Json::Array(parts) => Key::Tuple(parts.iter().map(sortable).collect()),
        Json::Object(parts) => Key::Tuple(parts.0.iter().map(|(_, part)| sortable(part)).collect()),
        other => number(other).map_or(Key::First, sortable_number),
    }
}

/// The nearest double, and then what it leaves out.
fn sortable_number(number: Number) -> Key {
    Key::Tuple([number.as_float(), number.remainder()].map(Key::float).into())
}
