//! Partial states: mergeable in any order, serialisable, and independent of segments.

use std::borrow::Cow;

use itertools::{EitherOrBoth, Itertools};
use serde::{Deserialize, Serialize};
use shardfold_model::{Error, Result, nesting};

use crate::hits::TopHits;
use crate::key::Key;
use crate::measure::Arrivals;
use crate::metric::scripted_metric::ScriptStates;
use crate::rank::{Contest, Coverage, Cutoffs};
use crate::sketch::{DistinctSketch, QuantileSketch, Summary};

/// Persisted aggregations store these, with variants by position: add new ones after the last serialised one.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum State {
    /// Nothing was collected, or nothing was asked for.
    #[default]
    Empty,
    Buckets(#[serde(deserialize_with = "nesting::bounded")] Buckets),
    Summary(Box<Summary>),
    Distinct(Box<DistinctSketch>),
    Quantiles(Box<QuantileSketch>),
    Hits(Box<TopHits>),
    Scripted(Box<ScriptStates>),
    /// One for each of a metric's several series of numbers.
    Summaries(Box<[Summary]>),
    Spanned(#[serde(deserialize_with = "nesting::bounded")] Box<Spanned>),
    /// Every value, in ascending order.
    Numbers(Vec<i64>),
    Arrivals(Box<Arrivals>),
    /// Ranked buckets that the coordinator is still refining.
    #[serde(skip)]
    Contest(Box<Contest>),
    /// The documents are gone, and this aggregation was not stored for them.
    #[serde(skip)]
    Unknown,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Buckets {
    /// In ascending order of keys.
    pub entries: Vec<Bucket>,
    /// For ranked buckets, what is known of those that were left out.
    pub cutoffs: Option<Box<Cutoffs>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bucket {
    pub key: Key,
    pub doc_count: u64,
    /// One for each sub-aggregation, or none if they are all empty.
    pub subs: Vec<State>,
    /// The truncated lists that this bucket was in.
    pub seen_in: Coverage,
}

/// Buckets whose edges depend on the span of all their values, so that they take a round of their own.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spanned {
    pub span: Span,
    /// Empty until that round.
    pub buckets: State,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub first: i64,
    pub last: i64,
}

impl State {
    pub fn merge(&mut self, other: Self) -> Result<()> {
        match (self, other) {
            (_, Self::Empty) => {}
            (ours @ Self::Empty, theirs) => *ours = theirs,
            (Self::Buckets(ours), Self::Buckets(theirs)) => ours.merge(theirs)?,
            (Self::Summary(ours), Self::Summary(theirs)) => ours.merge(&theirs),
            (Self::Distinct(ours), Self::Distinct(theirs)) => ours.merge(*theirs),
            (Self::Quantiles(ours), Self::Quantiles(theirs)) => ours.merge(*theirs),
            (Self::Hits(ours), Self::Hits(theirs)) => ours.merge(*theirs),
            (Self::Scripted(ours), Self::Scripted(theirs)) => ours.merge(*theirs),
            (Self::Summaries(ours), Self::Summaries(theirs)) => {
                ours.iter_mut().zip(&theirs).for_each(|(ours, theirs)| ours.merge(theirs));
            }
            (Self::Spanned(ours), Self::Spanned(theirs)) => ours.span.cover(theirs.span),
            (Self::Numbers(ours), Self::Numbers(theirs)) => *ours = ours.iter().copied().merge(theirs).collect(),
            (Self::Arrivals(ours), Self::Arrivals(theirs)) => ours.merge(*theirs),
            _ => return Err(Error::internal("two shards sent different kinds of state for one aggregation")),
        }
        Ok(())
    }

    /// Merges the states of sibling aggregations, pair by pair.
    pub fn merge_all(ours: &mut Vec<Self>, theirs: Vec<Self>) -> Result<()> {
        if ours.is_empty() {
            *ours = theirs;
            return Ok(());
        }
        ours.iter_mut().zip(theirs).try_for_each(|(ours, theirs)| ours.merge(theirs))
    }

    pub fn buckets(&self) -> &[Bucket] {
        match self {
            Self::Buckets(buckets) => &buckets.entries,
            Self::Spanned(spanned) => spanned.buckets.buckets(),
            _ => &[],
        }
    }

    /// The bucket, perhaps an empty one, for the item at `place` of a fixed list, such as of ranges.
    pub fn bucket_at(&self, place: usize) -> Cow<'_, Bucket> {
        let (buckets, key) = (self.buckets(), Key::Int(place as i64));
        let found = buckets.binary_search_by(|bucket| bucket.key.cmp(&key));
        found.map_or_else(|_| Cow::Owned(Bucket::empty(key)), |found| Cow::Borrowed(&buckets[found]))
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Empty | Self::Unknown => 0,
            Self::Buckets(buckets) => buckets.entries.iter().map(Bucket::bytes).sum(),
            Self::Summary(_) => size_of::<Summary>(),
            Self::Distinct(sketch) => sketch.bytes(),
            Self::Quantiles(sketch) => sketch.bytes(),
            Self::Hits(hits) => hits.bytes(),
            Self::Scripted(states) => states.bytes(),
            Self::Summaries(summaries) => size_of_val(&summaries[..]),
            Self::Spanned(spanned) => size_of::<Spanned>() + spanned.buckets.heap_bytes(),
            Self::Numbers(numbers) => size_of_val(&numbers[..]),
            Self::Arrivals(arrivals) => size_of::<Arrivals>() + arrivals.heap_bytes(),
            Self::Contest(contest) => contest.buckets().map(Bucket::bytes).sum(),
        }
    }
}

impl Span {
    pub const EMPTY: Self = Self { first: i64::MAX, last: i64::MIN };

    #[inline]
    pub fn cover(&mut self, other: Self) {
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
    }
}

impl Buckets {
    fn merge(&mut self, other: Self) -> Result<()> {
        match (&mut self.cutoffs, other.cutoffs) {
            (Some(ours), Some(theirs)) => ours.merge(*theirs),
            (ours, theirs) => *ours = ours.take().or(theirs),
        }
        if self.entries.iter().map(|ours| &ours.key).eq(other.entries.iter().map(|theirs| &theirs.key)) {
            return self.entries.iter_mut().zip(other.entries).try_for_each(|(ours, theirs)| ours.absorb(theirs));
        }
        let ours = std::mem::take(&mut self.entries);
        self.entries.reserve(ours.len().max(other.entries.len()));
        for pair in ours.into_iter().merge_join_by(other.entries, |ours, theirs| ours.key.cmp(&theirs.key)) {
            self.entries.push(match pair {
                EitherOrBoth::Both(mut ours, theirs) => {
                    ours.absorb(theirs)?;
                    ours
                }
                EitherOrBoth::Left(only) | EitherOrBoth::Right(only) => only,
            });
        }
        Ok(())
    }
}

impl Bucket {
    pub fn empty(key: Key) -> Self {
        Self { key, doc_count: 0, subs: Vec::new(), seen_in: Coverage::default() }
    }

    pub fn sub(&self, place: usize) -> &State {
        static EMPTY: State = State::Empty;
        self.subs.get(place).unwrap_or(&EMPTY)
    }

    /// Adds the documents of `other`, whatever its key.
    pub fn absorb(&mut self, other: Self) -> Result<()> {
        self.doc_count = self.doc_count.saturating_add(other.doc_count);
        self.seen_in.add(other.seen_in);
        State::merge_all(&mut self.subs, other.subs)
    }

    fn bytes(&self) -> usize {
        let subs: usize = self.subs.iter().map(|sub| size_of::<State>() + sub.heap_bytes()).sum();
        size_of::<Self>() + self.key.heap_bytes() + subs
    }
}
