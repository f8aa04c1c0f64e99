//! `first_terms`: the `size` distinct values of a field that arrived first.

use std::sync::Arc;

use shardfold_model::Result;

use super::arrivals::{Arrivals, Stamps, keep_first};
use crate::engine::{Block, Collector, Metric, Scope};
use crate::limits::Reservation;
use crate::output::{Body, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::source::{Reader, ValueSource, ValueType};
use crate::state::State;

/// Shorter lists are not worth sorting before the end.
const MIN_SIFTED: usize = 64;

struct FirstTerms {
    source: ValueSource,
    size: usize,
}

struct Sifter {
    reader: Reader,
    stamps: Stamps,
    value_type: ValueType,
    size: usize,
    /// For each bucket, stamps and values. A list is sifted when it is full, and grows only if that frees little.
    lists: Vec<Vec<(i64, i64)>>,
    entries: Vec<(u32, i64, i64)>,
    memory: Reservation,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::TERMS)?;
    Ok(Box::new(FirstTerms { source, size: options.required("size")? }))
}

impl Aggregation for FirstTerms {
    fn type_name(&self) -> &'static str {
        "first_terms"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Opaque
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let sifter = Sifter {
            reader: Reader::new(&self.source, scope)?,
            stamps: Stamps::new(scope)?,
            value_type: self.source.value_type,
            size: self.size,
            lists: Vec::new(),
            entries: Vec::new(),
            memory: scope.limits().reservation(),
        };
        Ok(sifter.into_collector(scope))
    }

    fn render(&self, _: &Node, _: &State, _: &mut Renderer) -> Result<Body> {
        super::never_rendered()
    }
}

impl Sifter {
    fn sift(&mut self, bucket: usize) {
        let key = |value: &i64| self.reader.key(*value, self.value_type);
        keep_first(&mut self.lists[bucket], self.size, |left, right| key(left).cmp(&key(right)));
    }
}

impl Metric for Sifter {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.memory.grow(&mut self.lists, buckets, Vec::new())
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        let (block, values) = self.reader.ordered(block, self.value_type)?;
        let stamped = self.stamps.of(block).zip(values).enumerate();
        self.entries.clear();
        self.entries.extend(stamped.map(|(place, (stamp, &value))| (block.buckets.get(place), stamp, value)));
        for place in 0..self.entries.len() {
            let (bucket, stamp, value) = self.entries[place];
            let (bucket, mut room) = (bucket as usize, self.lists[bucket as usize].len() + 1);
            if room > self.lists[bucket].capacity().max(MIN_SIFTED) {
                self.sift(bucket);
                room = 2 * self.lists[bucket].len();
            }
            self.memory.reserve(&mut self.lists[bucket], room)?;
            self.lists[bucket].push((stamp, value));
        }
        Ok(())
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        self.sift(bucket as usize);
        let entries = self.lists[bucket as usize].iter();
        let entries = entries.map(|&(stamp, value)| (stamp, self.reader.key(value, self.value_type))).collect();
        Ok(State::Arrivals(Arrivals { entries, limit: self.size }.into()))
    }
}
