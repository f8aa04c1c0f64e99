//! `children` and `parent`: one bucket of the documents that a join field relates to the given ones.
//!
//! A parent and its children share a term, the parent's id. The given documents note their buckets under that term,
//! and one pass over the other side then hands each document to the buckets of its term.

use std::sync::Arc;

use shardfold_model::query::Query;
use shardfold_model::{Error, ErrorKind, Result};

use crate::data::DocSet;
use crate::engine::{Block, BucketCollector, Collector, Emit, Keyer, Relay, Scope, Slice, Visits};
use crate::limits::Reservation;
use crate::output::{Body, Renderer};
use crate::request::{Aggregation, Definition, Needs, Node, Parser, Shape};
use crate::source::Reader;
use crate::state::State;

const NO_LINK: u32 = u32::MAX;

struct Join {
    /// The name of the children, whichever way the aggregation leads.
    relation: String,
    leads_to_parents: bool,
}

struct JoinKeyer {
    from: Arc<[DocSet]>,
    to: Arc<[DocSet]>,
    parent_ids: Reader,
    /// For the ordinal of each parent's id, the first link of its list of buckets.
    heads: Vec<u32>,
    links: Vec<Link>,
    visits: Visits,
    whole_shard: Scope,
    memory: Reservation,
}

#[derive(Clone, Copy)]
struct Link {
    bucket: u32,
    next: u32,
}

pub fn parse(definition: &Definition, _: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let relation = options.required("type")?;
    options.finish()?;
    Ok(Box::new(Join { relation, leads_to_parents: definition.kind == "parent" }))
}

impl Aggregation for Join {
    fn type_name(&self) -> &'static str {
        if self.leads_to_parents { "parent" } else { "children" }
    }

    fn shape(&self) -> Shape<'_> {
        Shape::SingleBucket
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let (mut sides, id_field) = match scope.shard.data.mapping().join_parent(&self.relation) {
            Some((join, parent)) => {
                ([parent, &self.relation].map(|name| Query::term(&join.path, name)), format!("{}#{parent}", join.path))
            }
            None => ([Query::MatchNone, Query::MatchNone], String::new()),
        };
        if self.leads_to_parents {
            sides.reverse();
        }
        let (from, to) = (scope.shard.filter(&sides[0], None)?, scope.shard.filter(&sides[1], None)?);
        let whole_shard = Scope { slice: Slice::WHOLE, ..scope.clone() }.over(&to);
        let inner = Scope { slice: scope.slice, nested_path: None, ..whole_shard.clone() };
        let keyer = JoinKeyer {
            from,
            to,
            parent_ids: Reader::of_field(&id_field, &scope.whole_shard())?,
            heads: Vec::new(),
            links: Vec::new(),
            visits: Visits::new(scope.limits()),
            whole_shard,
            memory: scope.limits().reservation(),
        };
        Ok(BucketCollector::new(node, &inner, keyer)?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        renderer.single_bucket(node, state)
    }

    /// Two slices may each have a child of one parent.
    fn needs(&self) -> Needs {
        Needs { unsliced_shards: self.leads_to_parents, ..Needs::default() }
    }
}

impl Keyer for JoinKeyer {
    fn width(&self) -> Option<u32> {
        Some(1)
    }

    fn assign(&mut self, block: Block, _: &mut Emit) -> Result<()> {
        let most_links = self.links.len() + block.len();
        if most_links >= NO_LINK as usize {
            let reason = "a join would relate over four billion documents to buckets; ask for fewer buckets";
            return Err(Error::new(ErrorKind::TooManyBuckets, reason));
        }
        self.memory.reserve(&mut self.links, most_links)?;
        self.memory.grow(&mut self.heads, self.parent_ids.terms().len() as usize, NO_LINK)?;
        self.visits.make_room(block.buckets)?;
        let from = &self.from[block.segment];
        let (block, ordinals) = self.parent_ids.offsets(block, 0)?;
        for (place, (doc, &ordinal)) in block.docs.iter().zip(ordinals).enumerate() {
            let (head, bucket) = (&mut self.heads[ordinal as usize], block.buckets.get(place));
            if from.contains(doc) && self.links.get(*head as usize).is_none_or(|link| link.bucket != bucket) {
                let next = std::mem::replace(head, self.links.len() as u32);
                self.links.push(Link { bucket, next });
            }
        }
        Ok(())
    }

    fn finish(&mut self, emit: &mut Emit) -> Result<()> {
        if self.links.is_empty() {
            return Ok(());
        }
        let mut relay = Relay::default();
        self.whole_shard.for_each_block(&self.to, |block| {
            let (Block { segment, docs, .. }, ordinals) = self.parent_ids.offsets(block, 0)?;
            for (doc, &ordinal) in docs.iter().zip(ordinals) {
                let mut link = self.heads[ordinal as usize];
                while let Some(&Link { bucket, next }) = self.links.get(link as usize) {
                    if self.visits.is_first(segment, doc, bucket) {
                        relay.push(segment, doc, bucket, emit)?;
                    }
                    link = next;
                }
            }
            relay.flush(segment, emit)
        })
    }
}
