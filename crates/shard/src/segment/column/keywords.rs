//! The terms of a keyword column, and the documents that have each.
//!
//! One sorted dictionary serves the column, whose values are its ordinals, and the postings.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use shardfold_agg_core::data::counts_to_starts;
use shardfold_model::Result;
use tantivy::columnar::Dictionary;

use super::Output;
use super::numbers::{Numbers, NumbersLayout};
use crate::segment::pages::Part;

/// Finding one term reads half a block.
const DICTIONARY_BLOCK_BYTES: usize = 512;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct KeywordsLayout {
    dictionary: Range<usize>,
    starts: NumbersLayout,
    docs: NumbersLayout,
}

pub struct Keywords<'a> {
    pub dictionary: Dictionary,
    /// Where each term's documents start in `docs`, and then the end.
    pub(in crate::segment) starts: Numbers<'a>,
    pub(in crate::segment) docs: Numbers<'a>,
}

/// Takes distinct terms in order, and gives each its ordinal.
pub(crate) type AddTerm<'a> = &'a mut dyn FnMut(&[u8]) -> Result<u32>;

/// A dictionary that awaits its column.
pub(crate) struct WrittenTerms {
    bytes: Range<usize>,
    len: u32,
}

impl WrittenTerms {
    pub(super) fn write(feed: impl FnOnce(AddTerm) -> Result<()>, output: &mut Output) -> Result<Self> {
        let (start, mut len) = (output.len, 0);
        let mut dictionary = <Dictionary>::builder(&mut *output)?;
        dictionary.set_block_len(DICTIONARY_BLOCK_BYTES);
        feed(&mut |term| {
            dictionary.insert(term, &())?;
            len += 1;
            Ok(len - 1)
        })?;
        dictionary.finish()?;
        Ok(Self { bytes: start..output.len, len })
    }
}

impl KeywordsLayout {
    /// The postings are the column turned around by a counting sort. Without `owners`, rows are documents.
    pub fn write(terms: WrittenTerms, owners: Option<&[u32]>, ordinals: &[i64], output: &mut Output) -> Result<Self> {
        let mut next = vec![0_u32; terms.len as usize + 1];
        ordinals.iter().for_each(|&ordinal| next[ordinal as usize] += 1);
        counts_to_starts(&mut next);
        let starts = NumbersLayout::write(&next, output)?;
        let mut docs = vec![0; ordinals.len()];
        for (row, &ordinal) in ordinals.iter().enumerate() {
            let slot = &mut next[ordinal as usize];
            docs[*slot as usize] = owners.map_or(row as u32, |owners| owners[row]);
            *slot += 1;
        }
        Ok(Self { dictionary: terms.bytes, starts, docs: NumbersLayout::write(&docs, output)? })
    }

    pub fn open<'a>(&'a self, part: &'a Part) -> Result<Keywords<'a>> {
        let dictionary = Dictionary::open(part.slice(self.dictionary.clone()))?;
        Ok(Keywords { dictionary, starts: self.starts.open(part), docs: self.docs.open(part) })
    }
}

impl Keywords<'_> {
    pub fn term(&self, ordinal: i64) -> Result<Vec<u8>> {
        let mut term = Vec::new();
        self.dictionary.ord_to_term(ordinal.cast_unsigned(), &mut term)?;
        Ok(term)
    }
}
