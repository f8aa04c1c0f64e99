//! Finds the documents that have certain terms: from the inverted index, or from a cached column where that is faster.

use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use shardfold_agg_core::data::{Column, DocSet, Terms};
use shardfold_model::Result;
use shardfold_model::mapping::{Field, FieldType};

use super::sets::{self, Gather};
use super::{SegmentRun, scan};
use crate::search::plan::TermSet;
use crate::segment::{Postings, Segment};

/// About how many values of a column are scanned in the time that it takes to read one posting.
const VALUES_PER_POSTING: usize = 12;
/// About how many postings are read in the time that it takes to seek to a document.
const POSTINGS_PER_SEEK: usize = 16;
/// About how many documents are tested in the time that it takes to open the postings of a term.
const DOCS_PER_TERM: usize = 64;
/// One term's documents are copied into a list if fewer than one document in this many has it.
const LIST_RATIO: usize = 12;
const TERMS_PER_CHECK: usize = 1024;

pub(super) fn doc_freq(segment: &Segment, field: &Field, term: &str) -> Result<u32> {
    Ok(Postings::open(segment, field)?.find(term)?.map_or(0, |docs| docs.doc_freq()))
}

impl SegmentRun<'_> {
    pub(super) fn listed_terms(self, field: &Field, terms: &[String], within: DocSet) -> Result<DocSet> {
        let postings = Postings::open(self.segment, field)?;
        let mut lists = Vec::new();
        for batch in terms.chunks(TERMS_PER_CHECK) {
            self.view.limits().check()?;
            for term in batch {
                lists.extend(postings.find(term)?);
            }
        }
        let span = sets::span(&within);
        let total: u64 = lists.iter().map(|list| u64::from(list.doc_freq())).sum();
        let expected = (total.saturating_mul(span.len() as u64) / u64::from(self.segment.max_doc())) as usize;
        let scan_cost = match &within {
            DocSet::List(docs) => docs.len(),
            _ => span.len() * terms.len().min(VALUES_PER_POSTING) / VALUES_PER_POSTING,
        };
        if scan_cost < expected
            && let Some((column, known)) = self.cached_column(field).filter(|(column, _)| column.sparse.is_none())
        {
            let mut ordinals: Vec<i64> = terms.iter().filter_map(|term| known.ordinal(term)).map(i64::from).collect();
            ordinals.sort_unstable();
            let ranges: Vec<_> = ordinals.into_iter().map(|ordinal| ordinal..=ordinal).collect();
            return scan::ints(&column, &ranges, within, self.view.limits());
        }
        let found = match (&lists[..], &within) {
            ([list], DocSet::List(docs)) if docs.len() * POSTINGS_PER_SEEK < expected => {
                let mut seeker = list.seeker()?;
                return sets::retain(within, self.view.limits(), |doc| seeker.contains(doc));
            }
            ([list], _) if total as usize * LIST_RATIO < self.segment.max_doc() as usize => {
                let mut docs = Vec::with_capacity(expected + expected / 8);
                list.read(&span, |block| docs.extend_from_slice(block))?;
                DocSet::List(docs)
            }
            _ => {
                let mut docs = Gather::new(span.clone());
                for list in &lists {
                    self.view.limits().check()?;
                    list.read(&span, |block| docs.extend(block))?;
                }
                docs.finish()
            }
        };
        Ok(sets::intersect(within, found))
    }

    pub(super) fn terms(self, field: &Field, terms: &TermSet, within: DocSet) -> Result<DocSet> {
        let (first, last) = match terms {
            TermSet::Listed(terms) => return self.listed_terms(field, terms, within),
            TermSet::Fitting { prefix, .. } => (prefix.as_str(), prefix.as_str()),
            TermSet::Between(lower, upper) => [lower, upper]
                .map(|bound| if let Bound::Included(term) | Bound::Excluded(term) = bound { term.as_str() } else { "" })
                .into(),
        };
        let copy = terms.for_one_scan();
        let terms = copy.as_ref().unwrap_or(terms);
        let (span, cached) = (sets::span(&within), self.cached_column(field));
        // Once the index has cost as much as the column would, the column takes over.
        let mut patience = within.len() / DOCS_PER_TERM;
        let mut docs = Gather::new(span.clone());
        let flow = Postings::open(self.segment, field)?.for_each_term(first, last, |term, list| {
            if patience == 0 && cached.is_some() {
                return Ok(ControlFlow::Break(()));
            }
            patience = patience.saturating_sub(1);
            self.view.limits().check()?;
            if terms.contains(term) {
                list.read(&span, |block| docs.extend(block))?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        match cached.filter(|_| flow.is_break()) {
            Some((column, known)) => self.test_column(&column, &known, terms, within),
            None => Ok(sets::intersect(within, docs.finish())),
        }
    }

    fn test_column(self, column: &Column, known: &Terms, terms: &TermSet, within: DocSet) -> Result<DocSet> {
        let (mut verdicts, mut memory) = (Vec::new(), self.view.limits().reservation());
        memory.grow(&mut verdicts, known.len() as usize, None)?;
        scan::any_int(column, within, self.view.limits(), |ordinal| {
            *verdicts[ordinal as usize].get_or_insert_with(|| terms.contains(known.term(ordinal as u32)))
        })
    }

    pub(super) fn cached_column(self, field: &Field) -> Option<(Arc<Column>, Terms)> {
        (field.field_type != FieldType::Text).then(|| self.view.columns.if_cached(field, self.place)).flatten()
    }
}
