//! Relevance: BM25 for terms and phrases, from the statistics of the whole shard, and one for the rest.

use hashbrown::HashMap;
use shardfold_agg_core::data::{BLOCK_LEN, DocSet};
use shardfold_model::Result;
use shardfold_model::mapping::Field;
use shardfold_model::query::ScoreMode;
use tantivy::DocSet as _;
use tantivy::postings::Postings as _;
use tantivy::schema::IndexRecordOption;

use super::nested::next_bit;
use super::phrase::PhraseCursor;
use super::postings::doc_freq;
use super::{SegmentRun, to_list, without_terms};
use crate::search::plan::Plan;
use crate::search::view::ShardView;
use crate::segment::Postings;

/// How soon repeats of a term stop adding to its score.
const K1: f32 = 1.2;
/// How much a long text is marked down.
const B: f32 = 0.75;

pub(in crate::search) struct Scorer<'a> {
    view: &'a ShardView,
    fields: HashMap<&'a str, FieldStatistics>,
    rarities: HashMap<(&'a str, &'a str), f32>,
}

#[derive(Clone, Copy)]
struct FieldStatistics {
    docs: f32,
    mean_length: f32,
}

/// Makes one score of those of related documents.
#[derive(Clone, Copy, Default)]
pub(in crate::search) struct Tally {
    pub count: u32,
    score: f32,
}

impl<'a> Scorer<'a> {
    pub fn new(view: &'a ShardView) -> Self {
        Self { view, fields: HashMap::new(), rarities: HashMap::new() }
    }

    /// The score of each of `docs`, which ascend and all match.
    pub fn scores(&mut self, run: SegmentRun<'a>, plan: &'a Plan, docs: &[u32]) -> Result<Vec<f32>> {
        let _memory = self.view.reserve(2 * size_of_val(docs))?;
        let constant = plan.constant_score();
        let mut scores = vec![constant.unwrap_or(0.0); docs.len()];
        let (Some(&first), Some(&last), None) = (docs.first(), docs.last(), constant) else { return Ok(scores) };
        match plan {
            Plan::Term { field, term } => {
                let mut postings = Postings::open(run.segment, field)?.cursor(term, IndexRecordOption::WithFreqs)?;
                let rarity = self.rarity(field, term)?;
                self.bm25(run, field, rarity, docs, &mut scores, |doc| {
                    postings.seek(doc);
                    postings.term_freq()
                })?;
            }
            Plan::Phrase(phrase) => {
                let mut cursor = PhraseCursor::open(run.segment, phrase)?;
                let rarity = phrase.words.iter().map(|word| self.rarity(&phrase.field, word)).sum::<Result<f32>>()?;
                self.bm25(run, &phrase.field, rarity, docs, &mut scores, |doc| cursor.occurrences(doc, u32::MAX))?;
            }
            Plan::Boost { plan, boost } => {
                scores = self.scores(run, plan, docs)?;
                scores.iter_mut().for_each(|score| *score *= boost);
            }
            Plan::Bool(clauses) => {
                for plan in &clauses.must {
                    scores.iter_mut().zip(self.scores(run, plan, docs)?).for_each(|(sum, score)| *sum += score);
                }
                for plan in &clauses.should {
                    self.where_matching(run, plan, docs, |place, score| scores[place] += score)?;
                }
            }
            Plan::DisMax { plans, tie_breaker } => {
                let mut best = vec![0.0_f32; docs.len()];
                for plan in plans {
                    self.where_matching(run, plan, docs, |place, score| {
                        scores[place] += score;
                        best[place] = best[place].max(score);
                    })?;
                }
                scores.iter_mut().zip(best).for_each(|(sum, best)| *sum = best + tie_breaker * (*sum - best));
            }
            Plan::Nested { path, plan, score_mode } => {
                let mut memory = self.view.limits().reservation();
                let objects = to_list(&run.objects(path, plan, first..last + 1)?, &mut memory)?;
                let level = run.level_bits(run.level)?.unwrap_or_default();
                let mut tallies = vec![Tally::default(); docs.len()];
                for (&object, score) in objects.iter().zip(self.scores(run.at_level(Some(path)), plan, &objects)?) {
                    if let Some(place) = next_bit(level, object).and_then(|holder| docs.binary_search(&holder).ok()) {
                        tallies[place].add(score, *score_mode);
                    }
                }
                scores = tallies.iter().map(|tally| tally.score(*score_mode)).collect();
            }
            Plan::Joined(joined) => {
                let Some(keys) = self.view.columns.load_one(&joined.key, run.place)? else { return Ok(scores) };
                for (score, &doc) in scores.iter_mut().zip(docs) {
                    *score = keys
                        .rows_of(doc)
                        .find_map(|row| *joined.found.get(keys.values.int(row) as usize)?)
                        .unwrap_or(0.0);
                }
            }
            _ => {}
        }
        Ok(scores)
    }

    /// Gives `visit` the place and score of each of `docs` that matches.
    fn where_matching(
        &mut self,
        run: SegmentRun<'a>,
        plan: &'a Plan,
        docs: &[u32],
        mut visit: impl FnMut(usize, f32),
    ) -> Result<()> {
        let mut memory = self.view.reserve(size_of_val(docs))?;
        let matching = to_list(&run.filter(plan, DocSet::List(docs.to_vec()))?, &mut memory)?;
        let mut places = 0..docs.len();
        for (&doc, score) in matching.iter().zip(self.scores(run, plan, &matching)?) {
            if let Some(place) = places.find(|&place| docs[place] == doc) {
                visit(place, score);
            }
        }
        Ok(())
    }

    fn bm25(
        &mut self,
        run: SegmentRun,
        field: &'a Field,
        rarity: f32,
        docs: &[u32],
        scores: &mut [f32],
        mut frequency: impl FnMut(u32) -> u32,
    ) -> Result<()> {
        let Some(lengths) = self.view.columns.load_one(&without_terms(field), run.place)? else { return Ok(()) };
        let mean_length = self.statistics(field)?.mean_length;
        for (docs, scores) in docs.chunks(BLOCK_LEN).zip(scores.chunks_mut(BLOCK_LEN)) {
            self.view.limits().check()?;
            for (&doc, score) in docs.iter().zip(scores) {
                let length: i64 = lengths.rows_of(doc).map(|row| lengths.values.int(row)).sum();
                let frequency = frequency(doc) as f32;
                *score = rarity * frequency / (frequency + K1 * (1.0 - B + B * length as f32 / mean_length));
            }
        }
        Ok(())
    }

    /// The inverse document frequency.
    fn rarity(&mut self, field: &'a Field, term: &'a str) -> Result<f32> {
        if let Some(&rarity) = self.rarities.get(&(field.path.as_str(), term)) {
            return Ok(rarity);
        }
        let counts =
            self.view.segments().iter().map(|view| doc_freq(&view.segment, field, term).map(|docs| docs as f32));
        let with_term = counts.sum::<Result<f32>>()?;
        let rarity = ((self.statistics(field)?.docs - with_term + 0.5) / (with_term + 0.5)).ln_1p();
        self.rarities.insert((&field.path, term), rarity);
        Ok(rarity)
    }

    fn statistics(&mut self, field: &'a Field) -> Result<FieldStatistics> {
        if let Some(&statistics) = self.fields.get(field.path.as_str()) {
            return Ok(statistics);
        }
        let (mut docs, mut words) = (0, 0);
        for place in 0..self.view.segments().len() {
            if let Some(lengths) = self.view.columns.load_one(&without_terms(field), place)? {
                docs += lengths.values.len();
                words += (0..lengths.values.len()).map(|row| lengths.values.int(row)).sum::<i64>();
            }
        }
        let statistics = FieldStatistics { docs: docs as f32, mean_length: words as f32 / docs as f32 };
        self.fields.insert(&field.path, statistics);
        Ok(statistics)
    }
}

impl Tally {
    pub fn add(&mut self, score: f32, mode: ScoreMode) {
        self.score = match mode {
            _ if self.count == 0 => score,
            ScoreMode::Min => self.score.min(score),
            ScoreMode::Max => self.score.max(score),
            ScoreMode::None | ScoreMode::Avg | ScoreMode::Sum => self.score + score,
        };
        self.count += 1;
    }

    pub fn score(self, mode: ScoreMode) -> f32 {
        if mode == ScoreMode::Avg { self.score / self.count as f32 } else { self.score }
    }
}
