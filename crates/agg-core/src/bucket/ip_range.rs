//! `ip_range`: a bucket for each of a list of ranges of addresses, which may overlap.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;
use shardfold_model::json::Object;
use shardfold_model::value::{format_ip, next_ip, parse_ip, parse_ip_range};
use shardfold_model::{Error, Result};

use super::range::RangeSorter;
use crate::engine::{Block, BucketCollector, Collector, Emit, Keyer, Scope};
use crate::key::Key;
use crate::limits::Reservation;
use crate::output::{Body, Members, Renderer};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::source::{Coder, ValueSource, ValueType};
use crate::state::State;

const UNPLACED: u32 = u32::MAX;

struct IpRanges {
    source: ValueSource,
    /// Sorted by their edges; a bucket's key in states is its place here.
    ranges: Vec<IpRange>,
    is_keyed: bool,
}

/// Edges are stored addresses, or [`Key::First`] and [`Key::Last`] where the range is open.
struct IpRange {
    from: Key,
    to: Key,
    name: Option<String>,
}

/// An address is too wide for a number, so its place stands for it: how many edges are at or below it.
struct IpKeyer {
    coder: Coder,
    /// Those of all ranges, ascending.
    edges: Vec<Key>,
    /// For each code, or [`UNPLACED`] until it is seen.
    places: Vec<u32>,
    values: Vec<f64>,
    sorter: RangeSorter,
    memory: Reservation,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, &[ValueType::Ip])?;
    let mut ranges: Vec<IpRange> =
        options.required::<Vec<&Value>>("ranges")?.into_iter().map(IpRange::parse).try_collect()?;
    if ranges.is_empty() {
        return Err(Error::illegal_argument(
            r#"[ranges] must list at least one range, such as {"mask": "10.0.0.0/8"}"#,
        ));
    }
    ranges.sort_by(|left, right| (&left.from, &left.to).cmp(&(&right.from, &right.to)));
    let is_keyed = options.or("keyed", false)?;
    options.finish()?;
    Ok(Box::new(IpRanges { source, ranges, is_keyed }))
}

impl IpRange {
    fn parse(json: &Value) -> Result<Self> {
        let mut range = Object::new("ranges", json)?;
        let (name, mask) = (range.optional::<String>("key")?, range.optional::<String>("mask")?);
        let (from, to) = match &mask {
            Some(mask) => {
                let (first, last) = parse_ip_range(mask)?.into_inner();
                (Some(first).filter(|first| first.bytes().any(|digit| digit != b'0')), next_ip(&last))
            }
            None => {
                let mut edge = |name| range.optional(name)?.map(parse_ip).transpose();
                (edge("from")?, edge("to")?)
            }
        };
        range.finish()?;
        let key = |stored: String| Key::Text(stored.into());
        Ok(Self { from: from.map_or(Key::First, key), to: to.map_or(Key::Last, key), name: name.or(mask) })
    }
}

impl Aggregation for IpRanges {
    fn type_name(&self) -> &'static str {
        "ip_range"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::AllBuckets
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let edges = self.ranges.iter().flat_map(|range| [range.from.clone(), range.to.clone()]);
        let edges: Vec<Key> = edges.sorted().dedup().collect();
        let place = |edge: &Key| edges.partition_point(|other| other <= edge) as f64;
        let sorter = RangeSorter::new(self.ranges.iter().map(|range| (place(&range.from), place(&range.to))));
        let (coder, mut places, mut memory) =
            (Coder::new(&self.source, scope)?, Vec::new(), scope.limits().reservation());
        // Reading the whole dictionary in its order is quicker than reading much of it in the order of documents.
        if let Some(addresses) = coder.codebook().width().filter(|&width| u64::from(width) <= 4 * scope.docs) {
            memory.reserve(&mut places, addresses as usize)?;
            places.extend((0..addresses).map(|code| place_of(coder.codebook().term(code), &edges)));
        }
        let keyer = IpKeyer { coder, edges, places, values: Vec::new(), sorter, memory };
        Ok(BucketCollector::new(node, scope, keyer)?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        // Unlike the other ranges, OpenSearch shows none of these in a histogram's gaps.
        let shown = if renderer.is_in_gap { &[][..] } else { &self.ranges };
        let buckets = shown.iter().enumerate().map(|(place, range)| {
            let [from, to] = [&range.from, &range.to].map(|edge| edge.as_text().map(format_ip));
            let unnamed = || [&from, &to].map(|edge| edge.as_deref().unwrap_or("*")).join("-");
            let (label, mut members) = (range.name.clone().unwrap_or_else(unnamed), Members::default());
            members.push_some("key", (!self.is_keyed).then_some(label.as_str()));
            members.push_some("from", from);
            members.push_some("to", to);
            Ok(renderer.bucket(node, &state.bucket_at(place), members)?.labelled(label))
        });
        Ok(Body::Multi { head: Members::default(), buckets: buckets.collect::<Result<_>>()?, is_keyed: self.is_keyed })
    }
}

impl Keyer for IpKeyer {
    fn width(&self) -> Option<u32> {
        Some(self.sorter.width())
    }

    fn has_fixed_buckets(&self) -> bool {
        true
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        let may_repeat = self.coder.is_multivalued();
        let (block, codes, codebook) = self.coder.codes(block)?;
        self.memory.grow(
            &mut self.places,
            codes.iter().copied().max().map_or(0, |code| code as usize + 1),
            UNPLACED,
        )?;
        self.values.clear();
        self.values.extend(codes.iter().map(|&code| {
            let place = &mut self.places[code as usize];
            if *place == UNPLACED {
                *place = place_of(codebook.term(code), &self.edges);
            }
            f64::from(*place)
        }));
        self.sorter.emit(block, &self.values, may_repeat, emit)
    }
}

fn place_of(address: &str, edges: &[Key]) -> u32 {
    edges.partition_point(|edge| edge.as_text().map_or(matches!(edge, Key::First), |edge| edge <= address)) as u32
}
