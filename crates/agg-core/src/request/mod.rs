//! The tree of aggregations that a request asks for.

mod fields;
mod registry;
mod tree;

use std::ops::Range;
use std::sync::Arc;

use shardfold_model::Result;
use shardfold_model::date::Rounding;

pub use fields::{FieldSummary, Fields};
pub use registry::Parse;
pub use tree::{Definition, Level, Node, Parser, Parts};

use crate::engine::{Collector, Scope};
use crate::hits::{HitsRequest, TopHits};
use crate::key::Key;
use crate::output::{Body, Members, Renderer};
use crate::rank::{Bound, Ranking};
use crate::state::State;

/// One kind of aggregation with its options: how to collect it, and how to show its state.
pub trait Aggregation: Send + Sync {
    /// The prefix of its name under `typed_keys`.
    fn type_name(&self) -> &'static str;

    fn shape(&self) -> Shape<'_>;

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>>;

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body>;

    /// For a histogram, the members and name of the bucket after the one with this `key`.
    fn bucket_after(&self, _key: f64) -> Option<(Members, String)> {
        None
    }

    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// Where the bucket of `key` starts, if it is a stretch of time that a `rate` can be taken over.
    fn period_start(&self, _key: &Key) -> Option<i64> {
        None
    }

    /// For a `date_histogram`, how it finds the key of a time, and which keys it allows.
    fn time_axis(&self) -> Option<(&Rounding, &Range<i64>)> {
        None
    }

    /// A key that was stored under one index's mapping, as it is under the mappings of the whole request.
    fn conform(&self, key: &Key) -> Key {
        key.clone()
    }

    /// Likewise for the keys of stored hits.
    fn conform_hits(&self, _hits: &mut TopHits) {}
}

pub enum Shape<'a> {
    /// A metric that buckets cannot be ordered by.
    Opaque,
    Numeric(&'a dyn NumericMetric),
    Hits(&'a HitsRequest),
    SingleBucket,
    /// Shards send every bucket.
    AllBuckets,
    /// Shards send their best buckets, and the coordinator refines them.
    RankedBuckets(&'a Ranking),
}

/// A metric that buckets can be ordered by. `property` is the `avg` of `stats.avg`.
pub trait NumericMetric {
    /// How the value relates to its parts on each shard, or `None` if there is no such value.
    fn bound(&self, property: Option<&str>) -> Option<Bound>;

    /// Whether a bucket's state is a few numbers rather than a sketch.
    fn is_small(&self) -> bool;

    /// NaN if the value is null.
    fn value(&self, state: &State, property: Option<&str>) -> f64;

    /// For a value that is always a whole number, what [`Self::value`] loses by rounding it to a double.
    fn remainder(&self, _state: &State, _property: Option<&str>) -> Option<f64> {
        None
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Needs {
    /// The states of a shard's slices do not add up to the shard's, so it must be collected in one piece.
    pub unsliced_shards: bool,
    /// Shards without a match still add to the answer.
    pub every_shard: bool,
    /// So do shards without a document in the parent bucket.
    pub vacant_parents: bool,
}

impl Shape<'_> {
    pub fn is_metric(&self) -> bool {
        matches!(self, Self::Opaque | Self::Numeric(_) | Self::Hits(_))
    }
}

impl Needs {
    fn and(self, other: Self) -> Self {
        Self {
            unsliced_shards: self.unsliced_shards || other.unsliced_shards,
            every_shard: self.every_shard || other.every_shard,
            vacant_parents: self.vacant_parents || other.vacant_parents,
        }
    }
}
