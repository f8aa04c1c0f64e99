//! Finds each aggregation of a request among the states of a layout.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use shardfold_model::mapping::{FieldType, Mapping};
use shardfold_model::{Error, Result};

use super::key_filter::KeyFilter;
use super::layout::{Signature, aggregations};
use super::mergeable::check_options;
use super::{Conjuncts, Layout};
use crate::request::{Level, Node};
use crate::search::SearchRequest;

/// Groups that are summed over multiply the ways to try.
const MAX_ATTEMPTS: usize = 100_000;

/// What some pieces were made from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub layout: &'a Layout,
    pub mapping: &'a Mapping,
    pub time_field: &'a str,
    /// Whether the layout is an earlier one, so that what it lacks is null rather than an error.
    pub is_outdated: bool,
}

pub struct Projection {
    pub(super) root: Root,
    pub(super) filter: KeyFilter,
    pub(super) is_outdated: bool,
    /// The `date_histogram`s whose buckets are made of whole pieces.
    time_axes: Vec<Arc<Node>>,
    has_hits: bool,
}

/// The groups are split until the filter has all the keys that it tests.
pub(super) enum Root {
    Level(Vec<Step>),
    Split(Box<Split<Root>>),
}

/// How one aggregation is made from a stored bucket.
pub(super) enum Step {
    Unknown,
    /// The state at this place.
    Metric(usize),
    /// The bucket's count.
    Count,
    /// The buckets at this place.
    Buckets(usize, Vec<Step>),
    /// One bucket, for the piece's time.
    Time(Vec<Step>),
    /// One bucket, for the key of a group that was split on the way here.
    Key(String, Vec<Step>),
    Split(Box<Split<Step>>),
}

/// Goes on in each bucket of a stored group, and in the bucket of the documents without its key.
pub(super) struct Split<T> {
    pub field: String,
    pub keyed: (usize, T),
    pub unkeyed: (usize, T),
}

/// An aggregation of the request.
struct Wanted<'a> {
    node: &'a Arc<Node>,
    collects: Option<Signature>,
    is_over_time: bool,
    children: Vec<Wanted<'a>>,
}

/// A level of the layout, and what is known of its documents.
#[derive(Clone)]
struct Place<'a> {
    layout: &'a Layout,
    keys: Vec<&'a str>,
    is_nested: bool,
}

/// With the names of the aggregations that were not found.
type Found<'a, T> = (T, Vec<&'a str>);

struct Planner {
    attempts: usize,
}

impl Projection {
    /// `filter` is what is left of the request's query without the definition's, and without its times.
    pub fn new(request: &SearchRequest, filter: &Conjuncts, origin: Origin) -> Result<Self> {
        if request.post_filter.is_some() {
            return Err(Error::illegal_argument("[post_filter] needs documents, which are not stored"));
        }
        check_types(request, origin.mapping)?;
        let aggs =
            ["aggs", "aggregations"].into_iter().find_map(|name| request.body.get(name).filter(|aggs| !aggs.is_null()));
        let wanted = wanted(&request.aggregations, aggs, origin.time_field)?;
        let mut fields = Vec::new();
        let filter = KeyFilter::all_of(&filter.0, origin.mapping, request.now, &mut fields)?;

        let top = Place { layout: origin.layout, keys: Vec::new(), is_nested: false };
        let (root, lacking) = Planner { attempts: 0 }.root(&wanted, &fields, &top).ok_or_else(|| {
            let fields = fields.join(", ");
            Error::illegal_argument(format!(
                "the query tests [{fields}], but only the time and the fields of stored [terms] aggregations that lie \
                 within each other can be filtered on"
            ))
        })?;
        if let Some(name) = lacking.first().filter(|_| !origin.is_outdated) {
            return Err(Error::illegal_argument(format!(
                "the aggregation [{name}] is not stored for these groups; add it to the definition"
            )));
        }
        let mut projection = Self {
            root: Root::Level(Vec::new()),
            filter,
            is_outdated: origin.is_outdated,
            time_axes: Vec::new(),
            has_hits: false,
        };
        projection.note_root(&root, &wanted);
        Ok(Self { root, ..projection })
    }

    /// Whether all of these times fall into one bucket of each `date_histogram`.
    pub fn fits(&self, cell: &Range<i64>) -> bool {
        self.boundary_within(cell).is_none()
    }

    /// An instant inside `cell` at which a `date_histogram` starts another bucket.
    pub fn boundary_within(&self, cell: &Range<i64>) -> Option<i64> {
        self.time_axes.iter().filter_map(|node| node.aggregation.time_axis()).find_map(|(rounding, _)| {
            let (key, mut instant) = (rounding.round(cell.start), rounding.stable_until(cell.start));
            while instant < cell.end && rounding.round(instant) == key {
                instant = rounding.stable_until(instant);
            }
            (instant < cell.end).then_some(instant)
        })
    }

    /// The next few instants after `time` at which each `date_histogram` starts a bucket.
    pub fn boundaries_after(&self, time: i64) -> impl Iterator<Item = i64> {
        let axes = self.time_axes.iter().filter_map(|node| node.aggregation.time_axis());
        axes.flat_map(move |(rounding, _)| {
            let first = rounding.next_key(rounding.round(time));
            [first, rounding.next_key(first)].into_iter().filter(|&boundary| boundary < i64::MAX)
        })
    }

    /// Stored hits with equal sort values may come in another order than a search gives them.
    pub fn has_hits(&self) -> bool {
        self.has_hits
    }

    fn note_root(&mut self, root: &Root, wanted: &[Wanted]) {
        match root {
            Root::Level(steps) => steps.iter().zip(wanted).for_each(|(step, wanted)| self.note(step, wanted)),
            Root::Split(split) => {
                [&split.keyed.1, &split.unkeyed.1].into_iter().for_each(|root| self.note_root(root, wanted))
            }
        }
    }

    fn note(&mut self, step: &Step, wanted: &Wanted) {
        self.has_hits |= wanted.collects.as_ref().is_some_and(|collects| collects.kind.starts_with("top_"));
        if matches!(step, Step::Time(_)) && !self.time_axes.iter().any(|node| Arc::ptr_eq(node, wanted.node)) {
            self.time_axes.push(wanted.node.clone());
        }
        match step {
            Step::Buckets(_, steps) | Step::Time(steps) | Step::Key(_, steps) => {
                steps.iter().zip(&wanted.children).for_each(|(step, wanted)| self.note(step, wanted));
            }
            Step::Split(split) => {
                [&split.keyed.1, &split.unkeyed.1].into_iter().for_each(|step| self.note(step, wanted))
            }
            Step::Unknown | Step::Metric(_) | Step::Count => {}
        }
    }
}

impl Planner {
    fn root<'a>(&mut self, wanted: &'a [Wanted], filtered: &[String], place: &Place) -> Option<Found<'a, Root>> {
        if filtered.iter().all(|field| place.keys.contains(&field.as_str())) {
            let (steps, lacking) = self.level(wanted, place);
            return Some((Root::Level(steps), lacking));
        }
        let splits = groups(place)
            .filter_map(|group| self.split(place, group, |this, inner| this.root(wanted, filtered, inner)));
        best(splits.map(|(split, lacking)| (Root::Split(split), lacking)))
    }

    fn level<'a>(&mut self, wanted: &'a [Wanted], place: &Place) -> Found<'a, Vec<Step>> {
        let mut lacking = Vec::new();
        let steps = wanted.iter().map(|wanted| {
            let (step, names) = self.step(wanted, place).unwrap_or_else(|| (Step::Unknown, wanted.names()));
            lacking.extend(names);
            step
        });
        (steps.collect(), lacking)
    }

    fn step<'a>(&mut self, wanted: &'a Wanted, place: &Place) -> Option<Found<'a, Step>> {
        self.attempts += 1;
        let Some(collects) = &wanted.collects else { return Some((Step::Count, Vec::new())) };
        let is_metric = wanted.node.aggregation.shape().is_metric();
        let mut ways = Vec::new();
        for (at, slot) in place.layout.0.iter().enumerate().filter(|(_, slot)| slot.collects.covers(collects)) {
            let is_nested = place.is_nested || collects.kind == "nested";
            let inner = Place {
                layout: &slot.children,
                keys: if is_nested { Vec::new() } else { place.keys.clone() },
                is_nested,
            };
            let (steps, lacking) = self.level(&wanted.children, &inner);
            ways.push((if is_metric { Step::Metric(at) } else { Step::Buckets(at, steps) }, lacking));
        }
        let key = collects.group_field().filter(|field| place.keys.contains(field));
        if !is_complete(&ways) && (key.is_some() || (wanted.is_over_time && !place.is_nested)) {
            let (steps, lacking) = self.level(&wanted.children, place);
            ways.push((
                if let Some(field) = key { Step::Key(field.to_owned(), steps) } else { Step::Time(steps) },
                lacking,
            ));
        }
        for group in groups(place) {
            if !is_complete(&ways) {
                let split = self.split(place, group, |this, inner| this.step(wanted, inner));
                ways.extend(split.map(|(split, lacking)| (Step::Split(split), lacking)));
            }
        }
        best(ways.into_iter())
    }

    fn split<'a, 'p, T>(
        &mut self,
        place: &Place<'p>,
        (field, keyed, unkeyed): (&'p str, usize, usize),
        mut find: impl FnMut(&mut Self, &Place<'p>) -> Option<Found<'a, T>>,
    ) -> Option<Found<'a, Box<Split<T>>>> {
        self.attempts += 1;
        if self.attempts > MAX_ATTEMPTS {
            return None;
        }
        let inner = |at: usize| Place {
            layout: &place.layout.0[at].children,
            keys: [&place.keys[..], &[field]].concat(),
            ..*place
        };
        let ((in_keyed, lacking), (in_unkeyed, _)) = (find(self, &inner(keyed))?, find(self, &inner(unkeyed))?);
        Some((
            Split { field: field.to_owned(), keyed: (keyed, in_keyed), unkeyed: (unkeyed, in_unkeyed) }.into(),
            lacking,
        ))
    }
}

impl Wanted<'_> {
    /// Its own name, and then those of all below it.
    fn names(&self) -> Vec<&str> {
        [self.node.name.as_str()].into_iter().chain(self.children.iter().flat_map(Wanted::names)).collect()
    }
}

fn wanted<'a>(level: &'a Level, aggs: Option<&Value>, time_field: &str) -> Result<Vec<Wanted<'a>>> {
    let each = level.nodes.iter().zip(aggregations(aggs)?).map(|(node, (name, parts))| {
        check_options(name, &parts)?;
        let is_plain = ["script", "missing"].iter().all(|option| parts.body[option].is_null());
        Ok(Wanted {
            node,
            collects: Signature::of(&parts),
            is_over_time: node.aggregation.time_axis().is_some() && is_plain && parts.body["field"] == time_field,
            children: wanted(&node.children, parts.children, time_field)?,
        })
    });
    each.collect()
}

/// Each group that can be split: its field, its place, and the place of the documents without its key.
fn groups<'a>(place: &Place<'a>) -> impl Iterator<Item = (&'a str, usize, usize)> + use<'a> {
    let slots = &place.layout.0;
    slots.iter().enumerate().filter_map(|(keyed, slot)| {
        let field = slot.collects.group_field()?;
        let missing = Signature::on("missing", field);
        Some((
            field,
            keyed,
            slots.iter().position(|other| other.collects == missing && other.children == slot.children)?,
        ))
    })
}

fn is_complete<T>(ways: &[Found<T>]) -> bool {
    ways.iter().any(|(_, lacking)| lacking.is_empty())
}

fn best<'a, T>(ways: impl Iterator<Item = Found<'a, T>>) -> Option<Found<'a, T>> {
    ways.min_by_key(|(_, lacking)| lacking.len())
}

/// Keys of other numbers are converted as they are merged, but those of unsigned ones are stored shifted.
fn check_types(request: &SearchRequest, mapping: &Mapping) -> Result<()> {
    let is_unsigned =
        |path: &&str| mapping.field(path).is_some_and(|field| field.field_type == FieldType::UnsignedLong);
    match request.field_paths().filter(is_unsigned).find(|path| request.fields.clone().get(path).types.len() > 1) {
        Some(path) => Err(Error::illegal_argument(format!(
            "[{path}] is an [unsigned_long] in only some indices; read times in which they agree on it"
        ))),
        None => Ok(()),
    }
}
