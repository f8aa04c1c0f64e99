//! Runs a plan on one segment. Every step narrows a set of documents, so the cheap and selective ones go first.

mod nested;
mod phrase;
mod postings;
mod scan;
mod score;
mod sets;

use std::ops::Range;

use shardfold_agg_core::data::DocSet;
use shardfold_model::Result;
use shardfold_model::mapping::{Field, FieldType};
use shardfold_model::value::StoredKind;

use super::plan::{Joined, Plan, TermSet, ValueTest};
use super::view::ShardView;
use crate::schema::column_name;
use crate::segment::Segment;
pub(super) use score::{Scorer, Tally};
pub(super) use sets::to_list;

/// A term is rare if fewer than one document in this many has it.
const RARE_TERM_RATIO: u32 = 16;
/// How many sets of documents a step may hold besides those of the steps within it.
const SETS_PER_STEP: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct SegmentRun<'a> {
    view: &'a ShardView,
    place: usize,
    segment: &'a Segment,
    /// The path of the nested objects that are being matched.
    level: Option<&'a str>,
}

/// One of the conditions of a conjunction.
enum Step<'a> {
    Require(&'a Plan),
    AtLeast(usize, &'a [Plan]),
    Exclude(&'a Plan),
}

/// The order in which steps run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    BinarySearch,
    RareTerm {
        docs: u32,
    },
    ColumnScan,
    CommonTerm {
        docs: u32,
    },
    SeveralPasses,
    PerDocument,
    /// Last, so that the other conditions keep it from documents on which it would fail.
    Script,
}

impl<'a> SegmentRun<'a> {
    pub fn new(view: &'a ShardView, place: usize, level: Option<&'a str>) -> Self {
        Self { view, place, segment: &view.segments()[place].segment, level }
    }

    /// The live documents of the level that match.
    pub fn matches(self, plan: &Plan) -> Result<DocSet> {
        self.matches_in(plan, 0..self.segment.max_doc()).map(sets::compact)
    }

    fn matches_in(self, plan: &Plan, docs: Range<u32>) -> Result<DocSet> {
        self.eligible(self.filter(plan, DocSet::Range(docs))?)
    }

    /// Leaves out deleted documents and those of other levels.
    fn eligible(self, mut docs: DocSet) -> Result<DocSet> {
        if let Some(live) = &self.view.segments()[self.place].live {
            docs = sets::mask(docs, live);
        }
        Ok(match self.segment.nesting()? {
            Some(nesting) => nesting.level(self.level).map_or(DocSet::EMPTY, |level| sets::mask(docs, level)),
            None if self.level.is_some() => DocSet::EMPTY,
            None => docs,
        })
    }

    /// The documents of `within` that match, among which may be some that are not [eligible](Self::eligible).
    fn filter(self, plan: &Plan, within: DocSet) -> Result<DocSet> {
        if sets::span(&within).is_empty() {
            return Ok(DocSet::EMPTY);
        }
        self.view.limits().check()?;
        match plan {
            Plan::All => Ok(within),
            Plan::None => Ok(DocSet::EMPTY),
            Plan::Exists(field) => self.exists(field, within),
            Plan::Values { field, test } => self.values(field, test, within),
            Plan::Term { field, term } => self.listed_terms(field, std::slice::from_ref(term), within),
            Plan::Terms { field, terms } => self.terms(field, terms, within),
            Plan::Phrase(phrase) => self.phrase(phrase, within),
            Plan::Constant(plan) | Plan::Boost { plan, .. } => self.filter(plan, within),
            Plan::Bool(_) | Plan::DisMax { .. } => self.conjunction(plan, within),
            Plan::Nested { path, plan, .. } => self.holders(path, plan, within),
            Plan::Inside(plan) => self.inside(plan, within),
            Plan::Joined(joined) => self.joined(joined, within),
            // A script may fail on a document that is deleted or of another level.
            Plan::Script(script) => script.matches(self.place, &self.eligible(within)?, self.view.limits()),
        }
    }

    fn conjunction(self, plan: &Plan, mut docs: DocSet) -> Result<DocSet> {
        let _memory = self.view.reserve(SETS_PER_STEP * docs.heap_bytes().max(self.segment.max_doc() as usize / 8))?;
        let mut steps = Vec::new();
        flatten(plan, &mut steps);
        steps.sort_by_cached_key(|step| self.cost(step));
        for step in steps {
            docs = match step {
                Step::Require(plan) => self.filter(plan, docs)?,
                Step::AtLeast(minimum, plans) => self.at_least(minimum, plans, docs)?,
                Step::Exclude(plan) => {
                    let excluded = self.filter(plan, docs.clone())?;
                    sets::subtract(docs, excluded)
                }
            };
        }
        Ok(docs)
    }

    fn at_least(self, minimum: usize, plans: &[Plan], within: DocSet) -> Result<DocSet> {
        let mut matches = plans.iter().map(|plan| self.filter(plan, within.clone()));
        if minimum == 1 {
            return matches.try_fold(DocSet::EMPTY, |union, docs| Ok(sets::unite(union, docs?)));
        }
        let span = sets::span(&within);
        let (mut counts, mut memory) = (Vec::new(), self.view.limits().reservation());
        memory.grow(&mut counts, span.len(), 0_u16)?;
        for docs in matches {
            sets::for_each(&docs?, |doc| counts[(doc - span.start) as usize] += 1);
        }
        sets::retain(within, self.view.limits(), |doc| usize::from(counts[(doc - span.start) as usize]) >= minimum)
    }

    fn exists(self, field: &Field, within: DocSet) -> Result<DocSet> {
        let column = match self.cached_column(field) {
            Some((column, _)) => Some(column),
            None if field.field_type.stored_kind() == StoredKind::Text => {
                self.view.columns.load_one(&without_terms(field), self.place)?
            }
            None => self.view.columns.load_one(field, self.place)?,
        };
        Ok(column.map_or(DocSet::EMPTY, |column| scan::has_value(&column, within)))
    }

    fn values(self, field: &Field, test: &ValueTest, within: DocSet) -> Result<DocSet> {
        // The bounds of a column often settle it without decoding, above all for a range of times.
        if let (ValueTest::Ints(ranges), Some(stored)) = (test, self.segment.column(&column_name(&field.path))) {
            let (min, max) = (stored.values().min(), stored.values().max());
            match scan::overlapping(ranges, min..=max) {
                [] => return Ok(DocSet::EMPTY),
                [range] if range.contains(&min) && range.contains(&max) && stored.owners().is_none() => {
                    return Ok(within);
                }
                _ => {}
            }
        }
        let column = self.view.columns.load_one(field, self.place)?;
        column.map_or(Ok(DocSet::EMPTY), |column| scan::test(&column, test, within, self.view.limits()))
    }

    fn joined(self, joined: &Joined, within: DocSet) -> Result<DocSet> {
        let Some(keys) = self.view.columns.load_one(&joined.key, self.place)? else { return Ok(DocSet::EMPTY) };
        scan::any_int(&keys, within, self.view.limits(), |key| {
            joined.found.get(key as usize).is_some_and(Option::is_some)
        })
    }

    fn cost(self, step: &Step) -> Cost {
        let (plan, is_excluded) = match step {
            Step::Require(plan) => (plan, false),
            Step::Exclude(plan) => (plan, true),
            Step::AtLeast(..) => return Cost::SeveralPasses,
        };
        let of_terms = |field, terms: &[String]| {
            // A failure to read shows when the step runs.
            let docs = terms.iter().map(|term| postings::doc_freq(self.segment, field, term).unwrap_or(0));
            match docs.fold(0, u32::saturating_add) {
                docs if docs < self.segment.max_doc() / RARE_TERM_RATIO => Cost::RareTerm { docs },
                docs => Cost::CommonTerm { docs },
            }
        };
        match plan {
            Plan::Script(_) => Cost::Script,
            Plan::Phrase(_) | Plan::Nested { .. } | Plan::Joined(_) => Cost::PerDocument,
            Plan::Values { test: ValueTest::InBox(_) | ValueTest::Near { .. }, .. } => Cost::PerDocument,
            _ if is_excluded => Cost::SeveralPasses,
            Plan::All | Plan::None => Cost::BinarySearch,
            Plan::Values { field, .. } if self.is_time(field) => Cost::BinarySearch,
            Plan::Values { .. } | Plan::Exists(_) => Cost::ColumnScan,
            Plan::Term { field, term } => of_terms(field, std::slice::from_ref(term)),
            Plan::Terms { field, terms: TermSet::Listed(terms) } if terms.len() <= scan::MAX_PASSES => {
                of_terms(field, terms)
            }
            _ => Cost::SeveralPasses,
        }
    }

    fn is_time(self, field: &Field) -> bool {
        self.view.index.time_field.as_ref() == Some(&field.path)
    }
}

/// Lists the conditions that a match must meet, however deep in conjunctions they lie.
fn flatten<'a>(plan: &'a Plan, steps: &mut Vec<Step<'a>>) {
    let (minimum, optional) = match plan {
        Plan::Constant(plan) | Plan::Boost { plan, .. } => return flatten(plan, steps),
        Plan::DisMax { plans, .. } => (1, plans),
        Plan::Bool(clauses) => {
            clauses.must.iter().chain(&clauses.filter).for_each(|plan| flatten(plan, steps));
            steps.extend(clauses.must_not.iter().map(Step::Exclude));
            (clauses.minimum, &clauses.should)
        }
        _ => return steps.push(Step::Require(plan)),
    };
    if minimum == optional.len() {
        optional.iter().for_each(|plan| flatten(plan, steps));
    } else if minimum > 0 {
        steps.push(Step::AtLeast(minimum, optional));
    }
}

/// Names the column as it is stored, which needs no dictionary: for text, each document's number of words.
fn without_terms(field: &Field) -> Field {
    Field::new(&field.path, FieldType::Long)
}
