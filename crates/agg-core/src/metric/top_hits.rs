//! `top_hits`: the best documents of each bucket.

use std::sync::Arc;

use shardfold_model::{Error, Result};

use crate::engine::{Collector, Metric, Scope};
use crate::hits::{self, HitsCollector, HitsRequest};
use crate::output::{Body, Members, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::state::State;

const MAX_WINDOW: usize = 100;

struct TopHits(HitsRequest);

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let request = HitsRequest::parse(&mut options, parser, 3)?;
    options.finish()?;
    if request.size == 0 || request.window() > MAX_WINDOW {
        let reason = format!("[top_hits] needs a [size] of at least 1, and [from] + [size] of at most {MAX_WINDOW}");
        return Err(Error::illegal_argument(reason));
    }
    Ok(Box::new(TopHits(request)))
}

impl Aggregation for TopHits {
    fn type_name(&self) -> &'static str {
        "top_hits"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Hits(&self.0)
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        Ok(HitsCollector::new(&self.0, scope)?.into_collector(scope))
    }

    fn conform_hits(&self, hits: &mut hits::TopHits) {
        self.0.conform(hits);
    }

    fn render(&self, _: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        Ok(Body::Metric(Members::default().with("hits", self.0.render(state, Some(u64::MAX), renderer)?)))
    }
}
