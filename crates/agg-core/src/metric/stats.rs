//! `stats`, and `min`, `max`, `sum` and `avg`, which each show one of its values.

use std::sync::Arc;

use shardfold_model::Result;

use super::cells::Stat;
use super::summarise::{self, Parts, summary_of};
use crate::engine::{Collector, Scope};
use crate::output::{Body, Members, Renderer};
use crate::rank::Bound;
use crate::request::{Aggregation, Definition, Node, NumericMetric, Parser, Shape};
use crate::sketch::{Number, Summary};
use crate::source::{ValueFormat, ValueSource, ValueType};
use crate::state::State;

struct Stats {
    source: ValueSource,
    only: Option<Stat>,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::NUMBERS)?;
    options.finish()?;
    Ok(Box::new(Stats { source, only: Stat::named(definition.kind) }))
}

/// The answer of a metric with one value.
pub fn value_body(value: Option<Number>, format: &ValueFormat) -> Body {
    let mut members = Members::default().with("value", value);
    members.push_some("value_as_string", value.and_then(|value| format.print(value.as_float())));
    Body::Metric(members)
}

/// The members that `stats` and `extended_stats` share.
pub fn members(summary: &Summary, format: &ValueFormat) -> Members {
    const VALUES: [Stat; 4] = [Stat::Min, Stat::Max, Stat::Avg, Stat::Sum];
    let mut members = Members::default().with("count", summary.count);
    for stat in VALUES {
        members.push(stat.name(), stat.of(summary));
    }
    for stat in VALUES.into_iter().filter(|_| summary.count > 0) {
        if let Some(text) = stat.of(summary).and_then(|value| format.print(value.as_float())) {
            members.push(format!("{}_as_string", stat.name()), text);
        }
    }
    members
}

impl Stat {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Count, Self::Min, Self::Max, Self::Avg, Self::Sum].into_iter().find(|stat| stat.name() == name)
    }

    pub fn of(self, summary: &Summary) -> Option<Number> {
        match self {
            Self::Count => Some(Number::Whole(summary.count.into())),
            Self::Min => summary.min,
            Self::Max => summary.max,
            Self::Avg => (summary.count > 0).then(|| Number::Float(summary.mean())),
            Self::Sum => Some(summary.sum()),
        }
    }

    /// See [`NumericMetric::remainder`].
    pub fn remainder(self, state: &State, source: &ValueSource) -> Option<f64> {
        let is_whole = source.value_type != ValueType::Double && matches!(self, Self::Min | Self::Max | Self::Sum);
        is_whole.then(|| self.of(&summary_of(state)).map_or(0.0, Number::remainder))
    }

    pub fn bound(self) -> Bound {
        if matches!(self, Self::Count | Self::Sum) { Bound::Sum } else { Bound::Between }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Min => "min",
            Self::Max => "max",
            Self::Avg => "avg",
            Self::Sum => "sum",
        }
    }
}

impl Stats {
    fn stat(&self, property: Option<&str>) -> Option<Stat> {
        match self.only {
            Some(stat) => matches!(property, None | Some("value")).then_some(stat),
            None => Stat::named(property?),
        }
    }
}

impl Aggregation for Stats {
    fn type_name(&self) -> &'static str {
        self.only.map_or("stats", Stat::name)
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Numeric(self)
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        summarise::collector(&self.source, self.only.map_or(Parts::Stats, Parts::Just), scope)
    }

    fn render(&self, _: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        let (summary, format) = (summary_of(state), &self.source.format);
        let Some(stat) = self.only else { return Ok(Body::Metric(members(&summary, format))) };
        Ok(value_body(stat.of(&summary).filter(|_| summary.count > 0 || !renderer.has_null_sums), format))
    }
}

impl NumericMetric for Stats {
    fn bound(&self, property: Option<&str>) -> Option<Bound> {
        self.stat(property).map(Stat::bound)
    }

    fn is_small(&self) -> bool {
        true
    }

    fn value(&self, state: &State, property: Option<&str>) -> f64 {
        self.stat(property).and_then(|stat| stat.of(&summary_of(state))).map_or(f64::NAN, Number::as_float)
    }

    fn remainder(&self, state: &State, property: Option<&str>) -> Option<f64> {
        self.stat(property)?.remainder(state, &self.source)
    }
}
