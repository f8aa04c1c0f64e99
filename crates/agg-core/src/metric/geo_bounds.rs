//! `geo_bounds`: the box around some points. Its state is the extremes of the latitudes, of the western longitudes,
//! and of the eastern ones.

use std::sync::Arc;

use shardfold_model::Result;
use shardfold_model::geo::GeoPoint;

use super::cells::Extremes;
use super::coordinates::{self, point_members};
use super::summarise::summaries_of;
use crate::engine::{Collector, Scope};
use crate::output::{Body, Members, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::sketch::Summary;
use crate::source::{ValueSource, ValueType};
use crate::state::State;

struct GeoBounds {
    source: ValueSource,
    /// Whether the box may cross the date line.
    may_wrap: bool,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::POINTS)?;
    let may_wrap = options.or("wrap_longitude", true)?;
    options.finish()?;
    Ok(Box::new(GeoBounds { source, may_wrap }))
}

impl GeoBounds {
    fn corners(&self, state: &State) -> Option<Members> {
        let extremes = |summary: &Summary| Some((summary.min?.as_float(), summary.max?.as_float()));
        let [lats, western, eastern] = summaries_of(state)?.each_ref().map(extremes);
        let (bottom, top) = lats?;
        let (left, right) = match western.zip(eastern) {
            Some((west, east)) if self.may_wrap && 360.0 - (east.0 - west.1) < east.1 - west.0 => (east.0, west.1),
            Some((west, east)) => (west.0, east.1),
            None => western.or(eastern)?,
        };
        let corners = Members::default().with("top_left", point_members(top, left));
        Some(corners.with("bottom_right", point_members(bottom, right)))
    }
}

impl Aggregation for GeoBounds {
    fn type_name(&self) -> &'static str {
        "geo_bounds"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Opaque
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        // NaN is never an extreme. The bits choose it without a branch, which would be a toss-up.
        let unless = |is_absent: bool, lon: f64| f64::from_bits(lon.to_bits() | u64::from(is_absent).wrapping_neg());
        coordinates::collector::<Extremes<f64>, 3>(&self.source, scope, move |GeoPoint { lat, lon }| {
            [lat, unless(lon >= 0.0, lon), unless(lon < 0.0, lon)]
        })
    }

    fn render(&self, _: &Node, state: &State, _: &mut Renderer) -> Result<Body> {
        let mut members = Members::default();
        members.push_some("bounds", self.corners(state));
        Ok(Body::Metric(members))
    }
}
