//! `value_count`: how many values there are, of any type.

use std::sync::Arc;

use shardfold_model::Result;

use super::summarise::summary_of;
use crate::engine::{Block, Collector, Ids, Lanes, Metric, Scope};
use crate::limits::Reservation;
use crate::output::{Body, Members, Renderer};
use crate::rank::Bound;
use crate::request::{Aggregation, Definition, Node, NumericMetric, Parser, Shape};
use crate::sketch::Summary;
use crate::source::{Reader, ValueSource, ValueType};
use crate::state::State;

struct ValueCount {
    source: ValueSource,
}

struct Counter {
    reader: Reader,
    lanes: Lanes,
    counts: Vec<u64>,
    memory: Reservation,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::ANY)?;
    options.finish()?;
    Ok(Box::new(ValueCount { source }))
}

impl Aggregation for ValueCount {
    fn type_name(&self) -> &'static str {
        "value_count"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Numeric(self)
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let (reader, lanes) = (Reader::new(&self.source, scope)?, Lanes::new::<u64>(scope.buckets));
        Ok(Counter { reader, lanes, counts: Vec::new(), memory: scope.limits().reservation() }.into_collector(scope))
    }

    fn render(&self, _: &Node, state: &State, _: &mut Renderer) -> Result<Body> {
        Ok(Body::Metric(Members::default().with("value", summary_of(state).count)))
    }
}

impl NumericMetric for ValueCount {
    fn bound(&self, property: Option<&str>) -> Option<Bound> {
        matches!(property, None | Some("value")).then_some(Bound::Sum)
    }

    fn is_small(&self) -> bool {
        true
    }

    fn value(&self, state: &State, _: Option<&str>) -> f64 {
        summary_of(state).count as f64
    }
}

impl Metric for Counter {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.memory.grow(&mut self.counts, self.lanes.slots(buckets), 0)
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        let entries = self.reader.entries(block)?;
        match entries.buckets {
            Ids::One(bucket) => self.counts[self.lanes.of(bucket).start] += entries.len() as u64,
            Ids::Each(buckets) => self.lanes.scatter(&mut self.counts, buckets, buckets, |count, _| *count += 1),
        }
        Ok(())
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        Ok(State::Summary(Box::new(Summary {
            count: self.counts[self.lanes.of(bucket)].iter().sum(),
            ..Summary::default()
        })))
    }
}
