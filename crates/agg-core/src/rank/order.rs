//! The `order` of buckets: by count, by key, or by the values of sub-aggregations.

use std::cmp::Ordering;

use itertools::Itertools;
use serde_json::Value;
use shardfold_model::json::{Object, choose, excerpt};
use shardfold_model::{Error, Result};

use super::Ask;
use crate::key::{DIRECTIONS, Key};
use crate::request::{Level, Node, NumericMetric, Shape};
use crate::state::{Bucket, State};

/// Buckets rank by each criterion in turn, and at last by their keys.
#[derive(Debug, Clone, Default)]
pub struct Order {
    pub criteria: Vec<Criterion>,
    has_descending_keys: bool,
}

#[derive(Debug, Clone)]
pub struct Criterion {
    /// The places of sub-aggregations, level by level. None means the bucket's own count.
    steps: Vec<usize>,
    property: Option<String>,
    is_remainder: bool,
    is_descending: bool,
    pub bound: Bound,
}

/// What the parts of a value, one on each shard, say about the whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    /// It is their sum.
    Sum,
    /// It lies between the least and the greatest.
    Between,
    Unknown,
}

/// The way from an aggregation to a number at or below it.
#[derive(Debug, Clone, Copy)]
pub struct MetricPath<'a> {
    steps: &'a [usize],
    pub property: Option<&'a str>,
    /// Leads to [`NumericMetric::remainder`] instead of the value.
    pub is_remainder: bool,
}

impl Order {
    pub fn by_descending_count() -> Self {
        Self { criteria: vec![Criterion::count(true)], has_descending_keys: false }
    }

    pub fn by_ascending_count() -> Self {
        Self { criteria: vec![Criterion::count(false)], has_descending_keys: false }
    }

    pub fn with_descending_keys(self) -> Self {
        Self { has_descending_keys: true, ..self }
    }

    /// Consumes `order`: an object, or a list of them.
    pub fn parse(options: &mut Object, subs: &Level) -> Result<Option<Self>> {
        let given = options.or::<Vec<&Value>>("order", Vec::new())?;
        let mut order = Self::default();
        for item in &given {
            let malformed =
                || Error::parsing(format!(r#"[order] must look like {{"_count": "desc"}}, not {}"#, excerpt(item)));
            for (path, direction) in item.as_object().filter(|item| !item.is_empty()).ok_or_else(malformed)? {
                let is_descending = choose(direction.as_str().ok_or_else(malformed)?, DIRECTIONS)?;
                match path.as_str() {
                    // Keys never tie, so later criteria cannot matter.
                    "_key" | "_term" | "_time" => {
                        return Ok(Some(Self { has_descending_keys: is_descending, ..order }));
                    }
                    "_count" => order.criteria.push(Criterion::count(is_descending)),
                    path => order.criteria.extend(Criterion::resolve(path, is_descending, subs)?),
                }
            }
        }
        Ok((!given.is_empty()).then_some(order))
    }

    pub fn is_by_key(&self) -> bool {
        self.criteria.is_empty()
    }

    pub fn is_by_descending_count(&self) -> bool {
        self.criteria.first().is_some_and(|first| first.steps.is_empty() && first.is_descending)
    }

    pub fn uses_sub(&self, place: usize) -> bool {
        self.criteria.iter().any(|criterion| criterion.steps.first() == Some(&place))
    }

    /// Asks for just those of `subs` sub-aggregations that the order needs.
    pub fn asks_for_ranking(&self, subs: usize) -> Vec<Ask> {
        (0..subs).map(|place| if self.uses_sub(place) { Ask::Whole } else { Ask::Skip }).collect()
    }

    pub fn direct_keys(&self, ascending: Ordering) -> Ordering {
        if self.has_descending_keys { ascending.reverse() } else { ascending }
    }

    pub fn directed_key(&self, key: Key) -> Key {
        key.directed(self.has_descending_keys)
    }

    /// Keeps those of `buckets` that rank before `rival`.
    pub fn retain_better(&self, node: &Node, buckets: &mut Vec<Bucket>, rival: &Bucket) {
        let bar: Vec<f64> = self.criteria.iter().map(|criterion| criterion.merit_of(node, rival)).collect();
        buckets.retain(|bucket| {
            let merits = self.criteria.iter().map(|criterion| criterion.merit_of(node, bucket));
            let by_merit = bar.iter().copied().partial_cmp(merits).unwrap_or(Ordering::Equal);
            by_merit.then_with(|| self.direct_keys(bucket.key.cmp(&rival.key))).is_lt()
        });
    }

    /// Sorts items that each hold a bucket of `node`, the best first.
    pub fn sort<T>(&self, node: &Node, items: &mut Vec<T>, bucket_of: impl Fn(&T) -> &Bucket) {
        let width = self.criteria.len();
        let merits: Vec<f64> = items
            .iter()
            .cartesian_product(&self.criteria)
            .map(|(item, criterion)| criterion.merit_of(node, bucket_of(item)))
            .collect();
        let merits_at = |place: usize| &merits[place * width..][..width];
        let mut placed: Vec<(usize, T)> = items.drain(..).enumerate().collect();
        placed.sort_unstable_by(|(left_place, left), (right_place, right)| {
            let by_merit = merits_at(*right_place).partial_cmp(merits_at(*left_place)).unwrap_or(Ordering::Equal);
            by_merit.then_with(|| self.direct_keys(bucket_of(left).key.cmp(&bucket_of(right).key)))
        });
        items.extend(placed.into_iter().map(|(_, item)| item));
    }
}

impl Criterion {
    fn count(is_descending: bool) -> Self {
        Self { steps: Vec::new(), property: None, is_remainder: false, is_descending, bound: Bound::Sum }
    }

    /// Follows a path such as `errors>latency.avg` or `latency[99.9]`. A whole number gives a second criterion, which
    /// tells apart those that round to one double.
    fn resolve(path: &str, is_descending: bool, subs: &Level) -> Result<Vec<Self>> {
        let invalid = |why: String| Error::illegal_argument(format!("cannot order by [{path}]: {why}"));
        let (mut level, mut steps) = (subs, Vec::new());
        let mut elements = path.split('>').peekable();
        while let Some(element) = elements.next() {
            let (name, property) = split_property(element, |name| level.find(name).is_some());
            let Some((place, node)) = level.find(name) else {
                let names = level.nodes.iter().map(|node| &node.name).join(", ");
                return Err(invalid(format!("[{name}] is not among the sub-aggregations [{names}]")));
            };
            steps.push(place);
            let bound = match (node.aggregation.shape(), elements.peek(), property) {
                (Shape::SingleBucket, Some(&"_count") | None, None | Some("doc_count" | "_count")) => Some(Bound::Sum),
                (Shape::SingleBucket, Some(_), None) => {
                    level = &node.children;
                    continue;
                }
                (Shape::Numeric(metric), None, property) => metric.bound(property),
                _ => return Err(invalid("only single-bucket aggregations may lead to the metric at its end".into())),
            };
            let bound =
                bound.ok_or_else(|| invalid(format!("name one of the values of [{name}], as in [{name}.avg]")))?;
            let value = Self { steps, property: property.map(Into::into), is_remainder: false, is_descending, bound };
            let is_whole = |metric: &dyn NumericMetric| metric.remainder(&State::Empty, property).is_some();
            return Ok(match node.aggregation.shape() {
                Shape::Numeric(metric) if is_whole(metric) => vec![value.clone(), Self { is_remainder: true, ..value }],
                _ => vec![value],
            });
        }
        Err(invalid("it is empty".into()))
    }

    /// The path from the ranked aggregation itself.
    pub fn path(&self) -> MetricPath<'_> {
        MetricPath { steps: &self.steps, property: self.property.as_deref(), is_remainder: self.is_remainder }
    }

    /// A number that is higher for better buckets. Nulls are the worst in either direction.
    #[inline]
    pub fn merit(&self, value: f64) -> f64 {
        if value.is_nan() {
            f64::NEG_INFINITY
        } else if self.is_descending {
            value
        } else {
            -value
        }
    }

    pub fn merit_of(&self, node: &Node, bucket: &Bucket) -> f64 {
        self.merit(self.path().value_in(node, bucket))
    }
}

impl MetricPath<'_> {
    /// The place of the next sub-aggregation, and the path from there.
    pub fn descend(self) -> Option<(usize, Self)> {
        self.steps.split_first().map(|(&place, steps)| (place, Self { steps, ..self }))
    }

    pub fn value(self, node: &Node, state: &State) -> f64 {
        match node.aggregation.shape() {
            Shape::Numeric(metric) if self.is_remainder => metric.remainder(state, self.property).unwrap_or_default(),
            Shape::Numeric(metric) => metric.value(state, self.property),
            _ => self.value_in(node, state.buckets().first().unwrap_or(&Bucket::empty(Key::First))),
        }
    }

    fn value_in(self, node: &Node, bucket: &Bucket) -> f64 {
        match self.descend() {
            Some((place, rest)) => rest.value(&node.children.nodes[place], bucket.sub(place)),
            None => bucket.doc_count as f64,
        }
    }
}

/// Names may contain dots, so the longest one that exists wins.
pub fn split_property(element: &str, exists: impl Fn(&str) -> bool) -> (&str, Option<&str>) {
    if let Some((name, property)) = element.strip_suffix(']').and_then(|rest| rest.split_once('[')) {
        return (name, Some(property));
    }
    let whole = (element, None);
    let splits = element.rmatch_indices('.').map(|(dot, _)| (&element[..dot], Some(&element[dot + 1..])));
    std::iter::once(whole).chain(splits).find(|(name, _)| exists(name)).unwrap_or(whole)
}
