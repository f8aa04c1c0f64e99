//! `significant_terms`: a bucket for each value that is much more common here than in a background of documents.

use std::sync::Arc;

use shardfold_model::query::Query;
use shardfold_model::{Error, Result};

use super::include::TermFilter;
use super::terms::TermsKeyer;
use crate::data::DocSet;
use crate::engine::{Block, BucketCollector, CollectMode, Collector, Emit, Ids, Keyer, Scope};
use crate::key::Key;
use crate::output::{Body, Members, Renderer};
use crate::rank::{Heuristic, Order, Ranking, Significance};
use crate::request::{Aggregation, Definition, Level, Needs, Node, Parser, Shape};
use crate::source::{ValueSource, ValueType};
use crate::state::State;

struct SignificantTerms {
    source: ValueSource,
    filter: Option<Arc<TermFilter>>,
    significance: Significance,
    ranking: Ranking,
}

/// Counts the terms of the documents that match a query, whatever the request's own query.
struct Background {
    source: ValueSource,
    query: Query,
}

/// Gives code zero to every document, and the others to terms.
struct FrequencyKeyer {
    terms: TermsKeyer,
    codes: Vec<u32>,
}

struct BackgroundKeyer {
    frequencies: FrequencyKeyer,
    docs: Arc<[DocSet]>,
    scope: Scope,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::TERMS)?;
    let filter = TermFilter::parse(&mut options, &source, parser)?;
    let query = options.optional("background_filter")?.map_or(Ok(Query::MatchAll), Query::parse)?;
    let significance =
        Significance { heuristic: Heuristic::parse(&mut options)?, background: parser.backgrounds.len() };
    let size = options.or("size", 10)?;
    // Shards send every term, so the limits of a shard only matter as limits of the whole.
    if size == 0 || options.optional::<usize>("shard_size")? == Some(0) {
        return Err(Error::illegal_argument("[size] and [shard_size] must be at least 1"));
    }
    let ranking = Ranking {
        min_doc_count: options.or("min_doc_count", 3u64)?.max(options.or("shard_min_doc_count", 0)?).max(1),
        significance: Some(significance.clone()),
        collect_mode: Some(CollectMode::BreadthFirst),
        ..Ranking::new(Order::default(), size)
    };
    options.choice("execution_hint", &[("map", ()), ("global_ordinals", ())])?;
    options.finish()?;
    let aggregation = Box::new(Background { source: source.clone(), query });
    parser.backgrounds.push(Arc::new(Node {
        number: 0,
        name: "background".into(),
        meta: None,
        aggregation,
        children: Level::default(),
    }));
    Ok(Box::new(SignificantTerms { source, filter, significance, ranking }))
}

impl Aggregation for SignificantTerms {
    fn type_name(&self) -> &'static str {
        if self.source.value_type.is_text() { "sigsterms" } else { "siglterms" }
    }

    fn shape(&self) -> Shape<'_> {
        Shape::RankedBuckets(&self.ranking)
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let terms = TermsKeyer::new(&self.source, self.filter.clone(), scope)?;
        Ok(BucketCollector::new(node, scope, FrequencyKeyer { terms, codes: Vec::new() })?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        let docs = match state {
            State::Buckets(buckets) => buckets.cutoffs.as_ref().map_or(0, |cutoffs| cutoffs.total_docs),
            _ => 0,
        };
        let background_count = |key: &Key| renderer.backgrounds.count(self.significance.background, key);
        let head =
            Members::default().with("doc_count", docs).with("bg_count", background_count(&Significance::ALL_DOCS));
        let mut scored = Vec::new();
        for bucket in state.buckets() {
            let score = self.significance.score(bucket, docs, &renderer.backgrounds)?;
            let members = self.source.key_members(&bucket.key).with("score", score);
            scored.push((score, bucket, members.with("bg_count", background_count(&bucket.key))));
        }
        scored.sort_by(|left, right| right.0.total_cmp(&left.0));
        let buckets = scored.into_iter().map(|(_, bucket, members)| renderer.bucket(node, bucket, members));
        Ok(Body::Multi { head, buckets: buckets.collect::<Result<_>>()?, is_keyed: false })
    }

    fn needs(&self) -> Needs {
        Needs { every_shard: true, ..Needs::default() }
    }
}

impl Aggregation for Background {
    fn type_name(&self) -> &'static str {
        "background"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::AllBuckets
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let field = scope.shard.data.mapping().field(&self.source.field);
        let docs = scope.shard.filter(&self.query, field.and_then(|field| field.nested_path.as_deref()))?;
        let scope = scope.over(&docs);
        let frequencies = FrequencyKeyer { terms: TermsKeyer::new(&self.source, None, &scope)?, codes: Vec::new() };
        Ok(BucketCollector::new(node, &scope.clone(), BackgroundKeyer { frequencies, docs, scope })?)
    }

    fn render(&self, _: &Node, _: &State, _: &mut Renderer) -> Result<Body> {
        Err(Error::internal("a background has no place in the answer"))
    }
}

impl Keyer for FrequencyKeyer {
    fn width(&self) -> Option<u32> {
        self.terms.width()?.checked_add(1)
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        emit(block, Ids::One(0))?;
        self.terms.assign(block, &mut |block, codes| {
            self.codes.clear();
            self.codes.extend((0..block.len()).map(|place| codes.get(place) + 1));
            emit(block, Ids::Each(&self.codes))
        })
    }

    fn key(&self, code: u32) -> Key {
        code.checked_sub(1).map_or(Significance::ALL_DOCS, |code| self.terms.key(code))
    }

    fn code(&self, key: &Key) -> Option<u32> {
        if *key == Significance::ALL_DOCS { Some(0) } else { Some(self.terms.code(key)? + 1) }
    }
}

impl Keyer for BackgroundKeyer {
    fn width(&self) -> Option<u32> {
        self.frequencies.width()
    }

    fn assign(&mut self, _: Block, _: &mut Emit) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self, emit: &mut Emit) -> Result<()> {
        self.scope.for_each_block(&self.docs, |block| self.frequencies.assign(block, emit))
    }

    fn key(&self, code: u32) -> Key {
        self.frequencies.key(code)
    }

    fn code(&self, key: &Key) -> Option<u32> {
        self.frequencies.code(key)
    }
}
