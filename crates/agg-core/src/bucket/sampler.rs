//! `sampler`: one bucket of each shard's best-scoring documents.

use std::sync::Arc;

use itertools::Itertools;
use shardfold_model::{Error, Result};

use crate::data::{BLOCK_LEN, Docs};
use crate::engine::{Block, BucketCollector, Collector, Emit, Ids, Keyer, Metric, Scope};
use crate::hits::{HitsCollector, HitsRequest};
use crate::limits::Reservation;
use crate::output::{Body, Renderer};
use crate::request::{Aggregation, Definition, Needs, Node, Parser, Shape};
use crate::state::State;

struct Sampler(HitsRequest);

struct SampleKeyer {
    best: HitsCollector,
    memory: Reservation,
}

pub fn parse(definition: &Definition, _: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let shard_size = options.or("shard_size", 100)?;
    if shard_size == 0 {
        return Err(Error::illegal_argument("[shard_size] must be at least 1"));
    }
    options.finish()?;
    Ok(Box::new(Sampler(HitsRequest::unfetched(Vec::new(), shard_size))))
}

impl Aggregation for Sampler {
    fn type_name(&self) -> &'static str {
        "sampler"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::SingleBucket
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let keyer = SampleKeyer { best: HitsCollector::new(&self.0, scope)?, memory: scope.limits().reservation() };
        let docs = scope.docs.min(scope.buckets.saturating_mul(self.0.size as u64));
        Ok(BucketCollector::new(node, &Scope { docs, ..scope.clone() }, keyer)?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        renderer.single_bucket(node, state)
    }

    fn needs(&self) -> Needs {
        Needs { unsliced_shards: true, ..Needs::default() }
    }
}

impl Keyer for SampleKeyer {
    fn width(&self) -> Option<u32> {
        Some(1)
    }

    fn assign(&mut self, block: Block, _: &mut Emit) -> Result<()> {
        if block.is_empty() {
            return Ok(());
        }
        self.best.grow(match block.buckets {
            Ids::One(parent) => parent as usize + 1,
            Ids::Each(parents) => parents.iter().copied().fold(0, u32::max) as usize + 1,
        })?;
        self.best.collect(block)
    }

    fn finish(&mut self, emit: &mut Emit) -> Result<()> {
        let mut sample = Vec::new();
        self.memory.reserve(&mut sample, self.best.kept().count())?;
        sample.extend(self.best.kept());
        sample.sort_unstable();
        for piece in sample.chunk_by(|left, right| left.0 == right.0).flat_map(|segment| segment.chunks(BLOCK_LEN)) {
            let (docs, parents): (Vec<_>, Vec<_>) = piece.iter().map(|&(_, doc, parent)| (doc, parent)).unzip();
            let buckets = parents.iter().all_equal_value().map_or(Ids::Each(&parents), |&parent| Ids::One(parent));
            emit(Block { segment: piece[0].0, docs: Docs::List(&docs), buckets }, Ids::One(0))?;
        }
        Ok(())
    }
}
