//! `percentile_ranks`: the share of values that lie below each of some numbers.

use std::sync::Arc;

use shardfold_model::{Error, Result};

use super::percentiles::{Method, values_body};
use super::sketches::sketch_collector;
use crate::engine::{Collector, Scope};
use crate::output::{Body, Renderer};
use crate::rank::Bound;
use crate::request::{Aggregation, Definition, Node, NumericMetric, Parser, Shape};
use crate::source::{ValueSource, ValueType};
use crate::state::State;

struct PercentileRanks {
    source: ValueSource,
    values: Vec<f64>,
    is_keyed: bool,
    method: Method,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse_for_sketch(&mut options, parser)?;
    let mut values: Vec<f64> = options.required("values")?;
    if values.is_empty() || values.iter().any(|value| value.is_nan()) {
        return Err(Error::illegal_argument("[values] must list at least one number"));
    }
    values.sort_by(f64::total_cmp);
    values.dedup();
    let (is_keyed, method) = (options.or("keyed", true)?, Method::parse(&mut options)?);
    options.finish()?;
    Ok(Box::new(PercentileRanks { source, values, is_keyed, method }))
}

impl PercentileRanks {
    fn rank(&self, state: &State, value: f64) -> Option<f64> {
        let State::Quantiles(sketch) = state else { return None };
        let (below, equal) = sketch.count_around(value, self.source.value_type != ValueType::Double);
        let counted = match self.method {
            Method::TDigest => below + equal / 2.0,
            Method::Hdr => below + equal,
        };
        Some(counted / sketch.count() as f64 * 100.0)
    }

    fn named(&self, property: Option<&str>) -> Option<f64> {
        match (property, &self.values[..]) {
            (None, &[only]) => Some(only),
            (property, _) => property?.parse().ok().filter(|value: &f64| !value.is_nan()),
        }
    }
}

impl Aggregation for PercentileRanks {
    fn type_name(&self) -> &'static str {
        match self.method {
            Method::TDigest => "tdigest_percentile_ranks",
            Method::Hdr => "hdr_percentile_ranks",
        }
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Numeric(self)
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        sketch_collector(&self.source, scope)
    }

    fn render(&self, _: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        renderer.memory.add(self.values.len() * size_of::<Body>())?;
        let ranks = self.values.iter().map(|&value| (value, self.rank(state, value)));
        Ok(values_body(ranks, self.is_keyed, &self.source.format))
    }
}

impl NumericMetric for PercentileRanks {
    fn bound(&self, property: Option<&str>) -> Option<Bound> {
        self.named(property).map(|_| Bound::Unknown)
    }

    fn is_small(&self) -> bool {
        false
    }

    fn value(&self, state: &State, property: Option<&str>) -> f64 {
        self.named(property).and_then(|value| self.rank(state, value)).unwrap_or(f64::NAN)
    }
}
