//! Finds words next to each other.

use std::slice;

use shardfold_agg_core::data::DocSet;
use shardfold_model::Result;
use tantivy::DocSet as _;
use tantivy::postings::{Postings as _, SegmentPostings};
use tantivy::schema::IndexRecordOption;

use super::{SegmentRun, sets};
use crate::search::plan::Phrase;
use crate::segment::{Postings, Segment};

pub(super) struct PhraseCursor {
    words: Vec<Word>,
    slop: i64,
}

struct Word {
    postings: SegmentPostings,
    positions: Vec<u32>,
    /// The position that is being tried.
    next: usize,
    /// The nearest earlier place in the phrase that has the same word.
    repeats: Option<usize>,
}

impl SegmentRun<'_> {
    pub(super) fn phrase(self, phrase: &Phrase, within: DocSet) -> Result<DocSet> {
        let with_word = |docs, word| self.listed_terms(&phrase.field, slice::from_ref(word), docs);
        let candidates = phrase.words.iter().try_fold(within, with_word)?;
        let mut cursor = PhraseCursor::open(self.segment, phrase)?;
        sets::retain(candidates, self.view.limits(), |doc| cursor.occurrences(doc, 1) > 0)
    }
}

impl PhraseCursor {
    pub fn open(segment: &Segment, phrase: &Phrase) -> Result<Self> {
        let postings = Postings::open(segment, &phrase.field)?;
        let word = |(place, word): (usize, &String)| {
            Ok(Word {
                postings: postings.cursor(word, IndexRecordOption::WithFreqsAndPositions)?,
                positions: Vec::new(),
                next: 0,
                repeats: phrase.words[..place].iter().rposition(|earlier| earlier == word),
            })
        };
        Ok(Self { words: phrase.words.iter().enumerate().map(word).collect::<Result<_>>()?, slop: phrase.slop.into() })
    }

    /// How often, up to `enough`, the phrase is in `doc`, which has all of its words. Documents must ascend.
    pub fn occurrences(&mut self, doc: u32, enough: u32) -> u32 {
        for word in &mut self.words {
            word.postings.seek(doc);
            word.postings.positions(&mut word.positions);
            word.next = 0;
        }
        // Each word implies a position at which the phrase starts. They match if these lie within the slop.
        let mut count = 0;
        while count < enough {
            let (mut earliest, mut latest) = ((i64::MAX, 0), i64::MIN);
            for place in 0..self.words.len() {
                let first_free = self.words[place].repeats.map_or(0, |earlier| self.words[earlier].next + 1);
                let word = &mut self.words[place];
                word.next = word.next.max(first_free);
                let Some(&position) = word.positions.get(word.next) else { return count };
                let start = i64::from(position) - place as i64;
                (earliest, latest) = (earliest.min((start, place)), latest.max(start));
            }
            count += u32::from(latest - earliest.0 <= self.slop);
            self.words[earliest.1].next += 1;
        }
        count
    }
}
