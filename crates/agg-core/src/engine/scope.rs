//! What a collector is built for: its shard, and the documents and buckets that it can expect.

use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use parking_lot::Mutex;
use shardfold_model::Result;
use shardfold_model::query::Query;

use super::{Block, Ids};
use crate::data::{DocSet, Scores, ShardData};
use crate::limits::{Limits, Reservation};
use crate::profile::Meters;
use crate::search::SearchRequest;

/// What all the collectors of one search on one shard share.
pub struct ShardContext {
    pub request: Arc<SearchRequest>,
    pub data: Arc<dyn ShardData>,
    /// The shard's place among those of the search.
    pub number: u32,
    pub limits: Limits,
    /// Set if the request asks for a profile.
    pub meters: Option<Meters>,
    evaluated: Mutex<Evaluated>,
    answer_memory: Mutex<Reservation>,
}

/// Queries that were already run, since every slice and every replay wants the same ones.
struct Evaluated {
    filters: Vec<(Query, Option<CompactString>, Arc<[DocSet]>)>,
    scores: Option<Arc<Scores>>,
    memory: Reservation,
}

#[derive(Clone)]
pub struct Scope {
    pub shard: Arc<ShardContext>,
    /// The shard's, or under a profile the aggregation's part of them.
    pub limits: Limits,
    pub slice: Slice,
    /// For each segment, a range that holds every document that will be collected.
    pub spans: Arc<[Range<u32>]>,
    /// An estimate of how many documents will be collected.
    pub docs: u64,
    /// An estimate of how many buckets the parent has. One only if it certainly has no more.
    pub buckets: u64,
    /// The kind of nested object that is collected, or `None` for whole documents.
    pub nested_path: Option<CompactString>,
}

/// Which of the pieces of a shard, each collected on its own core, this is.
#[derive(Debug, Clone, Copy)]
pub struct Slice {
    pub number: usize,
    pub of: usize,
}

impl ShardContext {
    pub fn new(request: Arc<SearchRequest>, data: Arc<dyn ShardData>, number: u32, limits: Limits) -> Arc<Self> {
        let evaluated = Mutex::new(Evaluated { filters: Vec::new(), scores: None, memory: limits.reservation() });
        let meters = request.is_profiled.then(Meters::default);
        Arc::new(Self {
            request,
            data,
            number,
            meters,
            evaluated,
            answer_memory: Mutex::new(limits.reservation()),
            limits,
        })
    }

    /// Like [`ShardData::matches`], in forms that are quick to probe. No lock is held while the query runs, since
    /// it may wait on other rayon jobs.
    pub fn filter(&self, query: &Query, nested_path: Option<&str>) -> Result<Arc<[DocSet]>> {
        let is_same =
            |(other, path, _): &&(Query, Option<CompactString>, _)| other == query && path.as_deref() == nested_path;
        if let Some((.., sets)) = self.evaluated.lock().filters.iter().find(is_same) {
            return Ok(sets.clone());
        }
        let sets = self.data.matches(query, nested_path)?;
        self.evaluated.lock().memory.add(sets.iter().map(DocSet::probeable_bytes).sum())?;
        let sets: Arc<[DocSet]> = sets.into_iter().map(DocSet::into_probeable).collect();
        self.evaluated.lock().filters.push((query.clone(), nested_path.map(Into::into), sets.clone()));
        Ok(sets)
    }

    /// The relevance of documents to the request's query.
    pub fn scores(&self) -> Result<Arc<Scores>> {
        if let Some(scores) = &self.evaluated.lock().scores {
            return Ok(scores.clone());
        }
        let scores = Arc::new(self.data.scores(&self.request.query)?);
        Ok(self.evaluated.lock().scores.insert(scores).clone())
    }

    /// Charges for part of the answer to the current round, and fails if the search should stop.
    pub fn charge_answer(&self, bytes: usize) -> Result<()> {
        self.limits.check()?;
        self.answer_memory.lock().add(bytes)
    }

    pub fn release_answer(&self) {
        *self.answer_memory.lock() = self.limits.reservation();
    }
}

impl Scope {
    /// The scope of top-level aggregations over `slice`'s share of `matches`.
    pub fn new(shard: Arc<ShardContext>, slice: Slice, matches: &[DocSet]) -> Self {
        let limits = shard.limits.clone();
        Self { shard, limits, slice, spans: Arc::default(), docs: 0, buckets: 1, nested_path: None }.over(matches)
    }

    /// This scope, for its slice's share of other documents.
    pub fn over(&self, sets: &[DocSet]) -> Self {
        let docs = sets.iter().map(DocSet::len).sum::<usize>().div_ceil(self.slice.of) as u64;
        Self { spans: self.slice.spans(sets), docs, ..self.clone() }
    }

    /// Visits the documents of `sets` that lie in this scope, all in bucket zero.
    pub fn for_each_block(&self, sets: &[DocSet], mut visit: impl FnMut(Block) -> Result<()>) -> Result<()> {
        sets.iter().zip(self.spans.iter()).enumerate().try_for_each(|(segment, (set, span))| {
            set.for_each_block(span.clone(), |docs| {
                self.limits().check()?;
                visit(Block { segment, docs, buckets: Ids::One(0) })
            })
        })
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn with_buckets(&self, buckets: u64) -> Self {
        Self { buckets, ..self.clone() }
    }

    /// For collectors that reach documents beyond those that they are given.
    pub fn whole_shard(&self) -> Self {
        let sizes = self.shard.data.segment_sizes();
        let spans = sizes.iter().map(|&size| 0..size).collect();
        Self { spans, docs: sizes.iter().map(|&size| u64::from(size)).sum(), ..self.clone() }
    }

    /// The documents of this scope's kind that match `query`.
    pub fn filter(&self, query: &Query) -> Result<Arc<[DocSet]>> {
        self.shard.filter(query, self.nested_path.as_deref())
    }
}

impl Slice {
    pub const WHOLE: Self = Self { number: 0, of: 1 };

    /// This slice's share of `sets`: a range for each segment, such that all slices get about as many documents.
    fn spans(self, sets: &[DocSet]) -> Arc<[Range<u32>]> {
        if self.of == 1 {
            return sets.iter().map(DocSet::span).collect();
        }
        let lens: Vec<u64> = sets.iter().map(|set| set.len() as u64).collect();
        let total: u64 = lens.iter().sum();
        let edges = [self.number, self.number + 1].map(|edge| total * edge as u64 / self.of as u64);
        let mut before = 0;
        let share = |(set, len): (&DocSet, u64)| {
            let span = set.span();
            let [start, end] = edges.map(|edge| {
                span.start + (edge.saturating_sub(before).min(len) * span.len() as u64 / len.max(1)) as u32
            });
            before += len;
            start..end
        };
        sets.iter().zip(lens).map(share).collect()
    }
}
