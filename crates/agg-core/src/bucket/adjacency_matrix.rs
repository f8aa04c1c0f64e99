//! `adjacency_matrix`: a bucket for each of several queries, and for each pair of them.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Map, Value};
use shardfold_model::query::Query;
use shardfold_model::{Error, Result};

use crate::data::DocSet;
use crate::engine::{Block, BucketCollector, Collector, Emit, Ids, Keyer, Picker, Scope};
use crate::limits::Reservation;
use crate::output::{Body, Members, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::state::State;

const MAX_FILTERS: usize = 100;
/// It is repeated in the name of every pair.
const MAX_SEPARATOR_BYTES: usize = 256;

/// A bucket's key in states is `first * filters + second`, where a filter on its own is paired with itself.
struct AdjacencyMatrix {
    /// Sorted by name.
    filters: Vec<(String, Query)>,
    separator: String,
    shows_only_pairs: bool,
}

struct PairKeyer {
    matches: Vec<Arc<[DocSet]>>,
    shows_only_pairs: bool,
    /// For each filter, whether it matches each entry of the block.
    flags: Vec<bool>,
    firsts: Vec<u32>,
    both: Vec<u32>,
    first_picker: Picker,
    pair_picker: Picker,
    memory: Reservation,
}

pub fn parse(definition: &Definition, _: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let named: &Map<String, Value> = options.required("filters")?;
    if !(1..=MAX_FILTERS).contains(&named.len()) {
        return Err(Error::illegal_argument(format!("[filters] must name from 1 to {MAX_FILTERS} queries")));
    }
    let sorted = named.iter().sorted_by_key(|(name, _)| *name);
    let filters = sorted.map(|(name, json)| Ok((name.clone(), Query::parse(json)?))).collect::<Result<_>>()?;
    let separator = options.or("separator", "&".to_owned())?;
    if separator.len() > MAX_SEPARATOR_BYTES {
        return Err(Error::illegal_argument(format!("[separator] may have at most {MAX_SEPARATOR_BYTES} bytes")));
    }
    let shows_only_pairs = options.or("show_only_intersecting", false)?;
    options.finish()?;
    Ok(Box::new(AdjacencyMatrix { filters, separator, shows_only_pairs }))
}

impl Aggregation for AdjacencyMatrix {
    fn type_name(&self) -> &'static str {
        "adjacency_matrix"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::AllBuckets
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let keyer = PairKeyer {
            matches: self.filters.iter().map(|(_, query)| scope.filter(query)).try_collect()?,
            shows_only_pairs: self.shows_only_pairs,
            flags: Vec::new(),
            firsts: Vec::new(),
            both: Vec::new(),
            first_picker: Picker::default(),
            pair_picker: Picker::default(),
            memory: scope.limits().reservation(),
        };
        Ok(BucketCollector::new(node, scope, keyer)?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        let mut named = Vec::new();
        for bucket in state.buckets() {
            let (code, filters) = (bucket.key.as_int().unwrap_or_default() as usize, self.filters.len());
            let places = [code / filters, code % filters].into_iter().dedup();
            let names: Option<Vec<&str>> = places.map(|place| Some(self.filters.get(place)?.0.as_str())).collect();
            let names = names.ok_or_else(|| Error::internal("a state has a bucket for a filter that was not given"))?;
            renderer.memory.add(names.iter().map(|name| name.len() + self.separator.len()).sum())?;
            named.push((names.join(&self.separator), bucket));
        }
        named.sort_by(|left, right| left.0.cmp(&right.0));
        let buckets =
            named.into_iter().map(|(name, bucket)| renderer.bucket(node, bucket, Members::default().with("key", name)));
        Ok(Body::Multi { head: Members::default(), buckets: buckets.collect::<Result<_>>()?, is_keyed: false })
    }
}

impl Keyer for PairKeyer {
    fn width(&self) -> Option<u32> {
        Some(self.matches.len().pow(2) as u32)
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        let (filters, len) = (self.matches.len(), block.len());
        self.flags.clear();
        self.memory.reserve(&mut self.flags, filters * len)?;
        for set in self.matches.iter().map(|sets| &sets[block.segment]) {
            self.flags.extend(block.docs.iter().map(|doc| set.contains(doc)));
        }
        let flags_of = |filter: usize| &self.flags[filter * len..][..len];
        for first in 0..filters {
            let (flags, code) = (flags_of(first), |second: usize| Ids::One((first * filters + second) as u32));
            let firsts = Picker::places_where(&mut self.firsts, len, |place| flags[place]);
            let matched = self.first_picker.pick(block, firsts);
            if !self.shows_only_pairs {
                emit(matched, code(first))?;
            }
            for second in first + 1..filters {
                let flags = flags_of(second);
                let both = Picker::places_where(&mut self.both, firsts.len(), |place| flags[firsts[place] as usize]);
                emit(self.pair_picker.pick(matched, both), code(second))?;
            }
        }
        Ok(())
    }
}
