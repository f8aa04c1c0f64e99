//! `extended_stats`: `stats` with the variance and what follows from it.

use std::sync::Arc;

use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use super::cells::Stat;
use super::stats;
use super::summarise::{self, Parts, summary_of};
use crate::engine::{Collector, Scope};
use crate::output::{Body, Json, Members, Renderer};
use crate::rank::Bound;
use crate::request::{Aggregation, Definition, Node, NumericMetric, Parser, Shape};
use crate::sketch::{Number, Summary};
use crate::source::{ValueFormat, ValueSource, ValueType};
use crate::state::State;

struct ExtendedStats {
    source: ValueSource,
    sigma: f64,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::NUMBERS)?;
    let sigma = parse_sigma(&mut options)?;
    options.finish()?;
    Ok(Box::new(ExtendedStats { source, sigma }))
}

pub fn parse_sigma(options: &mut Object) -> Result<f64> {
    let sigma = options.or("sigma", 2.0)?;
    if !(0.0..).contains(&sigma) {
        return Err(Error::illegal_argument(format!("[sigma] must not be negative, but is {sigma}")));
    }
    Ok(sigma)
}

pub fn members(summary: &Summary, sigma: f64, format: &ValueFormat) -> Members {
    let has_values = summary.count > 0;
    let object = |values: &[(&str, f64)], show: &dyn Fn(f64) -> Json| {
        values.iter().fold(Members::default(), |members, &(name, value)| members.with(name, show(value)))
    };
    let as_number = |value: f64| has_values.then_some(value).into();
    let mut members = stats::members(summary, format);
    members.0.extend(object(&spreads(summary), &as_number).0);
    members.push("std_deviation_bounds", object(&bounds(summary, sigma), &as_number));
    if has_values && !matches!(format, ValueFormat::Raw) {
        for (name, value) in spreads(summary) {
            members.push(format!("{name}_as_string"), format.print(value));
        }
        members.push(
            "std_deviation_bounds_as_string",
            object(&bounds(summary, sigma), &|value| format.print(value).into()),
        );
    }
    members
}

/// The variance of the population, and that of a sample.
fn variances(summary: &Summary) -> [f64; 2] {
    [0, 1].map(|used| summary.squares().deviations / summary.count.saturating_sub(used) as f64)
}

fn spreads(summary: &Summary) -> [(&'static str, f64); 7] {
    let [population, sampling] = variances(summary);
    [
        ("sum_of_squares", summary.squares().sum.value()),
        ("variance", population),
        ("variance_population", population),
        ("variance_sampling", sampling),
        ("std_deviation", population.sqrt()),
        ("std_deviation_population", population.sqrt()),
        ("std_deviation_sampling", sampling.sqrt()),
    ]
}

fn bounds(summary: &Summary, sigma: f64) -> [(&'static str, f64); 6] {
    let ([population, sampling], mean) = (variances(summary).map(|variance| variance.sqrt() * sigma), summary.mean());
    [
        ("upper", mean + population),
        ("lower", mean - population),
        ("upper_population", mean + population),
        ("lower_population", mean - population),
        ("upper_sampling", mean + sampling),
        ("lower_sampling", mean - sampling),
    ]
}

impl ExtendedStats {
    fn extended_value(&self, summary: &Summary, property: &str) -> Option<f64> {
        let spread = spreads(summary).into_iter().find(|(name, _)| *name == property);
        let bound =
            || bounds(summary, self.sigma).into_iter().find(|(name, _)| property.strip_prefix("std_") == Some(name));
        spread.or_else(bound).map(|(_, value)| value)
    }
}

impl Aggregation for ExtendedStats {
    fn type_name(&self) -> &'static str {
        "extended_stats"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Numeric(self)
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        summarise::collector(&self.source, Parts::ExtendedStats, scope)
    }

    fn render(&self, _: &Node, state: &State, _: &mut Renderer) -> Result<Body> {
        Ok(Body::Metric(members(&summary_of(state), self.sigma, &self.source.format)))
    }
}

impl NumericMetric for ExtendedStats {
    fn bound(&self, property: Option<&str>) -> Option<Bound> {
        let property = property?;
        Stat::named(property)
            .map(Stat::bound)
            .or(self.extended_value(&Summary::default(), property).map(|_| Bound::Unknown))
    }

    fn is_small(&self) -> bool {
        true
    }

    fn value(&self, state: &State, property: Option<&str>) -> f64 {
        let (summary, property) = (summary_of(state), property.unwrap_or_default());
        let value = match Stat::named(property) {
            Some(stat) => stat.of(&summary).map(Number::as_float),
            None => self.extended_value(&summary, property),
        };
        value.unwrap_or(f64::NAN)
    }

    fn remainder(&self, state: &State, property: Option<&str>) -> Option<f64> {
        Stat::named(property?)?.remainder(state, &self.source)
    }
}
