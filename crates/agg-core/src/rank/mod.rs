//! Exact top buckets across shards, after the TPUT algorithm.
//!
//! Every slice of every shard first sends a list of its best buckets with a cut-off: the merit of the best one that
//! it left out. If the cut-offs do not prove the answer, a [`Contest`] asks for more until they do.

mod contest;
mod heuristic;
mod order;
mod rounds;
mod significance;

use serde::{Deserialize, Serialize};
use shardfold_model::nesting;

pub use contest::Contest;
pub use heuristic::{Frequency, Heuristic};
pub use order::{Bound, MetricPath, Order, split_property};
pub use rounds::{absorb_answers, next_asks};
pub use significance::{Backgrounds, Significance};

use crate::engine::CollectMode;
use crate::key::Key;
use crate::state::{Bucket, Span};

#[derive(Debug, Clone)]
pub struct Ranking {
    pub order: Order,
    /// How many buckets the coordinator keeps. At least one.
    pub size: usize,
    /// If set, each shard sends this many buckets once, and the answer carries error bounds.
    pub shard_size: Option<usize>,
    pub min_doc_count: u64,
    pub shard_min_doc_count: u64,
    /// Only for an order by ascending count.
    pub max_doc_count: Option<u64>,
    /// Takes the place of the order.
    pub significance: Option<Significance>,
    pub collect_mode: Option<CollectMode>,
}

/// What the coordinator wants of one aggregation in one parent bucket.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Ask {
    Skip,
    /// The state of the first round.
    Whole,
    /// Just these buckets, each with what is wanted of its sub-aggregations.
    Keys(#[serde(deserialize_with = "nesting::bounded")] Vec<(Key, Vec<Ask>)>),
    /// The best `limit` buckets whose merit reaches `threshold`.
    Beyond {
        threshold: f64,
        limit: usize,
    },
    /// The next `limit` buckets in the order of keys.
    Page {
        after: Key,
        limit: usize,
    },
    /// What is wanted of the buckets that are laid out over `span`.
    Within {
        span: Span,
        #[serde(deserialize_with = "nesting::bounded")]
        ask: Box<Ask>,
    },
}

/// What is known of the buckets that some lists left out.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cutoffs {
    /// The documents of all buckets, sent or not.
    pub total_docs: u64,
    pub lists: u32,
    /// The lists whose slice has any bucket.
    pub filled_lists: u32,
    pub truncated: Coverage,
    /// The highest cut-off.
    pub highest: f64,
    /// For lists in the order of keys, the directed key up to which all are complete.
    pub frontier: Key,
    /// Whether slices without a document in the parent bucket were asked too.
    #[serde(skip)]
    pub has_vacant_lists: bool,
}

/// A set of truncated lists.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Coverage {
    pub lists: u32,
    /// The most that they can add to a count or sum that they left out.
    pub gain: f64,
}

impl Ranking {
    pub fn new(order: Order, size: usize) -> Self {
        Self {
            order,
            size,
            shard_size: None,
            min_doc_count: 1,
            shard_min_doc_count: 0,
            max_doc_count: None,
            significance: None,
            collect_mode: None,
        }
    }

    /// Whether a bucket with this complete count may be in the answer.
    pub fn admits(&self, doc_count: u64) -> bool {
        (self.min_doc_count..=self.max_doc_count.unwrap_or(u64::MAX)).contains(&doc_count)
    }

    /// The merit that a bucket needs, however few others there are.
    pub fn least_merit(&self) -> Option<f64> {
        self.max_doc_count.map(|count| -(count as f64))
    }

    pub fn first_round_len(&self) -> usize {
        match self.shard_size {
            Some(shard_size) => shard_size.max(self.size),
            None if self.order.is_by_key() && self.min_doc_count <= 1 => self.size,
            None => self.size.saturating_add(self.size / 2 + 10),
        }
    }

    pub fn shows_empty_buckets(&self) -> bool {
        self.min_doc_count == 0 && self.shard_min_doc_count == 0
    }

    /// OpenSearch's `doc_count_error_upper_bound`, for one bucket or for those left out: -1 if there is no bound.
    pub fn error_bound(&self, cutoffs: &Cutoffs, bucket: Option<&Bucket>) -> i64 {
        if self.shard_size.is_none() || cutoffs.lists <= 1 || cutoffs.truncated.lists == 0 || self.order.is_by_key() {
            0
        } else if self.order.is_by_descending_count() {
            (cutoffs.truncated.gain - bucket.map_or(0.0, |bucket| bucket.seen_in.gain)) as i64
        } else {
            -1
        }
    }
}

impl Default for Cutoffs {
    fn default() -> Self {
        let (truncated, highest) = (Coverage::default(), f64::NEG_INFINITY);
        Self {
            total_docs: 0,
            lists: 0,
            filled_lists: 0,
            truncated,
            highest,
            frontier: Key::Last,
            has_vacant_lists: false,
        }
    }
}

impl Cutoffs {
    pub fn merge(&mut self, other: Self) {
        self.total_docs = self.total_docs.saturating_add(other.total_docs);
        self.lists = self.lists.saturating_add(other.lists);
        self.filled_lists = self.filled_lists.saturating_add(other.filled_lists);
        self.truncated.add(other.truncated);
        self.highest = self.highest.max(other.highest);
        if other.frontier < self.frontier {
            self.frontier = other.frontier;
        }
    }
}

impl Coverage {
    pub fn of_list(cutoff: f64) -> Self {
        Self { lists: 1, gain: cutoff.max(0.0) }
    }

    pub fn add(&mut self, other: Self) {
        self.lists = self.lists.saturating_add(other.lists);
        self.gain += other.gain;
    }
}
