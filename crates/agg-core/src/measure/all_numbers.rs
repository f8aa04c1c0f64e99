//! `all_numbers`: every value of a field, for exact ranks. A keyword counts as the number that it spells, if any.

use std::sync::Arc;

use shardfold_model::Result;

use crate::engine::{Block, Collector, Metric, Scope};
use crate::key::float_to_ordered;
use crate::limits::Reservation;
use crate::output::{Body, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::source::{Accepted, Reader, ValueSource, ValueType};
use crate::state::State;

pub const TYPES: Accepted =
    &[ValueType::Double, ValueType::Long, ValueType::Unsigned, ValueType::Date, ValueType::Boolean, ValueType::Keyword];

struct AllNumbers(ValueSource);

struct Keeper {
    reader: Reader,
    value_type: ValueType,
    /// For each bucket: whole numbers as they are stored, and others as [`float_to_ordered`] gives them.
    numbers: Vec<Vec<i64>>,
    memory: Reservation,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    Ok(Box::new(AllNumbers(ValueSource::parse(&mut definition.options()?, parser, TYPES)?)))
}

impl Aggregation for AllNumbers {
    fn type_name(&self) -> &'static str {
        "all_numbers"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Opaque
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let (reader, memory) = (Reader::new(&self.0, scope)?, scope.limits().reservation());
        Ok(Keeper { reader, value_type: self.0.value_type, numbers: Vec::new(), memory }.into_collector(scope))
    }

    fn render(&self, _: &Node, _: &State, _: &mut Renderer) -> Result<Body> {
        super::never_rendered()
    }
}

impl Metric for Keeper {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.memory.grow(&mut self.numbers, buckets, Vec::new())
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        /// A vector may have room for twice what it holds.
        const BYTES_PER_NUMBER: usize = 2 * size_of::<i64>();
        let terms = (self.value_type == ValueType::Keyword).then(|| self.reader.terms().clone());
        let (entries, values) = self.reader.ordered(block, self.value_type)?;
        self.memory.add(values.len() * BYTES_PER_NUMBER)?;
        for (place, &value) in values.iter().enumerate() {
            let number = terms.as_ref().map_or(Some(value), |terms| {
                terms.term(value as u32).trim().parse().ok().filter(|real: &f64| real.is_finite()).map(float_to_ordered)
            });
            self.numbers[entries.buckets.get(place) as usize].extend(number);
        }
        Ok(())
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        let numbers = &mut self.numbers[bucket as usize];
        numbers.sort_unstable();
        Ok(State::Numbers(numbers.clone()))
    }
}
