//! Operations on sets of documents, which keep ranges and lists wherever they can.

use std::ops::Range;

use shardfold_agg_core::data::{DocSet, Docs};
use shardfold_agg_core::limits::{Limits, Reservation};
use shardfold_model::Result;

/// A list is smaller than a bitset if it holds fewer than one document in this many.
const LIST_RATIO: usize = 32;

/// Collects documents that come in any order, as a list while they are few.
pub(super) struct Gather {
    list: Vec<u32>,
    /// In use once the list has overflowed.
    words: Vec<u64>,
    span: Range<u32>,
}

impl Gather {
    /// For documents that lie in `span`.
    pub fn new(span: Range<u32>) -> Self {
        Self { list: Vec::new(), words: Vec::new(), span }
    }

    pub fn extend(&mut self, docs: &[u32]) {
        // Sorting the list must stay cheaper than reading the bitset.
        if self.words.is_empty() && (self.list.len() + docs.len()) * LIST_RATIO * 8 <= self.span.len() {
            return self.list.extend_from_slice(docs);
        }
        if self.words.is_empty() {
            self.words = no_bits(self.span.end);
            set_bits(&mut self.words, &self.list);
        }
        set_bits(&mut self.words, docs);
    }

    pub fn finish(mut self) -> DocSet {
        if !self.words.is_empty() {
            return DocSet::Bits(self.words);
        }
        self.list.sort_unstable();
        self.list.dedup();
        DocSet::List(self.list)
    }
}

/// Charges `memory` for the list.
pub(in crate::search) fn to_list(docs: &DocSet, memory: &mut Reservation) -> Result<Vec<u32>> {
    memory.add(docs.len() * size_of::<u32>())?;
    Ok(listed(docs))
}

/// [`DocSet::span`], but quick over the long run of empty words that a time range leaves.
pub(super) fn span(docs: &DocSet) -> Range<u32> {
    let DocSet::Bits(words) = docs else { return docs.span() };
    let has_bits = |group: &[u64]| group.iter().fold(0, |all, word| all | word) != 0;
    let Some(group) = words.chunks(16).position(has_bits) else { return 0..0 };
    let first = (group * 16..).find(|&place| words[place] != 0).unwrap_or(0);
    let last = words.iter().rposition(|&word| word != 0).unwrap_or(first);
    first as u32 * 64 + words[first].trailing_zeros()..last as u32 * 64 + 64 - words[last].leading_zeros()
}

pub(super) fn for_each(docs: &DocSet, mut visit: impl FnMut(u32)) {
    for_each_block(docs, |block| match block {
        Docs::Range { start, end } => (start..end).for_each(&mut visit),
        Docs::List(list) => list.iter().copied().for_each(&mut visit),
    });
}

/// The form in which the engine reads `docs` fastest.
pub(super) fn compact(docs: DocSet) -> DocSet {
    let span = span(&docs);
    match docs.len() {
        len if len == span.len() => DocSet::Range(span),
        len if len * LIST_RATIO < span.end as usize && matches!(docs, DocSet::Bits(_)) => DocSet::List(listed(&docs)),
        _ => docs,
    }
}

/// Asks `keep` about each document, in ascending order.
pub(super) fn retain(docs: DocSet, limits: &Limits, mut keep: impl FnMut(u32) -> bool) -> Result<DocSet> {
    let span = span(&docs);
    let mut kept =
        if matches!(docs, DocSet::List(_)) { DocSet::List(Vec::new()) } else { DocSet::Bits(no_bits(span.end)) };
    docs.for_each_block(span, |block| {
        match &mut kept {
            DocSet::List(list) => list.extend(block.iter().filter(|&doc| keep(doc))),
            DocSet::Bits(words) => {
                block.iter().for_each(|doc| words[doc as usize / 64] |= u64::from(keep(doc)) << (doc % 64))
            }
            DocSet::Range(_) => {}
        }
        limits.check()
    })?;
    Ok(kept)
}

/// Keeps the documents whose bit is set in `mask`.
pub(super) fn mask(docs: DocSet, mask: &[u64]) -> DocSet {
    if let DocSet::List(mut list) = docs {
        list.retain(|&doc| mask.get(doc as usize / 64).is_some_and(|word| word >> (doc % 64) & 1 == 1));
        return DocSet::List(list);
    }
    let mut words = into_words(docs);
    words.truncate(mask.len());
    words.iter_mut().zip(mask).for_each(|(word, mask)| *word &= mask);
    DocSet::Bits(words)
}

pub(super) fn intersect(a: DocSet, b: DocSet) -> DocSet {
    match (a, b) {
        (docs, DocSet::Range(range)) | (DocSet::Range(range), docs) => clip(docs, range),
        (docs, DocSet::Bits(words)) | (DocSet::Bits(words), docs) => mask(docs, &words),
        (DocSet::List(a), DocSet::List(b)) => DocSet::List(sift(a, &b, true)),
    }
}

/// `removed` must be a part of `docs`.
pub(super) fn subtract(docs: DocSet, removed: DocSet) -> DocSet {
    match (docs, removed) {
        (docs, removed) if span(&removed).is_empty() => docs,
        (DocSet::Range(all), DocSet::Range(removed)) if removed.start == all.start => {
            DocSet::Range(removed.end..all.end)
        }
        (DocSet::Range(all), DocSet::Range(removed)) if removed.end == all.end => {
            DocSet::Range(all.start..removed.start)
        }
        (DocSet::List(list), removed) => DocSet::List(sift(list, &listed(&removed), false)),
        (docs, removed) => {
            let mut words = into_words(docs);
            words.iter_mut().zip(into_words(removed)).for_each(|(word, removed)| *word &= !removed);
            DocSet::Bits(words)
        }
    }
}

pub(super) fn unite(a: DocSet, b: DocSet) -> DocSet {
    match (a, b) {
        (docs, DocSet::Range(none)) | (DocSet::Range(none), docs) if none.is_empty() => docs,
        (DocSet::Range(a), DocSet::Range(b)) if a.start <= b.end && b.start <= a.end => {
            DocSet::Range(a.start.min(b.start)..a.end.max(b.end))
        }
        (DocSet::List(mut a), DocSet::List(b))
            if (a.len() + b.len()) * LIST_RATIO * 8 <= a.last().max(b.last()).map_or(0, |&last| last as usize) =>
        {
            a.extend(b);
            // The stable sort merges the two runs.
            a.sort();
            a.dedup();
            DocSet::List(a)
        }
        (docs, DocSet::List(list)) | (DocSet::List(list), docs) => {
            let mut words = into_words(docs);
            words.resize(words.len().max(list.last().map_or(0, |&last| last as usize / 64 + 1)), 0);
            set_bits(&mut words, &list);
            DocSet::Bits(words)
        }
        (a, b) => {
            let (mut words, other) = (into_words(a), into_words(b));
            words.resize(words.len().max(other.len()), 0);
            words.iter_mut().zip(other).for_each(|(word, other)| *word |= other);
            DocSet::Bits(words)
        }
    }
}

pub(super) fn into_words(docs: DocSet) -> Vec<u64> {
    match docs {
        DocSet::Bits(words) => words,
        DocSet::Range(range) => {
            let mut words = vec![u64::MAX; range.end.div_ceil(64) as usize];
            clip_words(&mut words, range);
            words
        }
        DocSet::List(list) => {
            let mut words = no_bits(list.last().map_or(0, |last| last + 1));
            set_bits(&mut words, &list);
            words
        }
    }
}

fn clip(docs: DocSet, range: Range<u32>) -> DocSet {
    match docs {
        DocSet::Range(docs) => {
            let start = docs.start.max(range.start);
            DocSet::Range(start..docs.end.min(range.end).max(start))
        }
        DocSet::List(mut list) => {
            list.truncate(list.partition_point(|&doc| doc < range.end));
            list.drain(..list.partition_point(|&doc| doc < range.start));
            DocSet::List(list)
        }
        DocSet::Bits(mut words) => {
            clip_words(&mut words, range);
            DocSet::Bits(words)
        }
    }
}

fn clip_words(words: &mut Vec<u64>, range: Range<u32>) {
    words.truncate(range.end.div_ceil(64) as usize);
    let first = words.len().min(range.start as usize / 64);
    words[..first].fill(0);
    if let Some(word) = words.get_mut(first) {
        *word &= u64::MAX << (range.start % 64);
    }
    if let Some(word) = words.get_mut(range.end as usize / 64) {
        *word &= !(u64::MAX << (range.end % 64));
    }
}

/// Keeps the documents that are in `others`, or those that are not.
fn sift(mut docs: Vec<u32>, others: &[u32], keeps_shared: bool) -> Vec<u32> {
    let mut others = others.iter().peekable();
    docs.retain(|doc| {
        while others.next_if(|other| *other < doc).is_some() {}
        (others.peek() == Some(&doc)) == keeps_shared
    });
    docs
}

fn listed(docs: &DocSet) -> Vec<u32> {
    let mut list = Vec::with_capacity(docs.len());
    for_each_block(docs, |block| match block {
        Docs::Range { start, end } => list.extend(start..end),
        Docs::List(block) => list.extend_from_slice(block),
    });
    list
}

fn for_each_block(docs: &DocSet, mut visit: impl FnMut(Docs)) {
    let visited = docs.for_each_block(span(docs), |block| {
        visit(block);
        Ok(())
    });
    debug_assert!(visited.is_ok());
}

fn no_bits(docs: u32) -> Vec<u64> {
    vec![0; docs.div_ceil(64) as usize]
}

fn set_bits(words: &mut [u64], docs: &[u32]) {
    docs.iter().for_each(|&doc| words[doc as usize / 64] |= 1 << (doc % 64));
}
