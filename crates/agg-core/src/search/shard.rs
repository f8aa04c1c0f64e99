//! One shard's side of a search. A large shard is cut into slices, each collected on its own core; to the
//! refinement rounds a slice is just another list.

use std::sync::Arc;

use rayon::prelude::*;
use shardfold_model::Result;
use shardfold_model::query::Query;

use super::scan::Scanner;
use super::{Refinement, ScanPosition, SearchRequest, ShardAnswer, Tabular, Wanted};
use crate::data::{DocSet, ShardData};
use crate::engine::{Block, Collector, Ids, Metric, Scope, ShardContext, Slice, state_of_only_bucket};
use crate::hits::{HitsCollector, TopHits};
use crate::limits::{Limits, Reservation};
use crate::rank::{Ask, Backgrounds};
use crate::state::State;

/// Fewer documents than this are collected faster than a second core's states are merged.
const MIN_SLICE_DOCS: usize = 1 << 17;
/// How many documents are read forwards at a time when a segment is read from its end.
const BACKWARD_STRIDE: u32 = 1 << 14;

/// One shard's collected state, kept between rounds. Its methods block and use the current rayon pool.
pub struct ShardSearch {
    context: Arc<ShardContext>,
    slices: Vec<Vec<Box<dyn Collector>>>,
    scanner: Option<Scanner>,
}

/// The documents that a shard has found for a search, before it collects them.
pub struct Matches {
    context: Arc<ShardContext>,
    sets: Vec<DocSet>,
    docs: usize,
    memory: Reservation,
}

impl Matches {
    /// `shard` is this shard's place among those of the search.
    pub fn find(request: &Arc<SearchRequest>, data: Arc<dyn ShardData>, shard: u32, limits: Limits) -> Result<Self> {
        let mut memory = limits.reservation();
        let context = ShardContext::new(request.clone(), data, shard, limits);
        let sets = if request.digests.is_some() { Vec::new() } else { context.data.matches(&request.query, None)? };
        memory.add(sets.iter().map(DocSet::heap_bytes).sum())?;
        Ok(Self { context, docs: sets.iter().map(DocSet::len).sum(), sets, memory })
    }

    /// About how many times a collector will be given a document.
    pub fn work(&self) -> usize {
        let request = &self.context.request;
        let reads_rows = request.hits.window() > 0 || matches!(request.tabular, Some(Tabular::Rows(_)));
        self.docs.saturating_mul(request.aggregations.size() + usize::from(reads_rows))
    }

    /// `threads` is how many cores it should try to use.
    pub fn collect(self, threads: usize) -> Result<(ShardSearch, ShardAnswer)> {
        let context = self.context;
        if let Some(query) = &context.request.digests {
            let answer = ShardAnswer { digests: Some(context.data.digests(query)?.into()), ..ShardAnswer::default() };
            return Ok((ShardSearch { context, slices: Vec::new(), scanner: None }, answer));
        }
        if let Some(Tabular::Rows(scan)) = &context.request.tabular {
            let scanner = Some(Scanner::new(scan.clone(), self.sets, self.memory));
            let search = ShardSearch { context, slices: Vec::new(), scanner };
            return search.page_at(ScanPosition::default()).map(|answer| (search, answer));
        }
        let is_unsliced = context.request.aggregations.needs().unsliced_shards;
        let slices = if is_unsliced { 1 } else { threads.min(self.docs / MIN_SLICE_DOCS) };
        ShardSearch::collect(context, &self.sets, slices.max(1))
    }
}

impl ShardSearch {
    pub fn refine(&mut self, refinement: &Refinement) -> Result<ShardAnswer> {
        self.context.release_answer();
        let asks = match &refinement.0 {
            Wanted::States(asks) => asks,
            Wanted::Page(position) => return self.page_at(*position),
        };
        let answers = self.slices.par_iter_mut().map(|collectors| answer(collectors, asks));
        merge_answers(answers.collect::<Result<_>>()?, &self.context)
    }

    fn page_at(&self, position: ScanPosition) -> Result<ShardAnswer> {
        let page = self.scanner.as_ref().map(|scanner| scanner.page(position, &self.context)).transpose()?;
        Ok(ShardAnswer { page: page.map(Box::new), ..ShardAnswer::default() })
    }

    pub(crate) fn collect(
        context: Arc<ShardContext>,
        matches: &[DocSet],
        slices: usize,
    ) -> Result<(Self, ShardAnswer)> {
        let (nodes, backgrounds) = (&context.request.aggregations.nodes, &context.request.backgrounds);
        // Collectors are built one after another, so that each column and filter is loaded once.
        let build = |number: usize| {
            let scope = Scope::new(context.clone(), Slice { number, of: slices }, matches);
            let collectors = nodes.iter().chain(backgrounds).map(|node| node.collector(&scope));
            Ok((collectors.collect::<Result<Vec<_>>>()?, scope))
        };
        let mut slices = (0..slices).filter(|_| !nodes.is_empty()).map(build).collect::<Result<Vec<_>>>()?;
        let whole = [vec![Ask::Whole; nodes.len()], vec![Backgrounds::first_ask(); backgrounds.len()]].concat();
        let answers = slices.par_iter_mut().map(|(collectors, scope)| {
            collectors.iter_mut().try_for_each(|collector| collector.grow(1))?;
            scope.for_each_block(matches, |block| {
                collectors.iter_mut().try_for_each(|collector| collector.collect(block))
            })?;
            collectors.iter_mut().try_for_each(|collector| collector.finish())?;
            answer(collectors, &whole)
        });
        let answer = merge_answers(answers.collect::<Result<_>>()?, &context)?;
        let answer = ShardAnswer { hits: collect_hits(&context, matches)?, ..answer };
        Ok((
            Self { slices: slices.into_iter().map(|(collectors, _)| collectors).collect(), context, scanner: None },
            answer,
        ))
    }
}

fn answer(collectors: &mut [Box<dyn Collector>], asks: &[Ask]) -> Result<ShardAnswer> {
    let states = collectors.iter_mut().zip(asks).map(|(collector, ask)| state_of_only_bucket(&mut **collector, ask));
    Ok(ShardAnswer { aggregations: states.collect::<Result<_>>()?, ..ShardAnswer::default() })
}

fn merge_answers(answers: Vec<ShardAnswer>, context: &ShardContext) -> Result<ShardAnswer> {
    let merged = answers
        .into_par_iter()
        .map(Ok)
        .try_reduce_with(|mut ours, theirs| ours.merge(theirs, &context.request).map(|()| ours));
    let mut merged = merged.transpose()?.unwrap_or_default();
    if let Some(meters) = &context.meters {
        merged.profile.add(meters.take());
    }
    Ok(merged)
}

fn collect_hits(context: &Arc<ShardContext>, matches: &[DocSet]) -> Result<State> {
    let request = &context.request;
    let filtered = request.post_filter.as_ref().map(|filter| Query::all_of([request.query.clone(), filter.clone()]));
    let filtered = filtered.map(|query| context.data.matches(&query, None)).transpose()?;
    let matches = filtered.as_deref().unwrap_or(matches);
    let scope = Scope::new(context.clone(), Slice::WHOLE, matches);
    if request.hits.window() == 0 || scope.docs == 0 {
        return Ok(State::Hits(Box::new(TopHits::counted(scope.docs))));
    }

    let mut collector = HitsCollector::new(&request.hits, &scope)?;
    collector.grow(1)?;
    let mut segments: Vec<usize> = (0..matches.len()).collect();
    if segments.iter().any(|&segment| collector.prefers_last(segment)) {
        segments.reverse();
    }
    for segment in segments {
        let span = scope.spans[segment].clone();
        let mut starts: Vec<u32> = span.clone().step_by(BACKWARD_STRIDE as usize).collect();
        if collector.prefers_last(segment) {
            starts.reverse();
        }
        for start in starts {
            context.limits.check()?;
            let stride = start..span.end.min(start + BACKWARD_STRIDE);
            matches[segment]
                .for_each_block(stride, |docs| collector.collect(Block { segment, docs, buckets: Ids::One(0) }))?;
        }
    }
    collector.state(0)
}
