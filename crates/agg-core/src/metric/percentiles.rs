//! `percentiles`.

use std::sync::Arc;

use serde_json::Value;
use shardfold_model::json::Object;
use shardfold_model::value::java_double;
use shardfold_model::{Error, Result};

use super::sketches::sketch_collector;
use crate::engine::{Collector, Scope};
use crate::output::{Body, Json, Members, Renderer};
use crate::rank::Bound;
use crate::request::{Aggregation, Definition, Node, NumericMetric, Parser, Shape};
use crate::source::{ValueFormat, ValueSource, ValueType};
use crate::state::State;

pub const DEFAULT_PERCENTS: [f64; 7] = [1.0, 5.0, 25.0, 50.0, 75.0, 95.0, 99.0];

struct Percentiles {
    source: ValueSource,
    percents: Vec<f64>,
    is_keyed: bool,
    method: Method,
}

/// Both use the one sketch, and differ only in the rank that a percent stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    TDigest,
    Hdr,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse_for_sketch(&mut options, parser)?;
    let mut percents: Vec<f64> = options.or("percents", DEFAULT_PERCENTS.to_vec())?;
    let is_null = definition.body.get("percents").is_some_and(Value::is_null);
    if is_null || percents.is_empty() || percents.iter().any(|percent| !(0.0..=100.0).contains(percent)) {
        return Err(Error::illegal_argument("[percents] must list at least one number, each from 0 to 100"));
    }
    percents.sort_by(f64::total_cmp);
    percents.dedup();
    let (is_keyed, method) = (options.or("keyed", true)?, Method::parse(&mut options)?);
    options.finish()?;
    Ok(Box::new(Percentiles { source, percents, is_keyed, method }))
}

/// The `values` of an answer, from each key and its value.
pub fn values_body(values: impl Iterator<Item = (f64, Option<f64>)>, is_keyed: bool, format: &ValueFormat) -> Body {
    let (mut keyed, mut listed) = (Members::default(), Vec::new());
    for (key, value) in values {
        let text = value.and_then(|value| format.print(value));
        if is_keyed {
            keyed.push(java_double(key), value);
            text.into_iter().for_each(|text| keyed.push(format!("{}_as_string", java_double(key)), text));
        } else {
            let mut item = Members::default().with("key", key).with("value", value);
            item.push_some("value_as_string", text);
            listed.push(item.into());
        }
    }
    Body::Metric(Members::default().with("values", if is_keyed { Json::Object(keyed) } else { Json::Array(listed) }))
}

impl Method {
    /// Consumes `tdigest` and `hdr`. Their options only trade accuracy for memory, which the sketch does itself.
    pub fn parse(options: &mut Object) -> Result<Self> {
        let mut is_given = |name: &'static str, knob: &'static str, most: f64| -> Result<bool> {
            let Some(json) = options.optional::<&Value>(name)? else { return Ok(false) };
            let mut knobs = Object::new(name, json)?;
            if !(0.0..=most).contains(&knobs.or(knob, 0.0)?) {
                return Err(Error::illegal_argument(format!("[{knob}] must be from 0 to {most}")));
            }
            knobs.finish().map(|()| true)
        };
        match (
            is_given("tdigest", "compression", f64::INFINITY)?,
            is_given("hdr", "number_of_significant_value_digits", 5.0)?,
        ) {
            (true, true) => Err(Error::parsing("give either [tdigest] or [hdr], not both")),
            (_, true) => Ok(Self::Hdr),
            _ => Ok(Self::TDigest),
        }
    }
}

impl Percentiles {
    /// Gives the values of percents that do not descend, if there are values.
    fn walk(&self, state: &State) -> Option<impl FnMut(f64) -> f64> {
        let State::Quantiles(sketch) = state else { return None };
        let (count, mut value_at) = (sketch.count(), sketch.walk(self.source.value_type != ValueType::Double));
        Some(move |percent: f64| {
            let rank = match self.method {
                Method::TDigest => percent / 100.0 * count as f64,
                // The double for 99.9 is a little above it, which must not round up to the next rank.
                Method::Hdr => (percent.next_down() * count as f64 / 100.0).ceil() - 1.0,
            };
            value_at(rank as u64)
        })
    }

    fn percent(&self, property: Option<&str>) -> Option<f64> {
        match (property, &self.percents[..]) {
            (None, &[only]) => Some(only),
            (property, _) => property?.parse().ok().filter(|percent| (0.0..=100.0).contains(percent)),
        }
    }
}

impl Aggregation for Percentiles {
    fn type_name(&self) -> &'static str {
        match self.method {
            Method::TDigest => "tdigest_percentiles",
            Method::Hdr => "hdr_percentiles",
        }
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Numeric(self)
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        sketch_collector(&self.source, scope)
    }

    fn render(&self, _: &Node, state: &State, _: &mut Renderer) -> Result<Body> {
        let mut walk = self.walk(state);
        let values = self.percents.iter().map(|&percent| (percent, walk.as_mut().map(|value_at| value_at(percent))));
        Ok(values_body(values, self.is_keyed, &self.source.format))
    }
}

impl NumericMetric for Percentiles {
    fn bound(&self, property: Option<&str>) -> Option<Bound> {
        self.percent(property).map(|_| Bound::Unknown)
    }

    fn is_small(&self) -> bool {
        false
    }

    fn value(&self, state: &State, property: Option<&str>) -> f64 {
        self.percent(property).zip(self.walk(state)).map_or(f64::NAN, |(percent, mut value_at)| value_at(percent))
    }
}
