//! `terms`: a bucket for each of a field's best values.

use std::cmp::Ordering;
use std::sync::Arc;

use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use super::include::{CodeFilter, TermFilter};
use crate::engine::{Block, BucketCollector, CollectMode, Collector, Emit, Ids, Keyer, Scope, Sieve};
use crate::key::Key;
use crate::output::{Body, Members, Renderer};
use crate::rank::{Cutoffs, Order, Ranking};
use crate::request::{Aggregation, Definition, Level, Needs, Node, Parser, Shape};
use crate::source::{Coder, ValueSource, ValueType};
use crate::state::{Bucket, State};

struct Terms {
    source: ValueSource,
    filter: Option<Arc<TermFilter>>,
    top: TopBuckets,
}

/// The options of every aggregation that shows its best buckets.
pub struct TopBuckets {
    pub ranking: Ranking,
    from: usize,
    shows_errors: bool,
}

pub struct TermsKeyer {
    coder: Coder,
    filter: Option<CodeFilter>,
    sieve: Sieve,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::TERMS)?;
    let filter = TermFilter::parse(&mut options, &source, parser)?;
    let top = TopBuckets::parse(&mut options, definition.children)?;
    options.choice("execution_hint", &[("map", ()), ("global_ordinals", ())])?;
    options.finish()?;
    Ok(Box::new(Terms { source, filter, top }))
}

impl TopBuckets {
    pub fn parse(options: &mut Object, subs: &Level) -> Result<Self> {
        let (from, size) = (options.or("from", 0usize)?, options.or("size", 10usize)?);
        let shard_size = options.optional::<usize>("shard_size")?;
        if size == 0 || shard_size == Some(0) {
            return Err(Error::illegal_argument("[size] and [shard_size] must be at least 1"));
        }
        let modes = [("depth_first", CollectMode::DepthFirst), ("breadth_first", CollectMode::BreadthFirst)];
        let order = Order::parse(options, subs)?.unwrap_or_else(Order::by_descending_count);
        let ranking = Ranking {
            shard_size,
            min_doc_count: options.or("min_doc_count", 1)?,
            shard_min_doc_count: options.or("shard_min_doc_count", 0)?,
            collect_mode: options.choice("collect_mode", &modes)?,
            ..Ranking::new(order, from.saturating_add(size))
        };
        Ok(Self { ranking, from, shows_errors: options.or("show_term_doc_count_error", false)? })
    }

    pub fn needs(&self) -> Needs {
        let is_per_shard = self.ranking.shard_size.is_some() || self.ranking.shard_min_doc_count > 1;
        let shows_empty = self.ranking.shows_empty_buckets();
        Needs { unsliced_shards: is_per_shard, every_shard: is_per_shard || shows_empty, vacant_parents: shows_empty }
    }

    /// Empty buckets may be of keys that only other documents have.
    pub fn key_scope(&self, scope: &Scope) -> Scope {
        if self.ranking.shows_empty_buckets() { scope.whole_shard() } else { scope.clone() }
    }

    pub fn render(
        &self,
        node: &Node,
        state: &State,
        renderer: &mut Renderer,
        key_members: impl Fn(&Key) -> Members,
    ) -> Result<Body> {
        let no_cutoffs = Cutoffs::default();
        let cutoffs = match state {
            State::Buckets(buckets) => buckets.cutoffs.as_deref().unwrap_or(&no_cutoffs),
            _ => &no_cutoffs,
        };
        let mut ranked: Vec<&Bucket> = state.buckets().iter().collect();
        self.ranking.order.sort(node, &mut ranked, |bucket| bucket);
        let shown = ranked.get(self.from..).unwrap_or_default();
        let other_docs = shown.iter().fold(cutoffs.total_docs, |docs, bucket| docs.saturating_sub(bucket.doc_count));
        let head = Members::default()
            .with("doc_count_error_upper_bound", self.ranking.error_bound(cutoffs, None))
            .with("sum_other_doc_count", other_docs);
        let buckets = shown.iter().map(|bucket| {
            let mut members = key_members(&bucket.key);
            if self.shows_errors {
                members.push("doc_count_error_upper_bound", self.ranking.error_bound(cutoffs, Some(bucket)));
            }
            renderer.bucket(node, bucket, members)
        });
        Ok(Body::Multi { head, buckets: buckets.collect::<Result<_>>()?, is_keyed: false })
    }
}

impl Aggregation for Terms {
    fn type_name(&self) -> &'static str {
        match self.source.value_type {
            ValueType::Keyword | ValueType::Ip => "sterms",
            ValueType::Double => "dterms",
            ValueType::Unsigned => "ulterms",
            _ => "lterms",
        }
    }

    fn shape(&self) -> Shape<'_> {
        Shape::RankedBuckets(&self.top.ranking)
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let keyer = TermsKeyer::new(&self.source, self.filter.clone(), &self.top.key_scope(scope))?;
        Ok(BucketCollector::new(node, scope, keyer)?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        self.top.render(node, state, renderer, |key| self.source.key_members(key))
    }

    fn conform(&self, key: &Key) -> Key {
        self.source.conform(key)
    }

    fn needs(&self) -> Needs {
        self.top.needs()
    }
}

impl TermsKeyer {
    pub fn new(source: &ValueSource, filter: Option<Arc<TermFilter>>, scope: &Scope) -> Result<Self> {
        let filter = filter.map(|filter| CodeFilter::new(filter, scope.limits()));
        Ok(Self { coder: Coder::new(source, scope)?, filter, sieve: Sieve::default() })
    }
}

impl Keyer for TermsKeyer {
    fn width(&self) -> Option<u32> {
        self.coder.codebook().width()
    }

    fn likely_keys(&self) -> Option<u32> {
        self.coder.likely_keys()
    }

    fn partitions(&self) -> bool {
        self.filter.is_none() && self.coder.has_one_code_each()
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        let may_repeat = self.coder.may_repeat();
        let (block, codes, codebook) = self.coder.codes(block)?;
        match &mut self.filter {
            Some(filter) => self.sieve.emit(block, filter.apply(codes, codebook)?, may_repeat, emit),
            None if may_repeat => self.sieve.emit(block, codes, true, emit),
            None => emit(block, Ids::Each(codes)),
        }
    }

    fn key(&self, code: u32) -> Key {
        self.coder.codebook().key(code)
    }

    fn code(&self, key: &Key) -> Option<u32> {
        self.coder.codebook().code(key)
    }

    fn compare(&self, left: u32, right: u32) -> Ordering {
        self.coder.codebook().compare(left, right)
    }
}
