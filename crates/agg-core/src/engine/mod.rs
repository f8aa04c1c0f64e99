//! The block engine. A collector sees about 2,000 documents at a time, each with the id of its bucket, and keeps
//! its state in vectors indexed by that id.

mod block;
mod buckets;
mod counts;
mod deferred;
mod index;
mod interner;
mod keyer;
mod recording;
mod relay;
mod scope;
mod tuple;

use shardfold_model::Result;

pub use block::{Block, Ids, Picker};
pub use buckets::{BucketCollector, CollectMode};
pub use counts::{Counts, Lanes};
pub use interner::Interner;
pub use keyer::{Emit, Keyer, NO_BUCKET, Sieve};
pub use recording::Recording;
pub use relay::{Relay, Visits};
pub use scope::{Scope, ShardContext, Slice};
pub use tuple::TupleKeyer;

use crate::data::Docs;
use crate::rank::{Ask, MetricPath};
use crate::request::Node;
use crate::state::State;

/// Bucket ids, which come as ranges or lists just as documents do.
pub type BucketIds<'a> = Docs<'a>;

pub trait Collector: Send {
    /// Makes room for the parent's buckets `0..buckets`.
    fn grow(&mut self, buckets: usize) -> Result<()>;

    /// A bucket gets a document at most once, and the documents of a segment in ascending order.
    fn collect(&mut self, block: Block) -> Result<()>;

    /// Called once, after the last block.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether it counts the documents of each bucket anyway, which spares the parent a pass of its own.
    fn counts_documents(&self) -> bool {
        false
    }

    /// Adds those counts to `counts`, after [`Self::finish`].
    fn add_counts(&self, _counts: &mut [u32]) {}

    /// The state that each ask wants of its bucket. May be called again in later rounds.
    fn states(&mut self, asks: &[(u32, &Ask)]) -> Result<Vec<State>>;

    /// The value at `path` below `node` for each of `buckets`, NaN for null.
    fn values(&mut self, node: &Node, path: MetricPath, buckets: BucketIds, values: &mut [f64]) -> Result<()>;

    /// When its sub-aggregations are collected, if it can have any.
    fn collect_mode(&self) -> Option<CollectMode> {
        None
    }
}

/// A collector without buckets of its own.
pub trait Metric: Send {
    fn grow(&mut self, buckets: usize) -> Result<()>;

    fn collect(&mut self, block: Block) -> Result<()>;

    fn state(&mut self, bucket: u32) -> Result<State>;

    /// See [`Collector::counts_documents`].
    fn counts_documents(&self) -> bool {
        false
    }

    /// The number of documents in `bucket`, if it counts them.
    fn documents(&self, _bucket: u32) -> u32 {
        0
    }

    /// Gives [`Collector::values`] without building states, if it can.
    fn quick_values(&self, _property: Option<&str>, _buckets: BucketIds, _values: &mut [f64]) -> Option<()> {
        None
    }

    fn into_collector(self, scope: &Scope) -> Box<dyn Collector>
    where
        Self: Sized + 'static,
    {
        Box::new(MetricCollector { metric: self, scope: scope.clone() })
    }
}

/// What `ask` wants of a collector whose parent has one bucket.
pub fn state_of_only_bucket(collector: &mut dyn Collector, ask: &Ask) -> Result<State> {
    match ask {
        Ask::Skip => Ok(State::Empty),
        ask => Ok(collector.states(&[(0, ask)])?.pop().unwrap_or_default()),
    }
}

struct MetricCollector<M> {
    metric: M,
    scope: Scope,
}

impl<M: Metric> Collector for MetricCollector<M> {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.metric.grow(buckets)
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        self.metric.collect(block)
    }

    fn counts_documents(&self) -> bool {
        self.metric.counts_documents()
    }

    fn add_counts(&self, counts: &mut [u32]) {
        counts.iter_mut().zip(0..).for_each(|(count, bucket)| *count += self.metric.documents(bucket));
    }

    fn states(&mut self, asks: &[(u32, &Ask)]) -> Result<Vec<State>> {
        let mut states = Vec::with_capacity(asks.len());
        // Small states are charged in batches, as every charge touches the node's shared pool.
        let mut uncharged = 0;
        for &(bucket, _) in asks {
            let state = self.metric.state(bucket)?;
            uncharged += state.heap_bytes();
            states.push(state);
            if uncharged > 1 << 16 {
                self.scope.shard.charge_answer(std::mem::take(&mut uncharged))?;
            }
        }
        self.scope.shard.charge_answer(uncharged)?;
        Ok(states)
    }

    fn values(&mut self, node: &Node, path: MetricPath, buckets: BucketIds, values: &mut [f64]) -> Result<()> {
        const LARGEST_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        let is_quick = self.metric.quick_values(path.property, buckets, values).is_some();
        if is_quick && !path.is_remainder {
            return Ok(());
        }
        for (bucket, value) in buckets.iter().zip(values) {
            let needs_state = !is_quick || value.abs() >= LARGEST_EXACT;
            *value = if needs_state { path.value(node, &self.metric.state(bucket)?) } else { 0.0 };
        }
        Ok(())
    }
}
