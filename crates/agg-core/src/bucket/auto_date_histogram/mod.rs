//! `auto_date_histogram`: buckets of time, as narrow as their wanted number allows.
//!
//! The first round only finds the span of times in each parent bucket. Later rounds carry that span, from which every
//! shard lays out the same buckets. A bucket's key in states is its place in that layout.

mod collector;
mod layout;

use std::sync::Arc;

use shardfold_model::date::Zone;
use shardfold_model::{Error, Result};

use self::collector::AutoCollector;
use self::layout::{Planner, UNITS};
use super::date_histogram::describe;
use crate::engine::{Collector, Scope};
use crate::key::Key;
use crate::output::{Body, Members, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::source::{ValueSource, ValueType};
use crate::state::State;

const MAX_BUCKETS: usize = 10_000;

struct AutoDateHistogram {
    source: ValueSource,
    planner: Planner,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let zone = Zone::parse_option(&mut options)?;
    let source = ValueSource::parse_in_zone(&mut options, parser, ValueType::DATES, zone.clone())?;
    let buckets = options.or("buckets", 10)?;
    if !(1..=MAX_BUCKETS).contains(&buckets) {
        return Err(Error::illegal_argument(format!("[buckets] must be from 1 to {MAX_BUCKETS}, not {buckets}")));
    }
    let names: Vec<_> = UNITS.iter().map(|unit| unit.name).zip(0..).collect();
    let finest_unit = options.choice("minimum_interval", &names)?.unwrap_or(0);
    options.finish()?;
    Ok(Box::new(AutoDateHistogram { source, planner: Planner { buckets, finest_unit, zone } }))
}

impl Aggregation for AutoDateHistogram {
    fn type_name(&self) -> &'static str {
        "auto_date_histogram"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::AllBuckets
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        Ok(Box::new(AutoCollector::new(node, &self.source, &self.planner, scope)?))
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        let layout = match state {
            State::Spanned(spanned) => self.planner.lay_out(spanned.span)?,
            _ => self.planner.empty_layout(),
        };
        let buckets = layout.starts.into_iter().enumerate().map(|(place, start)| {
            let (members, _) = describe(&self.source, &Key::Int(start));
            renderer.axis_bucket(node, &state.bucket_at(place), members)
        });
        let buckets = buckets.collect::<Result<_>>()?;
        Ok(Body::Multi { head: Members::default().with("interval", layout.interval), buckets, is_keyed: false })
    }
}
