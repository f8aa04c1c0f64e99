//! The one collector behind every bucket aggregation: it counts documents under a [`Keyer`]'s codes and hands them
//! down to the sub-aggregations.

mod answer;
mod shortlist;
mod vacant;

use std::sync::Arc;

use foldhash::HashMap;
use shardfold_model::Result;

use super::counts::Counts;
use super::deferred::Deferred;
use super::index::BucketIndex;
use super::{Block, BucketIds, Collector, Ids, Keyer, Scope};
use crate::data::BLOCK_LEN;
use crate::limits::Reservation;
use crate::rank::{Ask, MetricPath, Ranking};
use crate::request::{Node, Shape};
use crate::state::State;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CollectMode {
    DepthFirst,
    BreadthFirst,
}

pub struct BucketCollector {
    node: Arc<Node>,
    scope: Scope,
    keyer: Box<dyn Keyer>,
    table: Table,
    deferred: Option<Deferred>,
    /// Whether the answer shows every bucket with a document, so that too many can be refused here already.
    shows_all: bool,
    /// The codes of all the shard's documents, once a ranking has wanted empty buckets.
    all_codes: Option<Vec<u32>>,
    /// For parents that are being paged through, their buckets in the order of the pages.
    pages: HashMap<u32, Vec<u32>>,
    /// Sub-aggregations that are given no document, built when a vacant bucket is first wanted.
    vacant_subs: Vec<Box<dyn Collector>>,
    memory: Reservation,
}

/// The buckets and what is collected for them straight away.
struct Table {
    index: BucketIndex,
    counts: Counts,
    /// The sub-aggregations that are not deferred, and their places among all of them.
    subs: Vec<Box<dyn Collector>>,
    places: Vec<usize>,
    /// The one of `subs` that `counts` are copied from.
    counter: Option<usize>,
    room: usize,
}

impl BucketCollector {
    /// `scope` describes the documents that the keyer emits, and the buckets of the parent.
    pub fn new(node: &Arc<Node>, scope: &Scope, keyer: impl Keyer + 'static) -> Result<Box<Self>> {
        Self::boxed(node, scope, Box::new(keyer))
    }

    pub fn boxed(node: &Arc<Node>, scope: &Scope, keyer: Box<dyn Keyer>) -> Result<Box<Self>> {
        let ranking = ranking_of(node);
        let is_breadth_first = ranking.filter(|_| !node.children.nodes.is_empty()).is_some_and(|ranking| {
            let mode = ranking.collect_mode.unwrap_or_else(|| cheaper_mode(node, ranking, &*keyer, scope));
            mode == CollectMode::BreadthFirst
        });
        let (deferred, eager): (Vec<_>, Vec<_>) =
            node.children.nodes.iter().cloned().enumerate().partition(|(place, _)| {
                is_breadth_first && !ranking.is_some_and(|ranking| ranking.order.uses_sub(*place))
            });

        let (index, buckets) = BucketIndex::new(keyer.width(), scope, !eager.is_empty());
        let inner = scope.with_buckets(buckets);
        let subs: Vec<_> = eager.iter().map(|(_, sub)| sub.collector(&inner)).collect::<Result<_>>()?;
        let counts = Counts::weighted(&inner)?;
        let counter = subs.iter().position(|sub| sub.counts_documents()).filter(|_| !counts.is_weighted());
        let counts = if counter.is_some() { Counts::copied(&inner) } else { counts };
        let places = eager.iter().map(|(place, _)| *place).collect();
        let table = Table { index, counts, subs, places, counter, room: 0 };
        Ok(Box::new(Self {
            node: node.clone(),
            scope: scope.clone(),
            keyer,
            table,
            deferred: (!deferred.is_empty()).then(|| Deferred::new(deferred, scope)),
            shows_all: false,
            all_codes: None,
            pages: HashMap::default(),
            vacant_subs: Vec::new(),
            memory: scope.limits().reservation(),
        }))
    }

    pub fn showing_all(mut self: Box<Self>, shows_all: bool) -> Box<Self> {
        self.shows_all = shows_all;
        self
    }
}

impl Collector for BucketCollector {
    fn grow(&mut self, parents: usize) -> Result<()> {
        self.table.index.grow(parents)?;
        let Table { index, counts, subs, room, .. } = &mut self.table;
        make_room(index.len(), room, counts, subs)
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        if let Some(deferred) = &mut self.deferred {
            deferred.record(block)?;
        }
        let limits = self.scope.limits();
        let mut emitted = 0;
        self.keyer.assign(block, &mut |block, codes| {
            // Multi-valued fields multiply the work of a block at every level.
            emitted += block.len();
            if emitted > 2 * BLOCK_LEN {
                limits.check()?;
            }
            self.table.add(block, codes)
        })
    }

    fn finish(&mut self) -> Result<()> {
        self.keyer.finish(&mut |block, codes| {
            self.scope.limits().check()?;
            self.table.add(block, codes)
        })?;
        let Table { subs, counts, counter, .. } = &mut self.table;
        subs.iter_mut().try_for_each(|sub| sub.finish())?;
        counter.iter().for_each(|&counter| counts.copy_from(&*subs[counter]));
        Ok(())
    }

    fn counts_documents(&self) -> bool {
        self.keyer.partitions() && !self.table.counts.is_weighted()
    }

    fn add_counts(&self, counts: &mut [u32]) {
        let Table { index, counts: own, room, .. } = &self.table;
        for (bucket, docs) in (0..*room as u32).map(|bucket| (bucket, own.get(bucket))).filter(|(_, docs)| *docs > 0) {
            counts[index.parent(bucket) as usize] += docs as u32;
        }
    }

    fn states(&mut self, asks: &[(u32, &Ask)]) -> Result<Vec<State>> {
        self.answer(asks)
    }

    /// Only single-bucket aggregations lie on the path of an order, and their ids are those of their parents.
    fn values(&mut self, _: &Node, path: MetricPath, buckets: BucketIds, values: &mut [f64]) -> Result<()> {
        self.table.values(&self.node, path, buckets, values)
    }

    fn collect_mode(&self) -> Option<CollectMode> {
        Some(if self.deferred.is_some() { CollectMode::BreadthFirst } else { CollectMode::DepthFirst })
    }
}

impl Table {
    fn add(&mut self, block: Block, codes: Ids) -> Result<()> {
        if block.is_empty() {
            return Ok(());
        }
        let (buckets, len) = self.index.assign(block.buckets, codes, block.len())?;
        make_room(len, &mut self.room, &mut self.counts, &mut self.subs)?;
        let block = Block { buckets, ..block };
        if self.counter.is_none() {
            self.counts.add(block)?;
        }
        hand_down(block, &mut self.subs)
    }

    /// The value at `path`, which starts among the sub-aggregations of `node`, or else the number of documents.
    fn values(&mut self, node: &Node, path: MetricPath, buckets: BucketIds, values: &mut [f64]) -> Result<()> {
        match path.descend().and_then(|(place, rest)| Some((place, self.places.binary_search(&place).ok()?, rest))) {
            Some((place, nth, rest)) => self.subs[nth].values(&node.children.nodes[place], rest, buckets, values),
            None => {
                buckets.iter().zip(values).for_each(|(bucket, value)| *value = self.counts.get(bucket) as f64);
                Ok(())
            }
        }
    }
}

fn make_room(len: usize, room: &mut usize, counts: &mut Counts, subs: &mut [Box<dyn Collector>]) -> Result<()> {
    if len > *room {
        counts.grow(len)?;
        subs.iter_mut().try_for_each(|sub| sub.grow(len))?;
        *room = len;
    }
    Ok(())
}

/// Gives `block` to each collector, in pieces if multi-valued fields have made it long.
pub(super) fn hand_down(block: Block, collectors: &mut [Box<dyn Collector>]) -> Result<()> {
    for piece in block.pieces().map(|places| block.slice(places)) {
        collectors.iter_mut().try_for_each(|collector| collector.collect(piece))?;
    }
    Ok(())
}

fn ranking_of(node: &Node) -> Option<&Ranking> {
    match node.aggregation.shape() {
        Shape::RankedBuckets(ranking) => Some(ranking),
        _ => None,
    }
}

/// Breadth-first costs a second pass over the keys, and saves the sub-aggregations of the buckets that lose. That
/// pays when most buckets lose and each is costly, or when even plain metrics would no longer fit in the cache.
fn cheaper_mode(node: &Node, ranking: &Ranking, keyer: &dyn Keyer, scope: &Scope) -> CollectMode {
    const CACHED_BUCKETS: u64 = 50_000;
    let keys = keyer.likely_keys().map_or(scope.docs, u64::from).min(scope.docs);
    let most_lose = keys / 4 > ranking.first_round_len() as u64;
    let is_costly = node.children.nodes.iter().any(|sub| match sub.aggregation.shape() {
        Shape::Numeric(metric) => !metric.is_small(),
        _ => true,
    });
    match most_lose && (is_costly || keys.saturating_mul(scope.buckets) > CACHED_BUCKETS) {
        true => CollectMode::BreadthFirst,
        false => CollectMode::DepthFirst,
    }
}
