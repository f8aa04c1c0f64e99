//! Merges pieces into the answer to a request.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use shardfold_model::{Error, Result};

use super::projection::{Root, Split, Step};
use super::total::{Part, Total};
use super::{Piece, Projection};
use crate::key::Key;
use crate::limits::{Limits, Reservation};
use crate::output::too_many_buckets;
use crate::request::{Level, Node};
use crate::search::{Reduction, SearchRequest};
use crate::state::{Bucket, State};

/// What the total may grow by between two measurements of it, besides its own size.
const UNMEASURED_BYTES: usize = 4 << 20;

pub struct Rollup {
    request: Arc<SearchRequest>,
    total: Total,
    times: Option<Range<i64>>,
    counts_documents: bool,
    measured_bytes: usize,
    memory: Reservation,
}

pub struct Input {
    pub cell: Range<i64>,
    pub projection: Arc<Projection>,
    pub content: Content,
}

pub enum Content {
    Decoded(Arc<Piece>),
    Stored {
        /// From [`Piece::encode`].
        states: Vec<u8>,
        on_decoded: Box<dyn FnOnce(Arc<Piece>) + Send>,
    },
}

/// Adds one piece to a total.
struct Adder<'a> {
    time: i64,
    projection: &'a Projection,
    /// The key of each group that was split on the way to the current bucket.
    keys: Vec<(&'a str, Option<&'a Key>)>,
}

/// A stored bucket.
#[derive(Clone, Copy)]
struct Source<'a> {
    doc_count: u64,
    states: &'a [State],
}

impl Rollup {
    pub fn new(request: Arc<SearchRequest>, limits: &Limits) -> Self {
        let memory = limits.reservation();
        Self { request, total: Total::default(), times: None, counts_documents: true, measured_bytes: 0, memory }
    }

    /// Blocks, and uses the current rayon pool.
    pub fn add(&mut self, mut inputs: Vec<Input>) -> Result<()> {
        // Threads then fill different buckets of time, and their shares need little merging.
        inputs.sort_by_key(|input| input.cell.start);
        let per_thread = inputs.len().div_ceil(rayon::current_num_threads());
        let empty = || Self::new(self.request.clone(), self.memory.limits());
        let shares = inputs.into_par_iter().with_min_len(per_thread);
        let shares = shares.try_fold(empty, |mut share, input| share.add_one(input).map(|()| share));
        for share in shares.collect::<Result<Vec<_>>>()? {
            self.charge(share.memory.bytes())?;
            self.total.merge(share.total)?;
            self.cover(share.times);
            self.counts_documents &= share.counts_documents;
        }
        Ok(())
    }

    /// From the first time of the pieces' documents to just after the last, whatever the filter.
    pub fn times(&self) -> Option<Range<i64>> {
        self.times.clone()
    }

    /// Whether the total is a number of documents, which it is not if any has a `_doc_count`.
    pub fn counts_documents(&self) -> bool {
        self.counts_documents
    }

    /// Goes on with `request`, which differs only in that its first aggregation has one bucket, at `time`.
    pub fn gather(&mut self, request: Arc<SearchRequest>, time: i64) -> Result<()> {
        self.request = request;
        self.total.gather_first(Key::Int(time), self.request.aggregations.nodes.len())
    }

    pub fn finish(mut self) -> Result<Reduction> {
        let (level, max_buckets) = (&self.request.aggregations, self.request.options.max_buckets);
        let added = Total::add_empty_terms(vec![&mut self.total], level, max_buckets);
        self.memory.add(added.ok_or_else(|| too_many_buckets(max_buckets))? * size_of::<Bucket>())?;
        let mut losers = Vec::new();
        let all = self.total.into_bucket(Key::First, level, &mut losers)?;
        if !losers.is_empty() {
            rayon::spawn(|| drop(losers));
        }
        Reduction::of_whole_states(self.request, all, self.memory)
    }

    fn add_one(&mut self, Input { cell, projection, content }: Input) -> Result<()> {
        self.memory.limits().check()?;
        let mut decoded = self.memory.limits().reservation();
        let piece = match content {
            Content::Decoded(piece) => piece,
            Content::Stored { states, on_decoded } => {
                let piece = Arc::new(Piece::decode(&states, &mut decoded)?);
                on_decoded(piece.clone());
                piece
            }
        };
        let Some((times, count)) = piece.times() else { return Ok(()) };
        self.cover(Some(*times.start()..cell.end.min(times.end().saturating_add(1))));
        self.counts_documents &= count == piece.doc_count;
        self.charge(piece.heap_bytes())?;
        let source = Source { doc_count: piece.doc_count, states: &piece.states };
        let mut adder = Adder { time: cell.start, projection: &projection, keys: Vec::new() };
        adder.root(&projection.root, &self.request.aggregations, source, &mut self.total)
    }

    fn cover(&mut self, times: Option<Range<i64>>) {
        self.times = self.times.take().into_iter().chain(times).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    }

    /// Most of what is merged adds nothing, so the total is measured whenever it may have doubled.
    fn charge(&mut self, bytes: usize) -> Result<()> {
        if self.memory.bytes() > 2 * self.measured_bytes + UNMEASURED_BYTES {
            self.measured_bytes = self.total.heap_bytes();
            self.memory.set(self.measured_bytes)?;
        }
        self.memory.add(bytes)
    }
}

impl<'a> Adder<'a> {
    fn root(&mut self, root: &'a Root, level: &Level, source: Source<'a>, total: &mut Total) -> Result<()> {
        match root {
            Root::Split(split) if !source.is_partitioned(split) => Err(overlapping(split)),
            Root::Split(split) => self.split(split, source, |this, root, inner| this.root(root, level, inner, total)),
            Root::Level(_) if !self.projection.filter.accepts(&|field| self.key(field)) => Ok(()),
            Root::Level(steps) => self.bucket(steps, level, source, total),
        }
    }

    fn bucket(&mut self, steps: &'a [Step], level: &Level, source: Source<'a>, total: &mut Total) -> Result<()> {
        let parts = total.add_docs(source.doc_count, steps.len());
        steps
            .iter()
            .zip(&level.nodes)
            .zip(parts)
            .try_for_each(|((step, node), part)| self.step(step, node, source, part))
    }

    fn step(&mut self, step: &'a Step, node: &Node, source: Source<'a>, part: &mut Part) -> Result<()> {
        let (aggregation, children) = (&node.aggregation, &node.children);
        match step {
            Step::Unknown => part.is_unknown |= source.doc_count > 0,
            Step::Metric(place) => match source.state(*place) {
                State::Hits(hits) => {
                    let mut hits = hits.clone();
                    aggregation.conform_hits(&mut hits);
                    part.add_state(State::Hits(hits))?;
                }
                state => part.add_copy(state)?,
            },
            Step::Count => _ = part.bucket(&Key::First).add_docs(source.doc_count, 0),
            Step::Buckets(place, steps) => {
                for bucket in source.state(*place).buckets() {
                    self.bucket(steps, children, bucket.into(), part.bucket(&aggregation.conform(&bucket.key)))?;
                }
            }
            Step::Time(_) | Step::Key(..) if source.doc_count == 0 => {}
            Step::Time(steps) => {
                let axis = aggregation.time_axis().map(|(rounding, allowed)| (rounding.round(self.time), allowed));
                if let Some((key, _)) = axis.filter(|(key, allowed)| allowed.contains(key)) {
                    self.bucket(steps, children, source, part.bucket(&Key::Int(key)))?;
                }
            }
            Step::Key(field, steps) => {
                if let Some(key) = self.key(field) {
                    self.bucket(steps, children, source, part.bucket(&aggregation.conform(key)))?;
                }
            }
            Step::Split(split) if source.is_partitioned(split) => {
                self.split(split, source, |this, step, inner| this.step(step, node, inner, part))?;
            }
            Step::Split(_) if self.projection.is_outdated => part.is_unknown = true,
            Step::Split(split) => return Err(overlapping(split)),
        }
        Ok(())
    }

    fn split<T>(
        &mut self,
        Split { field, keyed, unkeyed }: &'a Split<T>,
        source: Source<'a>,
        mut add: impl FnMut(&mut Self, &'a T, Source<'a>) -> Result<()>,
    ) -> Result<()> {
        for ((place, inner), has_key) in [(keyed, true), (unkeyed, false)] {
            for bucket in source.state(*place).buckets() {
                self.keys.push((field, has_key.then_some(&bucket.key)));
                add(self, inner, bucket.into())?;
                self.keys.pop();
            }
        }
        Ok(())
    }

    fn key(&self, wanted: &str) -> Option<&'a Key> {
        self.keys.iter().rfind(|(field, _)| *field == wanted)?.1
    }
}

impl<'a> Source<'a> {
    fn state(self, place: usize) -> &'a State {
        static EMPTY: State = State::Empty;
        self.states.get(place).unwrap_or(&EMPTY)
    }

    /// Whether each document is in just one bucket of the group.
    fn is_partitioned<T>(self, split: &Split<T>) -> bool {
        let buckets = [split.keyed.0, split.unkeyed.0].into_iter().flat_map(|place| self.state(place).buckets());
        buckets.map(|bucket| bucket.doc_count).fold(0, u64::saturating_add) == self.doc_count
    }
}

impl<'a> From<&'a Bucket> for Source<'a> {
    fn from(bucket: &'a Bucket) -> Self {
        Self { doc_count: bucket.doc_count, states: &bucket.subs }
    }
}

fn overlapping<T>(Split { field, .. }: &Split<T>) -> Error {
    Error::illegal_argument(format!(
        "some documents have several values of [{field}], so its stored groups overlap and cannot be filtered or \
         summed over; group by [{field}] as the definition does"
    ))
}
