//! `filters`: a bucket for each of several queries, and one for the rest if asked.

use std::sync::Arc;

use serde_json::Value;
use shardfold_model::query::Query;
use shardfold_model::{Error, Result};

use super::filter::QueryKeyer;
use crate::engine::{Block, BucketCollector, Collector, Emit, Keyer, Scope};
use crate::output::{Body, Members, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::state::State;

struct Filters {
    /// Sorted by name. Names are empty if the request gave a list.
    filters: Vec<(String, Query)>,
    other: Option<String>,
    is_keyed: bool,
}

struct FiltersKeyer {
    queries: QueryKeyer,
    other_code: Option<u32>,
}

pub fn parse(definition: &Definition, _: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let given: &Value = options.required("filters")?;
    let named: Vec<(String, &Value)> = match given {
        Value::Object(named) => named.iter().map(|(name, query)| (name.clone(), query)).collect(),
        Value::Array(listed) => listed.iter().map(|query| (String::new(), query)).collect(),
        _ => Vec::new(),
    };
    if named.is_empty() {
        return Err(Error::illegal_argument("[filters] must be an object or a list with at least one query"));
    }
    let mut filters =
        named.into_iter().map(|(name, json)| Ok((name, Query::parse(json)?))).collect::<Result<Vec<_>>>()?;
    filters.sort_by(|left, right| left.0.cmp(&right.0));
    let other_key: Option<String> = options.optional("other_bucket_key")?;
    let other = options.or("other_bucket", other_key.is_some())?.then(|| other_key.unwrap_or_else(|| "_other_".into()));
    options.finish()?;
    Ok(Box::new(Filters { filters, other, is_keyed: given.is_object() }))
}

impl Aggregation for Filters {
    fn type_name(&self) -> &'static str {
        "filters"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::AllBuckets
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let queries = QueryKeyer::new(self.filters.iter().map(|(_, query)| query), scope)?;
        let other_code = self.other.as_ref().map(|_| self.filters.len() as u32);
        Ok(BucketCollector::new(node, scope, FiltersKeyer { queries, other_code })?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        let names = self.filters.iter().map(|(name, _)| name).chain(&self.other);
        let buckets = names.enumerate().map(|(place, name)| {
            Ok(renderer.bucket(node, &state.bucket_at(place), Members::default())?.labelled(name))
        });
        Ok(Body::Multi { head: Members::default(), buckets: buckets.collect::<Result<_>>()?, is_keyed: self.is_keyed })
    }
}

impl Keyer for FiltersKeyer {
    fn width(&self) -> Option<u32> {
        self.other_code.map(|last| last + 1).or(self.queries.width())
    }

    fn has_fixed_buckets(&self) -> bool {
        true
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        self.queries.assign(block, emit)?;
        self.other_code.map_or(Ok(()), |code| self.queries.assign_others(block, code, emit))
    }
}
