//! `weighted_avg`. Its state is two summaries: of the weighted values, and of the weights.

use std::sync::Arc;

use shardfold_model::date::Zone;
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use super::stats::value_body;
use super::summarise::{CellTable, summaries_of};
use crate::engine::{Block, Collector, Ids, Metric, Scope};
use crate::output::{Body, Renderer};
use crate::rank::Bound;
use crate::request::{Aggregation, Definition, Node, NumericMetric, Parser, Shape};
use crate::sketch::{FloatSum, Number};
use crate::source::{Reader, ValueFormat, ValueSource, ValueType};
use crate::state::State;

struct WeightedAvg {
    value: ValueSource,
    weight: ValueSource,
    format: ValueFormat,
}

struct Weigher {
    values: Reader,
    weights: Reader,
    sums: [CellTable<FloatSum>; 2],
    every_place: Vec<u32>,
    buckets: Vec<u32>,
    products: Vec<f64>,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let mut source = |name: &'static str| {
        let mut source_options = Object::new(name, options.required(name)?)?;
        let source = ValueSource::parse(&mut source_options, parser, ValueType::NUMBERS)?;
        source_options.finish().map(|()| source)
    };
    let (value, weight) = (source("value")?, source("weight")?);
    let format = match options.optional("format")? {
        Some(pattern) => ValueFormat::new(value.value_type, Some(pattern), None, Zone::UTC)?,
        None => ValueFormat::Raw,
    };
    options.ignore(&["value_type"]);
    options.finish()?;
    Ok(Box::new(WeightedAvg { value, weight, format }))
}

impl Aggregation for WeightedAvg {
    fn type_name(&self) -> &'static str {
        "weighted_avg"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Numeric(self)
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let weigher = Weigher {
            values: Reader::new(&self.value, scope)?,
            weights: Reader::new(&self.weight, scope)?,
            sums: std::array::from_fn(|_| CellTable::new(scope)),
            every_place: Vec::new(),
            buckets: Vec::new(),
            products: Vec::new(),
        };
        Ok(weigher.into_collector(scope))
    }

    fn render(&self, _: &Node, state: &State, _: &mut Renderer) -> Result<Body> {
        Ok(value_body(average(state).map(Number::Float), &self.format))
    }
}

impl NumericMetric for WeightedAvg {
    /// With negative weights, the average need not lie between those of the shards.
    fn bound(&self, property: Option<&str>) -> Option<Bound> {
        matches!(property, None | Some("value")).then_some(Bound::Unknown)
    }

    fn is_small(&self) -> bool {
        true
    }

    fn value(&self, state: &State, _: Option<&str>) -> f64 {
        average(state).unwrap_or(f64::NAN)
    }
}

fn average(state: &State) -> Option<f64> {
    let [products, weights] = summaries_of(state)?.each_ref().map(|summary| summary.sum().as_float());
    (weights != 0.0).then(|| products / weights)
}

impl Metric for Weigher {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.sums.iter_mut().try_for_each(|sums| sums.grow(buckets))
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        let may_have_several_weights = self.weights.is_multivalued();
        let (block, values) = self.values.floats(block)?;
        // With places standing in for buckets, each weight says which value it goes with.
        let placed = Block { buckets: Ids::places(block.len(), &mut self.every_place), ..block };
        let (weighed, weights) = self.weights.floats(placed)?;
        if may_have_several_weights && (0..weighed.len()).any(|entry| weighed.continues(entry)) {
            return Err(Error::illegal_argument(
                "[weighted_avg] found a document with more than one weight; use a script to combine them",
            ));
        }
        self.products.clear();
        let buckets = if weights.len() == values.len() {
            self.products.extend(values.iter().zip(weights).map(|(value, weight)| value * weight));
            block.buckets
        } else {
            let places = (0..weights.len()).map(|entry| weighed.buckets.get(entry));
            self.products.extend(places.clone().zip(weights).map(|(place, weight)| values[place as usize] * weight));
            block.buckets.pick(places, &mut self.buckets)
        };
        self.sums[0].add(buckets, &self.products);
        self.sums[1].add(buckets, weights);
        Ok(())
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        Ok(State::Summaries(self.sums.iter().map(|sums| sums.summary::<f64>(bucket)).collect()))
    }
}
