//! Finds the documents that have certain terms: from the inverted index, or from a cached column where that is faster.

use std::ops::{Bound, Range};
use std::sync::Arc;

use shardfold_agg_core::data::{Column, DocSet, Terms};
use shardfold_model::Result;
use shardfold_model::mapping::{Field, FieldType};
use tantivy::InvertedIndexReader;
use tantivy::postings::{SegmentPostings, TermInfo};
use tantivy::schema::IndexRecordOption;

use super::sets::{self, Gather};
use super::{SegmentRun, scan};
use crate::search::plan::TermSet;
use crate::segment::Segment;
use crate::{schema, storage_error};

/// About how many values of a column are scanned in the time that it takes to read one posting.
const VALUES_PER_POSTING: usize = 12;
/// About how many postings are read in the time that it takes to seek to a document.
const POSTINGS_PER_SEEK: usize = 16;
/// About how many documents are tested in the time that it takes to open the postings of a term.
const DOCS_PER_TERM: usize = 64;
/// One term's documents are copied into a list if fewer than one document in this many has it.
const LIST_RATIO: usize = 12;
const TERMS_PER_CHECK: usize = 1024;

/// The terms of one field in one segment.
pub(super) struct Postings {
    reader: Arc<InvertedIndexReader>,
    prefix: Vec<u8>,
}

pub(super) fn doc_freq(segment: &Segment, field: &Field, term: &str) -> Result<u32> {
    Ok(Postings::open(segment, field)?.find(term)?.map_or(0, |info| info.doc_freq))
}

impl SegmentRun<'_> {
    pub(super) fn listed_terms(self, field: &Field, terms: &[String], within: DocSet) -> Result<DocSet> {
        let postings = Postings::open(self.segment, field)?;
        let mut infos = Vec::new();
        for batch in terms.chunks(TERMS_PER_CHECK) {
            self.view.limits().check()?;
            for term in batch {
                infos.extend(postings.find(term)?);
            }
        }
        let span = sets::span(&within);
        let total: u64 = infos.iter().map(|info| u64::from(info.doc_freq)).sum();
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
        let found = match (&infos[..], &within) {
            ([info], DocSet::List(docs)) if docs.len() * POSTINGS_PER_SEEK < expected => {
                let mut blocks = postings.reader.read_block_postings_from_terminfo(info, IndexRecordOption::Basic)?;
                return sets::retain(within, self.view.limits(), |doc| {
                    let place = blocks.seek(doc);
                    blocks.docs().get(place) == Some(&doc)
                });
            }
            ([info], _) if total as usize * LIST_RATIO < self.segment.max_doc() as usize => {
                let mut docs = Vec::with_capacity(expected + expected / 8);
                postings.read(info, &span, |block| docs.extend_from_slice(block))?;
                DocSet::List(docs)
            }
            _ => {
                let mut docs = Gather::new(span.clone());
                for info in &infos {
                    self.view.limits().check()?;
                    postings.read(info, &span, |block| docs.extend(block))?;
                }
                docs.finish()
            }
        };
        Ok(sets::intersect(within, found))
    }

    pub(super) fn terms(self, field: &Field, terms: &TermSet, within: DocSet) -> Result<DocSet> {
        let postings = Postings::open(self.segment, field)?;
        let keys = match terms {
            TermSet::Listed(terms) => return self.listed_terms(field, terms, within),
            TermSet::Fitting { prefix, .. } => postings.key(prefix)..postings.key_after(prefix),
            TermSet::Between(lower, upper) => {
                let first = if let Bound::Included(term) | Bound::Excluded(term) = lower { term } else { "" };
                let last = if let Bound::Included(term) | Bound::Excluded(term) = upper { term } else { "" };
                postings.key(first)..postings.key_after(last)
            }
        };
        let (span, cached) = (sets::span(&within), self.cached_column(field));
        // Once the index has cost as much as the column would, the column takes over.
        let mut patience = within.len() / DOCS_PER_TERM;
        let mut stream = postings.reader.terms().range().ge(&keys.start).lt(&keys.end).into_stream()?;
        let mut docs = Gather::new(span.clone());
        while let Some((key, info)) = stream.next() {
            if let (0, Some((column, known))) = (patience, &cached) {
                return self.test_column(column, known, terms, within);
            }
            patience = patience.saturating_sub(1);
            self.view.limits().check()?;
            if terms.contains(str::from_utf8(&key[postings.prefix.len()..]).map_err(storage_error)?) {
                postings.read(info, &span, |block| docs.extend(block))?;
            }
        }
        Ok(sets::intersect(within, docs.finish()))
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

impl Postings {
    pub fn open(segment: &Segment, field: &Field) -> Result<Self> {
        let postings = schema::postings_field(field).unwrap_or(schema::KEYWORDS);
        let reader = segment.reader().inverted_index(postings).map_err(storage_error)?;
        Ok(Self { reader, prefix: schema::term_prefix(&field.path) })
    }

    /// The documents of a term, for reading one by one with `detail`.
    pub fn cursor(&self, term: &str, detail: IndexRecordOption) -> Result<SegmentPostings> {
        let Some(info) = self.find(term)? else { return Ok(SegmentPostings::empty()) };
        Ok(self.reader.read_postings_from_terminfo(&info, detail)?)
    }

    fn find(&self, term: &str) -> Result<Option<TermInfo>> {
        Ok(self.reader.terms().get(self.key(term))?)
    }

    fn key(&self, term: &str) -> Vec<u8> {
        [&self.prefix, term.as_bytes()].concat()
    }

    /// A key above those of all the terms that start with `prefix`, since no UTF-8 holds the byte 255.
    fn key_after(&self, prefix: &str) -> Vec<u8> {
        [&self.prefix, prefix.as_bytes(), &[u8::MAX]].concat()
    }

    /// Visits a term's documents inside `span`, in ascending blocks.
    fn read(&self, info: &TermInfo, span: &Range<u32>, mut visit: impl FnMut(&[u32])) -> Result<()> {
        let mut blocks = self.reader.read_block_postings_from_terminfo(info, IndexRecordOption::Basic)?;
        let mut first = blocks.seek(span.start);
        while let Some(block @ [.., last]) = blocks.docs().get(first..) {
            if *last >= span.end {
                visit(&block[..block.partition_point(|&doc| doc < span.end)]);
                break;
            }
            visit(block);
            blocks.advance();
            first = 0;
        }
        Ok(())
    }
}
