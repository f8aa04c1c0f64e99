//! One shard as one search sees it.

use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;
use shardfold_agg_core::data::{DigestQuery, Digests, DocSet, FieldColumns, Scores, ShardData};
use shardfold_agg_core::limits::{Limits, Reservation};
use shardfold_model::Result;
use shardfold_model::index::IndexDefinition;
use shardfold_model::mapping::{Field, Mapping};
use shardfold_model::query::Query;
use shardfold_wire::Visible;

use super::columns::Columns;
use super::digests::DigestCache;
use super::plan::{self, Plan};
use super::run::{Scorer, SegmentRun, to_list};
use crate::snapshot::SegmentView;

/// With fewer documents than this, waking another thread costs more than it saves.
const MIN_PARALLEL_DOCS: u64 = 1 << 17;

pub(super) struct ShardView {
    pub index: Arc<IndexDefinition>,
    pub columns: Columns,
    pub now: i64,
    digests: Arc<DigestCache>,
    visible: Option<Arc<Visible>>,
    sizes: Vec<u32>,
    is_parallel: bool,
    /// Pays for the scores that were handed out, which the search keeps as long as this view.
    scores_memory: Mutex<Reservation>,
}

impl ShardView {
    pub fn new(
        index: Arc<IndexDefinition>,
        columns: Columns,
        digests: Arc<DigestCache>,
        visible: Option<Arc<Visible>>,
        now: i64,
        threads: usize,
    ) -> Self {
        let sizes: Vec<u32> = columns.snapshot.segments.iter().map(|view| view.segment.max_doc()).collect();
        let is_parallel = threads > 1 && sizes.iter().copied().map(u64::from).sum::<u64>() >= MIN_PARALLEL_DOCS;
        let scores_memory = Mutex::new(columns.limits.reservation());
        Self { index, columns, now, digests, visible, sizes, is_parallel, scores_memory }
    }

    pub fn segments(&self) -> &[SegmentView] {
        &self.columns.snapshot.segments
    }

    pub fn limits(&self) -> &Limits {
        &self.columns.limits
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let mut memory = self.limits().reservation();
        memory.add(bytes)?;
        Ok(memory)
    }

    /// Each segment's live documents of `level` that match, whether or not they are visible.
    pub fn run(&self, plan: &Plan, level: Option<&str>) -> Result<Vec<DocSet>> {
        let run = |segment| SegmentRun::new(self, segment, level).matches(plan);
        match self.is_parallel && !matches!(plan, Plan::All | Plan::None) {
            true => (0..self.sizes.len()).into_par_iter().map(run).collect(),
            false => (0..self.sizes.len()).map(run).collect(),
        }
    }

    /// Likewise for the top-level documents that match `query`.
    pub fn matches_all(&self, query: &Query) -> Result<Vec<DocSet>> {
        self.run(&plan::bind(self, query, None, &mut self.limits().reservation())?, None)
    }

    fn bind(&self, query: &Query, level: Option<&str>, memory: &mut Reservation) -> Result<Plan> {
        let plan = plan::bind(self, query, level, memory)?;
        let Some(visible) = &self.visible else { return Ok(plan) };
        let mut visible = plan::bind(self, visible.query(), None, memory)?;
        if level.is_some() {
            visible = Plan::Inside(Box::new(visible));
        }
        Ok(plan.filtered(visible))
    }
}

impl ShardData for ShardView {
    fn index_name(&self) -> &str {
        &self.index.name
    }

    fn mapping(&self) -> &Mapping {
        &self.index.mapping
    }

    fn segment_sizes(&self) -> &[u32] {
        &self.sizes
    }

    fn matches(&self, query: &Query, nested_path: Option<&str>) -> Result<Vec<DocSet>> {
        let mut memory = self.limits().reservation();
        self.run(&self.bind(query, nested_path, &mut memory)?, nested_path)
    }

    fn scores(&self, query: &Query) -> Result<Scores> {
        let mut memory = self.limits().reservation();
        let plan = self.bind(query, None, &mut memory)?;
        if let Some(score) = plan.constant_score() {
            return Ok(Scores::Constant(score));
        }
        let mut scorer = Scorer::new(self);
        let mut segments = vec![Vec::new(); self.sizes.len()];
        for (segment, docs) in self.run(&plan, None)?.iter().enumerate().filter(|(_, docs)| !docs.is_empty()) {
            self.scores_memory.lock().grow(&mut segments[segment], self.sizes[segment] as usize, 0.0)?;
            let (docs, nesting) = (to_list(docs, &mut memory)?, self.segments()[segment].segment.nesting()?);
            for (&doc, score) in docs.iter().zip(scorer.scores(SegmentRun::new(self, segment, None), &plan, &docs)?) {
                let scored = nesting.map_or(doc..doc + 1, |nesting| nesting.block(doc));
                segments[segment][scored.start as usize..scored.end as usize].fill(score);
            }
        }
        Ok(Scores::PerDoc(segments))
    }

    fn columns(&self, field: &Field, wanted: &[usize]) -> Result<FieldColumns> {
        self.columns.load(field, wanted)
    }

    fn digests(&self, query: &DigestQuery) -> Result<Digests> {
        Ok(Digests { index_version: self.index.version, ..self.digests.answer(self, query)? })
    }
}
