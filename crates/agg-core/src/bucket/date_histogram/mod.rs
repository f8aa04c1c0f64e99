//! `date_histogram`: buckets of time on a zone's wall clock.

mod keyer;
mod timetable;

use std::ops::Range;
use std::sync::Arc;

use shardfold_model::Result;
use shardfold_model::date::{DateFormat, Rounding};

pub use keyer::{emit_runs, has_long_runs};
pub use timetable::Timetable;

use self::keyer::DateKeyer;
use super::axis::{Axis, Bounds};
use crate::engine::{BucketCollector, Collector, Scope};
use crate::key::Key;
use crate::output::{Body, Members, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::source::{ValueFormat, ValueSource, ValueType, read_date};
use crate::state::State;

struct DateHistogram {
    source: ValueSource,
    rounding: Rounding,
    /// The keys inside `hard_bounds`.
    allowed: Range<i64>,
    axis: Axis,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let rounding = Rounding::parse(&mut options)?;
    let source = ValueSource::parse_in_zone(&mut options, parser, ValueType::DATES, rounding.zone.clone())?;
    let format = match &source.format {
        ValueFormat::Date { format, .. } => format.clone(),
        _ => DateFormat::default(),
    };
    let [extended, hard] =
        Bounds::parse_both(&mut options, |json| read_date(json, &format, &rounding.zone, parser.now))?;
    // Extended bounds reach the buckets that hold them. Hard ones are rounded without the offset, as in OpenSearch.
    let unshifted = Rounding { offset: 0, ..rounding.clone() };
    let (extended, hard) = (extended.map(|millis| rounding.round(millis)), hard.map(|millis| unshifted.round(millis)));
    let allowed = hard.min.unwrap_or(i64::MIN)..hard.max.unwrap_or(i64::MAX);
    let axis = Axis::parse(&mut options, definition.children, extended.map(Key::Int))?;
    options.finish()?;
    Ok(Box::new(DateHistogram { source, rounding, allowed, axis }))
}

/// A bucket's members, and its name in a keyed answer.
pub fn describe(source: &ValueSource, key: &Key) -> (Members, String) {
    let (millis, text) = (key.as_int().unwrap_or_default(), source.print(key));
    let mut members = Members::default();
    members.push_some("key_as_string", text.as_deref());
    (members.with("key", millis), text.unwrap_or_else(|| millis.to_string()))
}

impl Aggregation for DateHistogram {
    fn type_name(&self) -> &'static str {
        "date_histogram"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::AllBuckets
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let keyer = DateKeyer::new(&self.source, &self.rounding, self.allowed.clone(), scope)?;
        Ok(BucketCollector::new(node, scope, keyer)?.showing_all(self.axis.shows_every_filled_bucket()))
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        let next_key = |key: &Key| Key::Int(self.rounding.next_key(key.as_int().unwrap_or_default()));
        self.axis.render(node, state, renderer, next_key, |key| describe(&self.source, key))
    }

    fn period_start(&self, key: &Key) -> Option<i64> {
        key.as_int()
    }

    fn time_axis(&self) -> Option<(&Rounding, &Range<i64>)> {
        Some((&self.rounding, &self.allowed))
    }

    fn bucket_after(&self, key: f64) -> Option<(Members, String)> {
        Some(describe(&self.source, &Key::Int(self.rounding.next_key(key as i64))))
    }
}
