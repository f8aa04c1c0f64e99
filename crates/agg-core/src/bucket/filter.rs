//! `filter`: one bucket of the documents that match a query.

use std::sync::Arc;

use shardfold_model::Result;
use shardfold_model::query::Query;

use crate::data::{DocSet, Docs};
use crate::engine::{Block, BucketCollector, Collector, Emit, Ids, Keyer, Picker, Scope};
use crate::output::{Body, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::state::State;

struct Filter {
    query: Query,
}

/// Gives the documents of each query the code of its place.
pub struct QueryKeyer {
    matches: Vec<Arc<[DocSet]>>,
    places: Vec<u32>,
    picker: Picker,
}

pub fn parse(definition: &Definition, _: &mut Parser) -> Result<Box<dyn Aggregation>> {
    Ok(Box::new(Filter { query: Query::parse(definition.body)? }))
}

impl Aggregation for Filter {
    fn type_name(&self) -> &'static str {
        "filter"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::SingleBucket
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        Ok(BucketCollector::new(node, scope, QueryKeyer::new([&self.query], scope)?)?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        renderer.single_bucket(node, state)
    }
}

impl QueryKeyer {
    pub fn new<'a>(queries: impl IntoIterator<Item = &'a Query>, scope: &Scope) -> Result<Self> {
        let matches = queries.into_iter().map(|query| scope.filter(query)).collect::<Result<_>>()?;
        Ok(Self { matches, places: Vec::new(), picker: Picker::default() })
    }

    /// Emits the documents that match none of the queries.
    pub fn assign_others(&mut self, block: Block, code: u32, emit: &mut Emit) -> Result<()> {
        let is_other =
            |place: usize| !self.matches.iter().any(|sets| sets[block.segment].contains(block.docs.get(place)));
        let places = Picker::places_where(&mut self.places, block.len(), is_other);
        emit(self.picker.pick(block, places), Ids::One(code))
    }
}

impl Keyer for QueryKeyer {
    fn width(&self) -> Option<u32> {
        Some(self.matches.len() as u32)
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        for (code, sets) in (0..).map(Ids::One).zip(&self.matches) {
            match (&sets[block.segment], block.docs) {
                (set, Docs::Range { start, end }) => set.for_each_block(start..end, |docs| {
                    let buckets = block.buckets.pick(docs.iter().map(|doc| doc - start), &mut self.places);
                    emit(Block { segment: block.segment, docs, buckets }, code)
                })?,
                (set, Docs::List(docs)) => {
                    let places = Picker::places_where(&mut self.places, docs.len(), |place| set.contains(docs[place]));
                    emit(self.picker.pick(block, places), code)?;
                }
            }
        }
        Ok(())
    }
}
