//! `rare_terms`: a bucket for each value that only a few documents have.

use std::sync::Arc;

use shardfold_model::{Error, Result};

use super::include::TermFilter;
use super::terms::TermsKeyer;
use crate::engine::{BucketCollector, CollectMode, Collector, Scope};
use crate::key::Key;
use crate::output::{Body, Members, Renderer};
use crate::rank::{Order, Ranking};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::source::{ValueSource, ValueType};
use crate::state::{Bucket, State};

struct RareTerms {
    source: ValueSource,
    filter: Option<Arc<TermFilter>>,
    ranking: Ranking,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::TERMS)?;
    let filter = TermFilter::parse(&mut options, &source, parser)?;
    let max_doc_count = options.or("max_doc_count", 1u64)?;
    if max_doc_count == 0 {
        return Err(Error::illegal_argument("[max_doc_count] must be at least 1"));
    }
    // The answer is exact, which meets any precision.
    options.optional::<f64>("precision")?;
    options.finish()?;
    let ranking = Ranking {
        max_doc_count: Some(max_doc_count),
        collect_mode: Some(CollectMode::BreadthFirst),
        // One bucket too many makes the request fail rather than lose terms.
        ..Ranking::new(Order::by_ascending_count(), parser.max_buckets.saturating_add(1))
    };
    Ok(Box::new(RareTerms { source, filter, ranking }))
}

impl Aggregation for RareTerms {
    fn type_name(&self) -> &'static str {
        if self.source.value_type.is_text() { "srareterms" } else { "lrareterms" }
    }

    fn shape(&self) -> Shape<'_> {
        Shape::RankedBuckets(&self.ranking)
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        Ok(BucketCollector::new(node, scope, TermsKeyer::new(&self.source, self.filter.clone(), scope)?)?)
    }

    fn conform(&self, key: &Key) -> Key {
        self.source.conform(key)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        let mut rarest: Vec<&Bucket> = state.buckets().iter().collect();
        rarest.sort_by_key(|bucket| bucket.doc_count);
        let buckets = rarest.iter().map(|bucket| renderer.bucket(node, bucket, self.source.key_members(&bucket.key)));
        Ok(Body::Multi { head: Members::default(), buckets: buckets.collect::<Result<_>>()?, is_keyed: false })
    }
}
