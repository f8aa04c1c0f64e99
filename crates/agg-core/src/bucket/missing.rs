//! `missing`: one bucket of the documents that have no value for a field.

use std::sync::Arc;

use shardfold_model::Result;

use crate::engine::{Block, BucketCollector, Collector, Emit, Ids, Keyer, Picker, Scope};
use crate::output::{Body, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::source::{Reader, ValueSource, ValueType};
use crate::state::State;

struct Missing {
    source: ValueSource,
}

struct MissingKeyer {
    reader: Reader,
    every_place: Vec<u32>,
    has_value: Vec<bool>,
    places: Vec<u32>,
    picker: Picker,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::ANY)?;
    options.finish()?;
    Ok(Box::new(Missing { source }))
}

impl Aggregation for Missing {
    fn type_name(&self) -> &'static str {
        "missing"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::SingleBucket
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let (reader, picker) = (Reader::new(&self.source, scope)?, Picker::default());
        let keyer = MissingKeyer { reader, every_place: Vec::new(), has_value: Vec::new(), places: Vec::new(), picker };
        Ok(BucketCollector::new(node, scope, keyer)?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        renderer.single_bucket(node, state)
    }
}

impl Keyer for MissingKeyer {
    fn width(&self) -> Option<u32> {
        Some(1)
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        if self.reader.column(block.segment).is_some_and(|column| column.sparse.is_none() && !column.values.is_empty())
        {
            return Ok(());
        }
        // With places standing in for buckets, the entries that the reader keeps say which places have a value.
        let valued =
            self.reader.entries(Block { buckets: Ids::places(block.len(), &mut self.every_place), ..block })?;
        self.has_value.clear();
        self.has_value.resize(block.len(), false);
        (0..valued.len()).for_each(|entry| self.has_value[valued.buckets.get(entry) as usize] = true);
        let places = Picker::places_where(&mut self.places, block.len(), |place| !self.has_value[place]);
        emit(self.picker.pick(block, places), Ids::One(0))
    }
}
