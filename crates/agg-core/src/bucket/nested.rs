//! `nested` and `reverse_nested`: one bucket of the objects inside the documents, or of what holds those objects.
//!
//! Both move from one level of nesting to another: up to the level that holds both, and then down.

use std::sync::Arc;

use compact_str::CompactString;
use shardfold_model::mapping::Mapping;
use shardfold_model::query::Query;
use shardfold_model::{Error, Result};

use crate::data::DocSet;
use crate::engine::{Block, BucketCollector, Collector, Emit, Ids, Keyer, Relay, Scope, Visits};
use crate::output::{Body, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::state::State;

struct Nested {
    kind: &'static str,
    /// `None` for whole documents.
    path: Option<CompactString>,
}

/// In a segment, an object lies before its holder, and after the holder before that.
struct LevelKeyer {
    /// The level that holds both the given documents and the wanted ones.
    holders: Arc<[DocSet]>,
    ascent: Option<(Visits, Relay)>,
    descent: Option<Descent>,
}

struct Descent {
    objects: Arc<[DocSet]>,
    relay: Relay,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let nested = if definition.kind == "nested" {
        Nested { kind: "nested", path: Some(options.required::<String>("path")?.into()) }
    } else if parser.ancestors.contains(&"nested") {
        Nested { kind: "reverse_nested", path: options.optional::<String>("path")?.map(Into::into) }
    } else {
        return Err(Error::illegal_argument("[reverse_nested] can only be used inside a [nested] aggregation"));
    };
    options.finish()?;
    Ok(Box::new(nested))
}

impl Aggregation for Nested {
    fn type_name(&self) -> &'static str {
        self.kind
    }

    fn shape(&self) -> Shape<'_> {
        Shape::SingleBucket
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let (data, from, to) = (&scope.shard.data, scope.nested_path.as_deref(), self.path.as_deref());
        if let Some(path) = to.filter(|&path| data.mapping().objects().any(|object| object == (path, false))) {
            let reason = format!("[{}] needs a [path] of type [nested], but [{path}] is a plain object", self.kind);
            return Err(Error::illegal_argument(reason));
        }
        let level = |path| scope.shard.filter(&Query::MatchAll, path);
        let (shared, wanted) = (shared_level(data.mapping(), from, to), level(to)?);
        let count = |sets: &[DocSet]| sets.iter().map(|set| set.len() as f64).sum::<f64>();
        let spans = scope.spans.iter().zip(data.segment_sizes());
        let inner = Scope {
            spans: spans.map(|(span, &size)| if span.is_empty() { 0..0 } else { 0..size }).collect(),
            docs: (scope.docs as f64 * count(&wanted) / count(&level(from)?).max(1.0)).ceil() as u64,
            nested_path: self.path.clone(),
            ..scope.clone()
        };
        let keyer = LevelKeyer {
            holders: level(shared)?,
            ascent: (shared != from).then(|| (Visits::new(scope.limits()), Relay::default())),
            descent: (shared != to).then(|| Descent { objects: wanted, relay: Relay::default() }),
        };
        Ok(BucketCollector::new(node, &inner, keyer)?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        renderer.single_bucket(node, state)
    }
}

/// The innermost level that is or holds each of two others.
fn shared_level<'a>(mapping: &Mapping, from: Option<&'a str>, to: Option<&str>) -> Option<&'a str> {
    let (from, to) = (from?, to?);
    let mut outwards = std::iter::successors(Some(from), |path| path.rsplit_once('.').map(|(outer, _)| outer));
    let holds_to = |path: &str| to.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    outwards.find(|path| holds_to(path) && mapping.is_nested(path))
}

impl Keyer for LevelKeyer {
    fn width(&self) -> Option<u32> {
        Some(1)
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        let (segment, holders) = (block.segment, &self.holders[block.segment]);
        let mut descend = |block: Block, code: Ids| match &mut self.descent {
            Some(descent) => descent.emit_objects(holders, block, emit),
            None => emit(block, code),
        };
        let Some((visits, relay)) = &mut self.ascent else { return descend(block, Ids::One(0)) };
        visits.make_room(block.buckets)?;
        for (place, doc) in block.docs.iter().enumerate() {
            let bucket = block.buckets.get(place);
            if let Some(holder) = holders.next_from(doc).filter(|&holder| visits.is_first(segment, holder, bucket)) {
                relay.push(segment, holder, bucket, &mut descend)?;
            }
        }
        relay.flush(segment, &mut descend)
    }
}

impl Descent {
    fn emit_objects(&mut self, holders: &DocSet, block: Block, emit: &mut Emit) -> Result<()> {
        let (segment, objects) = (block.segment, &self.objects[block.segment]);
        let start_of = |holder: u32| holders.last_before(holder).map_or(0, |previous| previous + 1);
        let (Some(first), Some(last)) = (block.docs.iter().next(), block.docs.iter().next_back()) else {
            return Ok(());
        };
        // When no holder is left out, neither is any object between them.
        if matches!(block.buckets, Ids::One(_)) && holders.count_within(first..last + 1) == block.len() {
            return objects.for_each_block(start_of(first)..last, |docs| emit(Block { docs, ..block }, Ids::One(0)));
        }
        for (place, holder) in block.docs.iter().enumerate() {
            for object in (start_of(holder)..holder).filter(|&doc| objects.contains(doc)) {
                self.relay.push(segment, object, block.buckets.get(place), emit)?;
            }
        }
        self.relay.flush(segment, emit)
    }
}
