//! `global`: one bucket of all documents, whatever the query.

use std::sync::Arc;

use shardfold_model::query::Query;
use shardfold_model::{Error, Result};

use crate::data::DocSet;
use crate::engine::{Block, BucketCollector, Collector, Emit, Ids, Keyer, Scope};
use crate::output::{Body, Renderer};
use crate::request::{Aggregation, Definition, Needs, Node, Parser, Shape};
use crate::state::State;

struct Global;

struct GlobalKeyer {
    everything: Arc<[DocSet]>,
    scope: Scope,
}

pub fn parse(definition: &Definition, _: &mut Parser) -> Result<Box<dyn Aggregation>> {
    if !definition.is_top_level {
        return Err(Error::illegal_argument("[global] ignores its parent, so it can only be a top-level aggregation"));
    }
    definition.options()?.finish()?;
    Ok(Box::new(Global))
}

impl Aggregation for Global {
    fn type_name(&self) -> &'static str {
        "global"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::SingleBucket
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let everything = scope.filter(&Query::MatchAll)?;
        let scope = scope.over(&everything);
        Ok(BucketCollector::new(node, &scope.clone(), GlobalKeyer { everything, scope })?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        renderer.single_bucket(node, state)
    }

    fn needs(&self) -> Needs {
        Needs { every_shard: true, ..Needs::default() }
    }
}

impl Keyer for GlobalKeyer {
    fn width(&self) -> Option<u32> {
        Some(1)
    }

    fn assign(&mut self, _: Block, _: &mut Emit) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self, emit: &mut Emit) -> Result<()> {
        self.scope.for_each_block(&self.everything, |block| emit(block, Ids::One(0)))
    }
}
