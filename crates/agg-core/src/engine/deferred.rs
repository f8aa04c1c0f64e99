//! Breadth-first collection: sub-aggregations run later, and only for the buckets that survive.

use std::sync::Arc;

use shardfold_model::Result;

use super::index::BucketIndex;
use super::recording::Recording;
use super::{Block, Collector, Ids, Keyer, NO_BUCKET, Picker, Scope};
use crate::limits::Reservation;
use crate::rank::Ask;
use crate::request::Node;
use crate::state::State;

pub struct Deferred {
    /// Each deferred sub-aggregation, with its place among all of them.
    nodes: Vec<(usize, Arc<Node>)>,
    scope: Scope,
    recording: Recording,
    /// The last replay, which later rounds reuse when they only descend into its buckets.
    replay: Option<Replay>,
}

struct Replay {
    /// For each bucket id, its id among the survivors, or [`NO_BUCKET`].
    survivors: Vec<u32>,
    collectors: Vec<Box<dyn Collector>>,
    _memory: Reservation,
}

impl Deferred {
    pub fn new(nodes: Vec<(usize, Arc<Node>)>, scope: &Scope) -> Self {
        Self { nodes, scope: scope.clone(), recording: Recording::new(scope.limits()), replay: None }
    }

    pub fn record(&mut self, block: Block) -> Result<()> {
        self.recording.record(block)
    }

    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.nodes.iter().map(|(place, _)| *place)
    }

    /// Makes sure that the sub-aggregations of `buckets`, which hold `docs` documents, are collected.
    pub fn prepare(
        &mut self,
        buckets: &[u32],
        docs: u64,
        keyer: &mut dyn Keyer,
        index: &mut BucketIndex,
    ) -> Result<()> {
        let is_replayed = |bucket: &u32| self.survivor(*bucket).is_some();
        if buckets.iter().all(is_replayed) {
            return Ok(());
        }
        self.replay = None;
        let (mut survivors, mut memory) = (Vec::new(), self.scope.limits().reservation());
        memory.grow(&mut survivors, index.len(), NO_BUCKET)?;
        // Nearly every look-up misses, and a bit for each bucket stays in the cache where `survivors` would not.
        let mut survivor_bits = Vec::new();
        memory.grow(&mut survivor_bits, index.len().div_ceil(64), 0u64)?;
        for (survivor, &bucket) in (0..).zip(buckets) {
            survivors[bucket as usize] = survivor;
            survivor_bits[bucket as usize / 64] |= 1 << (bucket % 64);
        }
        let scope = Scope { docs: docs.min(self.scope.docs), ..self.scope.with_buckets(buckets.len() as u64) };
        let mut collectors = Vec::with_capacity(self.nodes.len());
        for (_, node) in &self.nodes {
            let mut collector = node.collector(&scope)?;
            collector.grow(buckets.len())?;
            collectors.push(collector);
        }

        let (mut places, mut picker, mut picked_survivors) = (Vec::new(), Picker::default(), Vec::new());
        self.recording.replay(|block| {
            keyer.assign(block, &mut |block, codes| {
                if block.is_empty() {
                    return Ok(());
                }
                let block = match index.assign(block.buckets, codes, block.len())?.0 {
                    Ids::One(bucket) if survivors[bucket as usize] == NO_BUCKET => return Ok(()),
                    Ids::One(bucket) => Block { buckets: Ids::One(survivors[bucket as usize]), ..block },
                    Ids::Each(buckets) => {
                        let survives = |place: usize| {
                            survivor_bits[buckets[place] as usize / 64] >> (buckets[place] % 64) & 1 == 1
                        };
                        let places = Picker::places_where(&mut places, buckets.len(), survives);
                        let kept = places.iter().map(|&place| buckets[place as usize]);
                        let buckets = Ids::Each(&survivors).pick(kept, &mut picked_survivors);
                        Block { buckets, ..picker.pick(Block { buckets: Ids::One(0), ..block }, places) }
                    }
                };
                super::buckets::hand_down(block, &mut collectors)
            })
        })?;
        collectors.iter_mut().try_for_each(|collector| collector.finish())?;
        self.replay = Some(Replay { survivors, collectors, _memory: memory });
        Ok(())
    }

    /// The states of the `nth` deferred sub-aggregation, for buckets that were prepared.
    pub fn states(&mut self, nth: usize, asks: &[(u32, &Ask)]) -> Result<Vec<State>> {
        let asks: Vec<_> = asks.iter().filter_map(|&(bucket, ask)| Some((self.survivor(bucket)?, ask))).collect();
        self.replay.as_mut().map_or(Ok(Vec::new()), |replay| replay.collectors[nth].states(&asks))
    }

    fn survivor(&self, bucket: u32) -> Option<u32> {
        self.replay.as_ref()?.survivors.get(bucket as usize).copied().filter(|&survivor| survivor != NO_BUCKET)
    }
}
