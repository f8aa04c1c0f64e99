//! Measures the collectors of one shard.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use shardfold_model::Result;

use super::{Costs, Phase, Profile};
use crate::engine::{Block, BucketIds, Collector, Scope};
use crate::limits::Limits;
use crate::rank::{Ask, MetricPath};
use crate::request::Node;
use crate::state::State;

/// By [`Node::number`].
#[derive(Default)]
pub struct Meters(Mutex<Vec<Option<Arc<Meter>>>>);

/// Shared by all of a shard's collectors for one aggregation.
struct Meter {
    limits: Limits,
    /// The costs since the last answer, and the peak of memory up to it.
    unreported: Mutex<(Costs, usize)>,
}

struct Metered {
    collector: Box<dyn Collector>,
    meter: Arc<Meter>,
}

impl Meters {
    pub fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let (meter, start) = (self.meter(node, scope.limits()), Instant::now());
        let collector = node.aggregation.collector(node, &Scope { limits: meter.limits.clone(), ..scope.clone() })?;
        let costs = &mut meter.unreported.lock().0;
        costs.spend(Phase::Build, start);
        costs.note(collector.collect_mode());
        Ok(Box::new(Metered { collector, meter: meter.clone() }))
    }

    /// What was spent since the last call.
    pub fn take(&self) -> Profile {
        let take = |meter: &Meter| {
            let peak = meter.limits.peak_bytes();
            let (costs, reported) = std::mem::replace(&mut *meter.unreported.lock(), (Costs::default(), peak));
            Costs { bytes: (peak - reported) as u64, ..costs }
        };
        Profile(self.0.lock().iter().map(|meter| meter.as_deref().map(take).unwrap_or_default()).collect())
    }

    fn meter(&self, node: &Node, parent: &Limits) -> Arc<Meter> {
        let mut meters = self.0.lock();
        if meters.len() <= node.number {
            meters.resize(node.number + 1, None);
        }
        let new = || Arc::new(Meter { limits: parent.child(), unreported: Mutex::default() });
        meters[node.number].get_or_insert_with(new).clone()
    }
}

impl Metered {
    fn timed<T>(&mut self, phase: Phase, work: impl FnOnce(&mut dyn Collector) -> T) -> T {
        let start = Instant::now();
        let outcome = work(&mut *self.collector);
        let costs = &mut self.meter.unreported.lock().0;
        costs.spend(phase, start);
        costs.is_asked |= matches!(phase, Phase::States);
        outcome
    }
}

impl Collector for Metered {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.timed(Phase::Collect, |collector| collector.grow(buckets))
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        self.timed(Phase::Collect, |collector| collector.collect(block))
    }

    fn finish(&mut self) -> Result<()> {
        self.timed(Phase::Collect, |collector| collector.finish())
    }

    fn counts_documents(&self) -> bool {
        self.collector.counts_documents()
    }

    fn add_counts(&self, counts: &mut [u32]) {
        self.collector.add_counts(counts);
    }

    fn states(&mut self, asks: &[(u32, &Ask)]) -> Result<Vec<State>> {
        self.timed(Phase::States, |collector| collector.states(asks))
    }

    fn values(&mut self, node: &Node, path: MetricPath, buckets: BucketIds, values: &mut [f64]) -> Result<()> {
        self.timed(Phase::States, |collector| collector.values(node, path, buckets, values))
    }
}
