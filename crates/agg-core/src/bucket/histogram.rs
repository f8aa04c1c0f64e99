//! `histogram`: buckets of equal width. A bucket's key in states is its index, the number of intervals above the
//! offset.

use std::ops::RangeInclusive;
use std::sync::Arc;

use shardfold_model::json::{FromJson, Object, excerpt};
use shardfold_model::{Error, Result};

use super::axis::{Axis, Bounds};
use crate::engine::{Block, BucketCollector, Collector, Emit, Interner, Keyer, NO_BUCKET, Scope, Sieve};
use crate::key::{Key, float_to_ordered};
use crate::output::{Body, Members, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::source::{Reader, ValueSource, ValueType};
use crate::state::State;

const MAX_DENSE_BUCKETS: f64 = (1 << 22) as f64;

struct Histogram {
    source: ValueSource,
    grid: Grid,
    /// The indices inside `hard_bounds`.
    allowed: RangeInclusive<f64>,
    axis: Axis,
}

/// Edges at `(index * interval + offset) / scale`. A scale above one makes decimal intervals whole, so that the
/// edges of 0.1 are 0.3 and 0.7 and not their neighbours.
#[derive(Debug, Clone, Copy)]
pub struct Grid {
    interval: f64,
    offset: f64,
    scale: f64,
}

struct HistogramKeyer {
    reader: Reader,
    grid: Grid,
    allowed: RangeInclusive<f64>,
    layout: Layout,
    indices: Vec<f64>,
    codes: Vec<u32>,
    sieve: Sieve,
}

enum Layout {
    Dense { first: f64, width: u32 },
    Interned(Interner),
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::NUMBERS)?;
    let grid = Grid::parse(&mut options)?;
    let [extended, hard] = Bounds::parse_both(&mut options, |json| {
        let not_a_number =
            || Error::illegal_argument(format!("a bound must be a finite number, not {}", excerpt(json)));
        f64::from_json(json).filter(|bound| bound.is_finite()).ok_or_else(not_a_number)
    })?;
    // Hard bounds apply to the keys of buckets before the offset.
    let unshifted = Grid { offset: 0.0, ..grid };
    let allowed = hard.min.map_or(f64::NEG_INFINITY, |min| -unshifted.index(-min))
        ..=hard.max.map_or(f64::INFINITY, |max| unshifted.index(max));
    let axis = Axis::parse(&mut options, definition.children, extended.map(|bound| Key::float(grid.index(bound))))?;
    options.finish()?;
    Ok(Box::new(Histogram { source, grid, allowed, axis }))
}

impl Grid {
    /// Consumes `interval` and `offset`.
    pub fn parse(options: &mut Object) -> Result<Self> {
        let (interval, offset): (f64, f64) = (options.required("interval")?, options.or("offset", 0.0)?);
        if !(interval > 0.0 && interval.is_finite() && offset.is_finite()) {
            return Err(Error::illegal_argument(format!("[interval] must be above 0 and finite, but is {interval}")));
        }
        let scaled =
            |scale: f64| Self { interval: (interval * scale).round(), offset: (offset * scale).round(), scale };
        let is_same = |grid: &Self| grid.interval / grid.scale == interval && grid.offset / grid.scale == offset;
        let is_binary = |number: f64| (number * 1024.0).fract() == 0.0;
        let decimal = (1..=9).map(|digits| scaled(10f64.powi(digits))).find(is_same);
        Ok(decimal.filter(|_| !(is_binary(interval) && is_binary(offset))).unwrap_or(Self {
            interval,
            offset,
            scale: 1.0,
        }))
    }

    #[inline(always)]
    pub fn edge(self, index: f64) -> f64 {
        (index * self.interval + self.offset) / self.scale
    }

    #[inline(always)]
    pub fn index(self, value: f64) -> f64 {
        // Adding zero turns -0 into 0.
        let index = ((value * self.scale - self.offset) / self.interval).floor() + 0.0;
        if self.scale == 1.0 {
            return index;
        }
        index + f64::from(u8::from(value >= self.edge(index + 1.0))) - f64::from(u8::from(value < self.edge(index)))
    }
}

impl Aggregation for Histogram {
    fn type_name(&self) -> &'static str {
        "histogram"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::AllBuckets
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let keyer = HistogramKeyer::new(&self.source, self.grid, self.allowed.clone(), scope)?;
        Ok(BucketCollector::new(node, scope, keyer)?.showing_all(self.axis.shows_every_filled_bucket()))
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        let index = |key: &Key| key.as_float().unwrap_or_default();
        self.axis.render(node, state, renderer, |key| Key::float(index(key) + 1.0), |key| self.describe(index(key)))
    }

    fn bucket_after(&self, key: f64) -> Option<(Members, String)> {
        Some(self.describe(self.grid.index(key + self.grid.interval / self.grid.scale * 1.5)))
    }
}

impl Histogram {
    fn describe(&self, index: f64) -> (Members, String) {
        let (edge, mut members) = (self.grid.edge(index), Members::default());
        members.push_some("key_as_string", self.source.format.print(edge));
        (members.with("key", edge), self.source.format.label(edge))
    }
}

impl HistogramKeyer {
    fn new(source: &ValueSource, grid: Grid, allowed: RangeInclusive<f64>, scope: &Scope) -> Result<Self> {
        let reader = Reader::new(source, scope)?;
        let dense = reader.float_bounds().and_then(|bounds| {
            let first = grid.index(*bounds.start()).max(*allowed.start());
            let width = grid.index(*bounds.end()).min(*allowed.end()) - first + 1.0;
            let is_narrow = width <= MAX_DENSE_BUCKETS.min(4096.0 + scope.docs as f64) && first.abs() < 1e15;
            is_narrow.then_some(Layout::Dense { first, width: width as u32 })
        });
        let layout = dense.unwrap_or_else(|| Layout::Interned(Interner::new(scope.limits())));
        Ok(Self { reader, grid, allowed, layout, indices: Vec::new(), codes: Vec::new(), sieve: Sieve::default() })
    }
}

impl Keyer for HistogramKeyer {
    fn width(&self) -> Option<u32> {
        match self.layout {
            Layout::Dense { width, .. } => Some(width),
            Layout::Interned(_) => None,
        }
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        let may_repeat = self.reader.is_multivalued();
        let (block, values) = self.reader.floats(block)?;
        match &mut self.layout {
            Layout::Dense { first, width } => {
                self.codes.resize(values.len(), 0);
                dense_codes(self.grid, *first, *width, values, &mut self.codes);
            }
            Layout::Interned(interner) => {
                self.indices.clear();
                self.indices.extend(values.iter().map(|&value| self.grid.index(value)));
                let overflows = |(value, index): &(&f64, &f64)| {
                    value.is_finite() && !index.is_finite() && self.allowed.contains(index)
                };
                if let Some((value, _)) = values.iter().zip(&self.indices).find(overflows) {
                    let reason =
                        format!("the value {value:e} is too large for this [interval]; widen it or set [hard_bounds]");
                    return Err(Error::illegal_argument(reason));
                }
                // Indices out of bounds share one code, so that they take no room.
                let is_allowed = |index: &f64| index.is_finite() && self.allowed.contains(index);
                let ordered = |index: &f64| if is_allowed(index) { float_to_ordered(*index) } else { i64::MAX };
                interner.intern_all(self.indices.iter().map(ordered), &mut self.codes)?;
                self.codes
                    .iter_mut()
                    .zip(&self.indices)
                    .filter(|(_, index)| !is_allowed(index))
                    .for_each(|(code, _)| *code = NO_BUCKET);
            }
        }
        self.sieve.emit(block, &self.codes, may_repeat, emit)
    }

    fn key(&self, code: u32) -> Key {
        match &self.layout {
            Layout::Dense { first, .. } => Key::float(first + f64::from(code)),
            Layout::Interned(interner) => Key::Float(interner.values()[code as usize]),
        }
    }

    fn code(&self, key: &Key) -> Option<u32> {
        match &self.layout {
            Layout::Dense { first, .. } => u32::try_from((key.as_float()? - first) as i64).ok(),
            Layout::Interned(interner) => interner.code(float_to_ordered(key.as_float()?)),
        }
    }
}

#[multiversion::multiversion(targets = "simd")]
fn dense_codes(grid: Grid, first: f64, width: u32, values: &[f64], codes: &mut [u32]) {
    // Adding this leaves a small whole number in the low bits; unlike a saturating cast, it vectorises.
    const TO_LOW_BITS: f64 = (1u64 << 52) as f64;
    for (code, &value) in codes.iter_mut().zip(values) {
        let place = grid.index(value) - first;
        let is_inside = (place >= 0.0) & (place < f64::from(width));
        *code = if is_inside { (place + TO_LOW_BITS).to_bits() as u32 } else { NO_BUCKET };
    }
}
