//! `by_arrival`: the stamp of the document that arrived first or last, and its value if it has just one.

use std::sync::Arc;

use shardfold_model::Result;

use super::arrivals::{Arrivals, Stamps};
use crate::data::Docs;
use crate::engine::{Block, Collector, Ids, Metric, Scope};
use crate::key::Key;
use crate::limits::Reservation;
use crate::output::{Body, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::source::{Reader, ValueSource, ValueType};
use crate::state::State;

struct ByArrival {
    source: Option<ValueSource>,
    /// Stamps are multiplied by this, so that the lowest wins.
    sign: i64,
}

struct Picker {
    values: Option<(Reader, ValueType)>,
    stamps: Stamps,
    sign: i64,
    /// For each bucket: a signed stamp, a segment and a document.
    best: Vec<Option<(i64, usize, u32)>>,
    memory: Reservation,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let has_field = options.optional::<&str>("field")?.is_some();
    let source = has_field.then(|| ValueSource::parse(&mut options, parser, ValueType::TERMS)).transpose()?;
    Ok(Box::new(ByArrival { source, sign: if options.required("last")? { -1 } else { 1 } }))
}

impl Aggregation for ByArrival {
    fn type_name(&self) -> &'static str {
        "by_arrival"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Opaque
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let reader = |source: &ValueSource| Reader::new(source, scope).map(|reader| (reader, source.value_type));
        let (values, stamps) = (self.source.as_ref().map(reader).transpose()?, Stamps::new(scope)?);
        let memory = scope.limits().reservation();
        Ok(Picker { values, stamps, sign: self.sign, best: Vec::new(), memory }.into_collector(scope))
    }

    fn render(&self, _: &Node, _: &State, _: &mut Renderer) -> Result<Body> {
        super::never_rendered()
    }
}

impl Metric for Picker {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.memory.grow(&mut self.best, buckets, None)
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        for (place, stamp) in self.stamps.of(block).enumerate() {
            let (best, rank) = (&mut self.best[block.buckets.get(place) as usize], stamp * self.sign);
            if best.is_none_or(|(lowest, ..)| rank < lowest) {
                *best = Some((rank, block.segment, block.docs.get(place)));
            }
        }
        Ok(())
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        let Some((rank, segment, doc)) = self.best[bucket as usize] else { return Ok(State::Empty) };
        let mut key = Key::First;
        if let Some((reader, value_type)) = &mut self.values {
            let only = Block { segment, docs: Docs::Range { start: doc, end: doc + 1 }, buckets: Ids::One(0) };
            if let &[value] = reader.ordered(only, *value_type)?.1 {
                key = reader.key(value, *value_type);
            }
        }
        Ok(State::Arrivals(Arrivals { entries: vec![(rank, key)], limit: 1 }.into()))
    }
}
