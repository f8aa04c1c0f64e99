//! `geo_distance`: a bucket for each of some rings around a point.
//!
//! No distance is ever worked out. Points and the edges of rings are both turned into a measure that rises with the
//! distance, and that needs only multiplications.

use std::f64::consts::{FRAC_PI_2, PI};
use std::sync::Arc;

use shardfold_model::Result;
use shardfold_model::geo::{EARTH_MEAN_RADIUS_METERS, GeoPoint, meters_per};

use super::range::{RangeSorter, Ranges};
use crate::engine::{Block, BucketCollector, Collector, Emit, Keyer, Scope};
use crate::output::{Body, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::source::{Reader, ValueFormat, ValueSource, ValueType};
use crate::state::State;

struct GeoDistance {
    source: ValueSource,
    ruler: Ruler,
    meters_per_unit: f64,
    ranges: Ranges,
}

#[derive(Debug, Clone, Copy)]
struct Ruler {
    origin: GeoPoint,
    /// Whether the earth is taken as flat around the origin.
    is_plane: bool,
}

struct DistanceKeyer {
    reader: Reader,
    ruler: Ruler,
    measures: Vec<f64>,
    sorter: RangeSorter,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::POINTS)?;
    let origin = GeoPoint::parse(options.required("origin")?)?;
    let is_plane = options.choice("distance_type", &[("arc", false), ("plane", true)])?.unwrap_or(false);
    let meters_per_unit = meters_per(options.or("unit", "m")?)?;
    let ranges = Ranges::parse(&mut options, Ranges::read_number)?.open_at_zero();
    options.finish()?;
    Ok(Box::new(GeoDistance { source, ruler: Ruler { origin, is_plane }, meters_per_unit, ranges }))
}

impl Aggregation for GeoDistance {
    fn type_name(&self) -> &'static str {
        "geo_distance"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::AllBuckets
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let measure = |edge: f64| self.ruler.measure_of(edge * self.meters_per_unit);
        let sorter = RangeSorter::new(self.ranges.edges().map(|(from, to)| (measure(from), measure(to))));
        let reader = Reader::new(&self.source, scope)?;
        Ok(BucketCollector::new(
            node,
            scope,
            DistanceKeyer { reader, ruler: self.ruler, measures: Vec::new(), sorter },
        )?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        self.ranges.render(node, state, renderer, &ValueFormat::Raw)
    }
}

impl Keyer for DistanceKeyer {
    fn width(&self) -> Option<u32> {
        Some(self.sorter.width())
    }

    fn has_fixed_buckets(&self) -> bool {
        true
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        let may_repeat = self.reader.is_multivalued();
        let (block, points) = self.reader.ints(block)?;
        self.measures.resize(points.len(), 0.0);
        measure_all(self.ruler, points, &mut self.measures);
        if may_repeat {
            block.sort_each_document(&mut self.measures, f64::total_cmp);
        }
        self.sorter.emit(block, &self.measures, may_repeat, emit)
    }
}

impl Ruler {
    /// The square of the angle on a plane, and its haversine on the globe.
    fn measure_of(self, meters: f64) -> f64 {
        match (meters / EARTH_MEAN_RADIUS_METERS).max(0.0) {
            angle if self.is_plane => angle * angle,
            angle if angle > PI => f64::INFINITY,
            angle => haversine(angle),
        }
    }
}

#[multiversion::multiversion(targets = "simd")]
fn measure_all(ruler: Ruler, points: &[i64], measures: &mut [f64]) {
    let origin = ruler.origin;
    if ruler.is_plane {
        for (measure, &packed) in measures.iter_mut().zip(points) {
            let point = GeoPoint::unpack(packed);
            let across = (point.lon - origin.lon).to_radians() * cosine(((point.lat + origin.lat) / 2.0).to_radians());
            let along = (point.lat - origin.lat).to_radians();
            *measure = across * across + along * along;
        }
    } else {
        let shrink = cosine(origin.lat.to_radians());
        for (measure, &packed) in measures.iter_mut().zip(points) {
            let point = GeoPoint::unpack(packed);
            let across = shrink * cosine(point.lat.to_radians()) * haversine((point.lon - origin.lon).to_radians());
            *measure = haversine((point.lat - origin.lat).to_radians()) + across;
        }
    }
}

/// For angles of up to a full turn either way.
#[inline(always)]
fn haversine(angle: f64) -> f64 {
    let half = angle.abs() / 2.0;
    let sine = sine(if half > FRAC_PI_2 { PI - half } else { half });
    sine * sine
}

/// For angles of up to a quarter turn either way.
#[inline(always)]
fn cosine(angle: f64) -> f64 {
    sine(FRAC_PI_2 - angle.abs())
}

/// Taylor's series, which up to a quarter turn is as precise as the library's sine and, unlike it, vectorises.
#[inline(always)]
fn sine(angle: f64) -> f64 {
    const COEFFICIENTS: [f64; 10] = {
        let (mut coefficients, mut term) = ([1.0; 10], 1);
        while term < coefficients.len() {
            coefficients[term] = -coefficients[term - 1] / (2 * term * (2 * term + 1)) as f64;
            term += 1;
        }
        coefficients
    };
    let (mut sum, mut term) = (0.0, COEFFICIENTS.len());
    while term > 0 {
        term -= 1;
        sum = sum * (angle * angle) + COEFFICIENTS[term];
    }
    angle * sum
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_point_measures_as_its_distance_does() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..2000 {
            let (origin, point) = (GeoPoint::unpack(random.random()), random.random());
            let (ruler, mut measure) = (Ruler { origin, is_plane: false }, [0.0]);
            measure_all(ruler, &[point], &mut measure);
            let meters = origin.meters_to(GeoPoint::unpack(point));
            assert!((ruler.measure_of(meters - 0.001)..ruler.measure_of(meters + 0.001)).contains(&measure[0]));
        }
    }
}
