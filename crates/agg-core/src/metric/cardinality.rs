//! `cardinality`: how many distinct values there are.

use std::sync::Arc;

use shardfold_model::Result;

use crate::data::{DocSet, Docs};
use crate::engine::{Block, Collector, Ids, Metric, Scope};
use crate::limits::Reservation;
use crate::output::{Body, Members, Renderer};
use crate::rank::Bound;
use crate::request::{Aggregation, Definition, Node, NumericMetric, Parser, Shape};
use crate::sketch::{DistinctBuilder, DistinctSketch, hash_float, hash_number};
use crate::source::{Coder, Reader, ValueSource, ValueType};
use crate::state::State;

const DEFAULT_THRESHOLD: usize = 3000;
const MAX_BITSET_WORDS: u64 = 8 << 20;

struct Cardinality {
    source: ValueSource,
    threshold: usize,
}

/// A bit for each bucket and code. Values are hashed once each, at the end.
struct CodeBits {
    coder: Coder,
    words_per_bucket: usize,
    words: Vec<u64>,
    threshold: usize,
    memory: Reservation,
}

/// A sketch for each bucket, where bits would take too much room.
struct Sketches {
    values: Hashed,
    hashes: Vec<u64>,
    builders: Vec<DistinctBuilder>,
    threshold: usize,
    memory: Reservation,
}

enum Hashed {
    Terms(Coder),
    Ints(Reader),
    Floats(Reader),
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::ANY)?;
    let threshold = options.or("precision_threshold", DEFAULT_THRESHOLD)?;
    options.choice("execution_hint", &[("direct", ()), ("ordinals", ())])?;
    options.finish()?;
    Ok(Box::new(Cardinality { source, threshold }))
}

fn count(state: &State) -> u64 {
    match state {
        State::Distinct(sketch) => sketch.count(),
        _ => 0,
    }
}

impl Aggregation for Cardinality {
    fn type_name(&self) -> &'static str {
        "cardinality"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Numeric(self)
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let coder = Coder::new(&self.source, scope)?;
        let (threshold, memory) = (self.threshold, scope.limits().reservation());
        let affordable = (1024 + 4 * scope.docs).min(MAX_BITSET_WORDS);
        let words = coder.codebook().width().map(|width| width.div_ceil(64));
        if let Some(words) = words.filter(|&words| scope.buckets.saturating_mul(words.into()) <= affordable) {
            let bits = CodeBits { coder, words_per_bucket: words as usize, words: Vec::new(), threshold, memory };
            return Ok(bits.into_collector(scope));
        }
        let values = match self.source.value_type {
            ValueType::Keyword | ValueType::Ip => Hashed::Terms(coder),
            ValueType::Double => Hashed::Floats(Reader::new(&self.source, scope)?),
            _ => Hashed::Ints(Reader::new(&self.source, scope)?),
        };
        Ok(Sketches { values, hashes: Vec::new(), builders: Vec::new(), threshold, memory }.into_collector(scope))
    }

    fn render(&self, _: &Node, state: &State, _: &mut Renderer) -> Result<Body> {
        Ok(Body::Metric(Members::default().with("value", count(state))))
    }
}

impl NumericMetric for Cardinality {
    fn bound(&self, property: Option<&str>) -> Option<Bound> {
        matches!(property, None | Some("value")).then_some(Bound::Unknown)
    }

    fn is_small(&self) -> bool {
        false
    }

    fn value(&self, state: &State, _: Option<&str>) -> f64 {
        count(state) as f64
    }
}

impl Metric for CodeBits {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.memory.grow(&mut self.words, buckets.saturating_mul(self.words_per_bucket), 0)
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        let (block, codes, _) = self.coder.codes(block)?;
        match block.buckets {
            Ids::One(bucket) => {
                let words = &mut self.words[bucket as usize * self.words_per_bucket..];
                codes.iter().for_each(|&code| words[code as usize / 64] |= 1 << (code % 64));
            }
            Ids::Each(buckets) => {
                let (words, words_per_bucket) = (&mut self.words[..], self.words_per_bucket);
                for (&bucket, &code) in buckets.iter().zip(codes) {
                    words[bucket as usize * words_per_bucket + code as usize / 64] |= 1 << (code % 64);
                }
            }
        }
        Ok(())
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        let codes =
            DocSet::Bits(self.words[bucket as usize * self.words_per_bucket..][..self.words_per_bucket].to_vec());
        let (codebook, mut hashes, mut outcome) = (self.coder.codebook(), Vec::new(), Ok(()));
        let sketch = DistinctSketch::of_distinct(codes.len(), self.threshold, |add| {
            outcome = codes.for_each_block(codes.span(), |codes| {
                codebook.hash_all(codes, &mut hashes);
                add(&hashes);
                Ok(())
            });
        });
        outcome.map(|()| State::Distinct(Box::new(sketch)))
    }
}

impl Metric for Sketches {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.memory.grow(&mut self.builders, buckets, DistinctBuilder::default())
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        self.hashes.clear();
        let block = match &mut self.values {
            Hashed::Terms(coder) => coder.codes(block).map(|(block, codes, codebook)| {
                codebook.hash_all(Docs::List(codes), &mut self.hashes);
                block
            }),
            Hashed::Ints(reader) => reader.ints(block).map(|(block, values)| {
                self.hashes.extend(values.iter().map(|&value| hash_number(value)));
                block
            }),
            Hashed::Floats(reader) => reader.floats(block).map(|(block, values)| {
                self.hashes.extend(values.iter().map(|&value| hash_float(value)));
                block
            }),
        }?;
        for (place, &hash) in self.hashes.iter().enumerate() {
            self.builders[block.buckets.get(place) as usize].add(hash, self.threshold, &mut self.memory)?;
        }
        Ok(())
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        Ok(State::Distinct(Box::new(self.builders[bucket as usize].sketch(self.threshold))))
    }
}
