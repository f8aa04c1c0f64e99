//! `geo_centroid`: the mean latitude and longitude of some points.

use std::sync::Arc;

use shardfold_model::Result;

use super::cells::Count;
use super::coordinates::{self, point_members};
use super::summarise::summaries_of;
use crate::engine::{Collector, Scope};
use crate::output::{Body, Members, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::sketch::FloatSum;
use crate::source::{ValueSource, ValueType};
use crate::state::State;

struct GeoCentroid {
    source: ValueSource,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::POINTS)?;
    options.finish()?;
    Ok(Box::new(GeoCentroid { source }))
}

impl Aggregation for GeoCentroid {
    fn type_name(&self) -> &'static str {
        "geo_centroid"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Opaque
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        coordinates::collector::<(Count, FloatSum), 2>(&self.source, scope, |point| [point.lat, point.lon])
    }

    fn render(&self, _: &Node, state: &State, _: &mut Renderer) -> Result<Body> {
        let (sums, mut members) = (summaries_of(state).filter(|[lats, _]| lats.count > 0), Members::default());
        members.push_some("location", sums.map(|[lats, lons]| point_members(lats.mean(), lons.mean())));
        Ok(Body::Metric(members.with("count", sums.map_or(0, |[lats, _]| lats.count))))
    }
}
