//! Keeps the best documents of each bucket. Most are turned away by one comparison with the worst that is kept.

use std::collections::BinaryHeap;
use std::sync::Arc;

use shardfold_model::Result;

use super::scale::{Scale, score_of};
use super::sort::Sort;
use super::{Cursor, DocAddress, Hit, HitsRequest, TopHits};
use crate::data::{Docs, Scores};
use crate::engine::{Block, Counts, Ids, Metric, Scope};
use crate::limits::Reservation;
use crate::state::State;

pub struct HitsCollector {
    /// One for each sort, and then one for the order of documents.
    scales: Vec<Scale>,
    /// The first scale that tells documents apart.
    lead: usize,
    /// The grades that a hit must come after.
    after: Option<Vec<i64>>,
    window: usize,
    scores: Option<Arc<Scores>>,
    tracks_max_score: bool,
    shard: u32,
    tops: Vec<Top>,
    totals: Counts,
    /// For each bucket, the worst lead grade that can still enter.
    bars: Vec<i64>,
    grades: Vec<i64>,
    challenger: Vec<i64>,
    memory: Reservation,
}

#[derive(Debug, Clone, Default)]
struct Top {
    max_score: Option<f32>,
    /// The worst is on top.
    kept: BinaryHeap<Candidate>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    grades: Vec<i64>,
    segment: usize,
    doc: u32,
}

impl HitsCollector {
    pub fn new(request: &HitsRequest, scope: &Scope) -> Result<Self> {
        let sorts = request.sorts.iter().chain([&Sort::Doc { is_descending: false }]);
        let scales: Vec<Scale> = sorts.map(|sort| Scale::new(sort, scope)).collect::<Result<_>>()?;
        let shard = scope.shard.number;
        let after: Option<Vec<i64>> = request.after.as_ref().map(|Cursor { keys, address }| {
            let tie_breaker = match address.shard.cmp(&shard) {
                std::cmp::Ordering::Less => i64::MIN,
                std::cmp::Ordering::Equal if (address.segment as usize) < scope.spans.len() => {
                    scales[keys.len()].grade(address.segment as usize, address.doc)
                }
                _ => i64::MAX,
            };
            scales.iter().zip(keys).map(|(scale, key)| scale.grade_of(key)).chain([tie_breaker]).collect()
        });
        let shows_scores = request.tracks_scores || request.sorts.iter().any(|sort| matches!(sort, Sort::Score { .. }));
        // A constant scale decides against a cursor that it differs from.
        let is_moot = |place: usize| {
            scales[place].is_constant() && after.as_ref().is_none_or(|after| after[place] == scales[place].grade(0, 0))
        };
        Ok(Self {
            lead: (0..scales.len()).take_while(|&place| is_moot(place)).count(),
            scales,
            after,
            window: request.window(),
            scores: shows_scores.then(|| scope.shard.scores()).transpose()?,
            tracks_max_score: request.tracks_scores,
            shard,
            tops: Vec::new(),
            totals: Counts::unweighted(scope),
            bars: Vec::new(),
            grades: Vec::new(),
            challenger: Vec::new(),
            memory: scope.limits().reservation(),
        })
    }

    /// Whether the best documents of `segment` are its last, so that it is cheaper to read it backwards.
    pub fn prefers_last(&self, segment: usize) -> bool {
        self.scales[self.lead].falls_through(segment) == Some(true)
    }

    /// The segment, document and bucket of everything that is kept, in no order.
    pub fn kept(&self) -> impl Iterator<Item = (usize, u32, u32)> {
        let tops = self.tops.iter().zip(0..);
        tops.flat_map(|(top, bucket)| top.kept.iter().map(move |kept| (kept.segment, kept.doc, bucket)))
    }

    fn note_scores(&mut self, block: Block) {
        if let Some(scores @ Scores::PerDoc(_)) = self.scores.as_deref().filter(|_| self.tracks_max_score) {
            for (place, doc) in block.docs.iter().enumerate() {
                let highest = self.tops[block.buckets.get(place) as usize].max_score.get_or_insert(f32::MIN);
                *highest = highest.max(score_of(scores, block.segment, doc));
            }
        }
    }

    /// Walks from the block's best end, and stops at the first document that cannot enter.
    fn collect_in_order(&mut self, segment: usize, docs: Docs, bucket: u32, is_last_best: bool) -> Result<()> {
        let doc_at = |step: usize| docs.get(if is_last_best { docs.len() - 1 - step } else { step });
        let worst = self.scales[self.lead].grade(segment, doc_at(docs.len() - 1));
        if self.after.as_ref().is_some_and(|after| worst < after[self.lead]) {
            return Ok(());
        }
        for doc in (0..docs.len()).map(doc_at) {
            if self.scales[self.lead].grade(segment, doc) > self.bars[bucket as usize] {
                break;
            }
            self.offer(segment, doc, bucket)?;
        }
        Ok(())
    }

    fn offer(&mut self, segment: usize, doc: u32, bucket: u32) -> Result<()> {
        self.challenger.clear();
        self.challenger.extend(self.scales.iter().map(|scale| scale.grade(segment, doc)));
        if self.after.as_ref().is_some_and(|after| self.challenger <= *after) {
            return Ok(());
        }
        let kept = &mut self.tops[bucket as usize].kept;
        if kept.len() < self.window {
            self.memory.add(2 * size_of::<Candidate>() + size_of_val(&self.challenger[..]))?;
            kept.push(Candidate { grades: self.challenger.clone(), segment, doc });
        } else if let Some(mut worst) = kept.peek_mut().filter(|worst| self.challenger < worst.grades) {
            std::mem::swap(&mut worst.grades, &mut self.challenger);
            (worst.segment, worst.doc) = (segment, doc);
        }
        if let Some(worst) = kept.peek().filter(|_| kept.len() == self.window) {
            self.bars[bucket as usize] = worst.grades[self.lead];
        }
        Ok(())
    }
}

impl Metric for HitsCollector {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.totals.grow(buckets)?;
        self.memory.grow(&mut self.tops, buckets, Top::default())?;
        self.memory.grow(&mut self.bars, buckets, i64::MAX)
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        self.totals.add(block)?;
        self.note_scores(block);
        self.scales.iter_mut().try_for_each(|scale| scale.prepare(block))?;
        if let (Ids::One(bucket), Some(is_last_best)) =
            (block.buckets, self.scales[self.lead].falls_through(block.segment))
        {
            return self.collect_in_order(block.segment, block.docs, bucket, is_last_best);
        }
        let mut grades = std::mem::take(&mut self.grades);
        self.scales[self.lead].grade_all(block.segment, block.docs, &mut grades)?;
        let floor = self.after.as_ref().map_or(i64::MIN, |after| after[self.lead]);
        let mut start = 0;
        while let Some(place) = next_contender(&grades, block.buckets, &self.bars, floor, start) {
            self.offer(block.segment, block.docs.get(place), block.buckets.get(place))?;
            start = place + 1;
        }
        self.grades = grades;
        Ok(())
    }

    fn counts_documents(&self) -> bool {
        true
    }

    fn documents(&self, bucket: u32) -> u32 {
        self.totals.get(bucket) as u32
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        let top = &self.tops[bucket as usize];
        let sorts = &self.scales[..self.scales.len() - 1];
        let hit = |Candidate { segment, doc, .. }| Hit {
            position: Cursor {
                keys: sorts.iter().map(|scale| scale.key(segment, doc)).collect(),
                address: DocAddress { shard: self.shard, segment: segment as u32, doc },
            },
            score: self.scores.as_ref().map(|scores| score_of(scores, segment, doc)),
            carried: Box::default(),
        };
        let hits: Vec<Hit> = top.kept.clone().into_sorted_vec().into_iter().map(hit).collect();
        let max_score = top.max_score.or(hits.first().and_then(|hit| hit.score)).filter(|_| self.tracks_max_score);
        Ok(State::Hits(Box::new(TopHits { total: self.totals.get(bucket), max_score, hits, window: self.window })))
    }
}

/// The first place from `start` whose grade lies between `floor` and the bar of its bucket.
fn next_contender(grades: &[i64], buckets: Ids, bars: &[i64], floor: i64, start: usize) -> Option<usize> {
    let (mut grades, contends) = (grades[start..].iter(), |grade: i64, bar: i64| grade <= bar && grade >= floor);
    let skipped = match buckets {
        Ids::One(bucket) => grades.position(|&grade| contends(grade, bars[bucket as usize])),
        Ids::Each(buckets) => {
            grades.zip(&buckets[start..]).position(|(&grade, &id)| contends(grade, bars[id as usize]))
        }
    };
    skipped.map(|skipped| start + skipped)
}
