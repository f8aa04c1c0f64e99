//! `range` and `date_range`: a bucket for each of a list of ranges, which may overlap.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;
use shardfold_model::date::Zone;
use shardfold_model::json::{FromJson, Object, excerpt};
use shardfold_model::value::load_unsigned;
use shardfold_model::{Error, Result};

use crate::engine::{Block, BucketCollector, Collector, Emit, Keyer, NO_BUCKET, Scope, Sieve};
use crate::key::{Key, float_to_ordered, ordered_to_float};
use crate::output::{Body, Members, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::sketch::Number;
use crate::source::{Reader, ValueFormat, ValueSource, ValueType, read_date};
use crate::state::State;

/// Up to this many ranges, comparing a block with each beats a binary search for each value.
const MAX_COMPARED_RANGES: usize = 24;

struct RangeAggregation {
    type_name: &'static str,
    source: ValueSource,
    ranges: Ranges,
}

/// A bucket's key in states is its place here.
pub struct Ranges {
    ranges: Vec<NamedRange>,
    is_keyed: bool,
}

struct NamedRange {
    from: Number,
    to: Number,
    name: Option<String>,
}

/// Sorts numbers into [`Ranges`].
pub struct RangeSorter {
    /// Each layer holds ranges that do not overlap, ascending, so that it gives a value at most one code.
    layers: Vec<Vec<(f64, f64, u32)>>,
    codes: Vec<u32>,
    sieve: Sieve,
}

struct RangeKeyer {
    reader: Reader,
    sorter: RangeSorter,
    ladder: Option<Ladder>,
}

/// For edges too large to compare as doubles: a whole number stands as the count of the edges that it has reached.
struct Ladder {
    /// The least whole number at or above each edge, ascending.
    rungs: Vec<i128>,
    is_unsigned: bool,
    heights: Vec<f64>,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let (type_name, accepted, zone) = match definition.kind {
        "date_range" => ("date_range", ValueType::DATES, Zone::parse_option(&mut options)?),
        _ => ("range", ValueType::NUMBERS, Zone::UTC),
    };
    let source = ValueSource::parse_in_zone(&mut options, parser, accepted, zone)?;
    let ranges = Ranges::parse(&mut options, |json| match &source.format {
        ValueFormat::Date { format, zone } => {
            read_date(json, format, zone, parser.now).map(|millis| Number::Whole(millis.into()))
        }
        _ => Ranges::read_number(json),
    })?
    .sorted();
    options.finish()?;
    Ok(Box::new(RangeAggregation { type_name, source, ranges }))
}

impl Ranges {
    /// Consumes `ranges` and `keyed`.
    pub fn parse(options: &mut Object, read_edge: impl Fn(&Value) -> Result<Number>) -> Result<Self> {
        let mut ranges = Vec::new();
        for json in options.required::<Vec<&Value>>("ranges")? {
            let mut range = Object::new("ranges", json)?;
            let from = range.optional("from")?.map_or(Ok(f64::NEG_INFINITY.into()), &read_edge)?;
            let to = range.optional("to")?.map_or(Ok(f64::INFINITY.into()), &read_edge)?;
            ranges.push(NamedRange { from, to, name: range.optional("key")? });
            range.finish()?;
        }
        if ranges.is_empty() {
            return Err(Error::illegal_argument(
                r#"[ranges] must list at least one range, such as {"from": 1, "to": 5}"#,
            ));
        }
        Ok(Self { ranges, is_keyed: options.or("keyed", false)? })
    }

    pub fn read_number(json: &Value) -> Result<Number> {
        let whole = json.as_number().and_then(|number| number.as_i128()).or_else(|| json.as_str()?.parse().ok());
        let not_a_number =
            || Error::illegal_argument(format!("the edge of a range must be a number, not {}", excerpt(json)));
        let real = || f64::from_json(json).filter(|edge| !edge.is_nan()).map(Number::Float);
        whole.map(Number::Whole).or_else(real).ok_or_else(not_a_number)
    }

    /// For distances: a range without a start begins at zero, and zero is `*` in its name.
    pub fn open_at_zero(mut self) -> Self {
        for range in self.ranges.iter_mut().filter(|range| [f64::NEG_INFINITY, 0.0].contains(&range.from.as_float())) {
            range.from = f64::NEG_INFINITY.into();
            (range.name, range.from) = (Some(range.label(&ValueFormat::Raw)), Number::Whole(0));
        }
        self
    }

    pub fn edges(&self) -> impl Iterator<Item = (f64, f64)> {
        self.ranges.iter().map(|range| (range.from.as_float(), range.to.as_float()))
    }

    pub fn render(&self, node: &Node, state: &State, renderer: &mut Renderer, format: &ValueFormat) -> Result<Body> {
        let buckets = self.ranges.iter().enumerate().map(|(place, range)| {
            let (label, mut members) = (range.label(format), Members::default());
            members.push_some("key", (!self.is_keyed).then_some(label.as_str()));
            for (name, text_name, edge) in [("from", "from_as_string", range.from), ("to", "to_as_string", range.to)] {
                if edge.as_float().is_finite() {
                    members.push(name, edge);
                    members.push_some(text_name, format.print(edge.as_float()));
                }
            }
            Ok(renderer.bucket(node, &state.bucket_at(place), members)?.labelled(label))
        });
        Ok(Body::Multi { head: Members::default(), buckets: buckets.collect::<Result<_>>()?, is_keyed: self.is_keyed })
    }

    fn sorted(mut self) -> Self {
        self.ranges.sort_by_key(|range| [range.from, range.to].map(|edge| Key::float(edge.as_float())));
        self
    }
}

impl NamedRange {
    fn label(&self, format: &ValueFormat) -> String {
        let edge_label = |edge: f64| if edge.is_finite() { format.label(edge) } else { "*".to_owned() };
        self.name
            .clone()
            .unwrap_or_else(|| format!("{}-{}", edge_label(self.from.as_float()), edge_label(self.to.as_float())))
    }
}

impl Aggregation for RangeAggregation {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    fn shape(&self) -> Shape<'_> {
        Shape::AllBuckets
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let ladder = Ladder::new(&self.ranges, self.source.value_type);
        let sorter = match &ladder {
            Some(ladder) => RangeSorter::new(self.ranges.ranges.iter().map(|range| ladder.span(range))),
            None => RangeSorter::new(self.ranges.edges()),
        };
        let keyer = RangeKeyer { reader: Reader::new(&self.source, scope)?, sorter, ladder };
        Ok(BucketCollector::new(node, scope, keyer)?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        self.ranges.render(node, state, renderer, &self.source.format)
    }
}

impl RangeSorter {
    /// Takes the edges of each range, best in ascending order. A range's code is its place among them.
    pub fn new(ranges: impl Iterator<Item = (f64, f64)>) -> Self {
        let mut layers: Vec<Vec<(f64, f64, u32)>> = Vec::new();
        let mut ends: BinaryHeap<Reverse<(i64, usize)>> = BinaryHeap::new();
        for (code, (from, to)) in (0..).zip(ranges).filter(|(_, (from, to))| from < to) {
            let free = ends.peek_mut().filter(|earliest| ordered_to_float(earliest.0.0) <= from).map(PeekMut::pop);
            let place = free.map_or(layers.len(), |Reverse((_, place))| place);
            layers.resize_with(layers.len().max(place + 1), Vec::new);
            layers[place].push((from, to, code));
            ends.push(Reverse((float_to_ordered(to), place)));
        }
        Self { layers, codes: Vec::new(), sieve: Sieve::default() }
    }

    pub fn width(&self) -> u32 {
        self.layers.iter().flatten().map(|&(.., code)| code + 1).max().unwrap_or(0)
    }

    /// `values` go with the entries of `block`, and those of one document ascend.
    pub fn emit(&mut self, block: Block, values: &[f64], may_repeat: bool, emit: &mut Emit) -> Result<()> {
        for layer in &self.layers {
            self.codes.clear();
            if layer.len() <= MAX_COMPARED_RANGES {
                self.codes.resize(values.len(), NO_BUCKET);
                layer.iter().for_each(|&range| mark_inside(range, values, &mut self.codes));
            } else {
                self.codes.extend(values.iter().map(|&value| {
                    let candidate = layer.get(layer.partition_point(|&(_, to, _)| to <= value));
                    candidate.filter(|(from, ..)| *from <= value).map_or(NO_BUCKET, |&(.., code)| code)
                }));
            }
            self.sieve.emit(block, &self.codes, may_repeat, emit)?;
        }
        Ok(())
    }
}

impl Keyer for RangeKeyer {
    fn width(&self) -> Option<u32> {
        Some(self.sorter.width())
    }

    fn has_fixed_buckets(&self) -> bool {
        true
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        let may_repeat = self.reader.is_multivalued();
        let (block, values) = match &mut self.ladder {
            Some(ladder) => self.reader.ints(block).map(|(block, stored)| (block, ladder.climb(stored)))?,
            None => self.reader.floats(block)?,
        };
        self.sorter.emit(block, values, may_repeat, emit)
    }
}

impl Ladder {
    /// `None` where doubles compare exactly.
    fn new(ranges: &Ranges, value_type: ValueType) -> Option<Self> {
        let edges = || ranges.ranges.iter().flat_map(|range| [range.from, range.to]);
        let is_large = |edge: f64| edge.is_finite() && edge.abs() >= 2f64.powi(f64::MANTISSA_DIGITS as i32);
        let is_unsigned = value_type == ValueType::Unsigned;
        let is_needed = (is_unsigned || value_type == ValueType::Long) && edges().map(Number::as_float).any(is_large);
        is_needed.then(|| Self { rungs: edges().map(ceiling).sorted().collect(), is_unsigned, heights: Vec::new() })
    }

    fn span(&self, range: &NamedRange) -> (f64, f64) {
        (height(&self.rungs, ceiling(range.from)), height(&self.rungs, ceiling(range.to)))
    }

    fn climb(&mut self, stored: &[i64]) -> &[f64] {
        let value = |&stored: &i64| if self.is_unsigned { load_unsigned(stored).into() } else { i128::from(stored) };
        self.heights.clear();
        self.heights.extend(stored.iter().map(|stored| height(&self.rungs, value(stored))));
        &self.heights
    }
}

fn height(rungs: &[i128], value: i128) -> f64 {
    rungs.partition_point(|&rung| rung <= value) as f64
}

fn ceiling(edge: Number) -> i128 {
    match edge {
        Number::Whole(edge) => edge,
        Number::Float(edge) => edge.ceil() as i128,
    }
}

/// `codes` start as [`NO_BUCKET`], which has every bit set, and the ranges of one layer do not overlap.
#[multiversion::multiversion(targets = "simd")]
fn mark_inside(range: (f64, f64, u32), values: &[f64], codes: &mut [u32]) {
    let (from, to, inside) = range;
    for (code, &value) in codes.iter_mut().zip(values) {
        // A choice would become a masked store, which takes six times as long on AMD processors without AVX-512.
        *code &= inside | u32::from((value >= from) & (value < to)).wrapping_sub(1);
    }
}
