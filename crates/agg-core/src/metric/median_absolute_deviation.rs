//! `median_absolute_deviation`: the median distance of values from their median.

use std::sync::Arc;

use itertools::Itertools;
use shardfold_model::{Error, Result};

use super::sketches::sketch_collector;
use super::stats::value_body;
use crate::engine::{Collector, Scope};
use crate::output::{Body, Renderer};
use crate::rank::Bound;
use crate::request::{Aggregation, Definition, Node, NumericMetric, Parser, Shape};
use crate::sketch::Number;
use crate::source::{ValueSource, ValueType};
use crate::state::State;

struct MedianAbsoluteDeviation {
    source: ValueSource,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse_for_sketch(&mut options, parser)?;
    // It only trades accuracy for memory, which the sketch does itself.
    if options.or("compression", 1.0)? <= 0.0 {
        return Err(Error::illegal_argument("[compression] must be greater than 0"));
    }
    options.finish()?;
    Ok(Box::new(MedianAbsoluteDeviation { source }))
}

impl MedianAbsoluteDeviation {
    fn deviation(&self, state: &State) -> Option<f64> {
        let State::Quantiles(sketch) = state else { return None };
        let (middle, is_whole) = (sketch.count() / 2, self.source.value_type != ValueType::Double);
        let median = sketch.value_at(middle, is_whole);
        let distances = sketch.values(is_whole).map(|(value, count)| ((value - median).abs(), count));
        let mut seen = 0_u64;
        distances.sorted_by(|left, right| left.0.total_cmp(&right.0)).find_map(|(distance, count)| {
            seen = seen.saturating_add(count);
            (seen > middle).then_some(distance)
        })
    }
}

impl Aggregation for MedianAbsoluteDeviation {
    fn type_name(&self) -> &'static str {
        "median_absolute_deviation"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Numeric(self)
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        sketch_collector(&self.source, scope)
    }

    fn render(&self, _: &Node, state: &State, _: &mut Renderer) -> Result<Body> {
        Ok(value_body(self.deviation(state).map(Number::Float), &self.source.format))
    }
}

impl NumericMetric for MedianAbsoluteDeviation {
    fn bound(&self, property: Option<&str>) -> Option<Bound> {
        matches!(property, None | Some("value")).then_some(Bound::Unknown)
    }

    fn is_small(&self) -> bool {
        false
    }

    fn value(&self, state: &State, _: Option<&str>) -> f64 {
        self.deviation(state).unwrap_or(f64::NAN)
    }
}
