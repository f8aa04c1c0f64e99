//! Moves between nested objects and the documents that hold them. An object lies before its holder.

use std::ops::Range;

use shardfold_agg_core::data::DocSet;
use shardfold_model::Result;

use super::SegmentRun;
use super::sets::{self, Gather};
use crate::search::plan::Plan;
use crate::snapshot::has_bit;

impl<'a> SegmentRun<'a> {
    /// The documents of `within` that hold a matching object of `path`.
    pub(super) fn holders(self, path: &'a str, plan: &Plan, within: DocSet) -> Result<DocSet> {
        let Some(level) = self.level_bits(self.level)? else { return Ok(DocSet::EMPTY) };
        let span = sets::span(&within);
        let mut holders = Gather::new(0..self.segment.max_doc());
        let objects = self.objects(path, plan, span)?;
        sets::for_each(&objects, |object| holders.extend(next_bit(level, object).as_slice()));
        Ok(sets::intersect(within, holders.finish()))
    }

    /// The matching objects of `path` that lie in `span`, or that its first document holds.
    pub(super) fn objects(self, path: &'a str, plan: &Plan, span: Range<u32>) -> Result<DocSet> {
        let Some(level) = self.level_bits(self.level)? else { return Ok(DocSet::EMPTY) };
        let start = (0..span.start).rfind(|&doc| has_bit(level, doc)).map_or(0, |previous| previous + 1);
        self.at_level(Some(path)).matches_in(plan, start..span.end)
    }

    /// The objects of `within` whose top-level document matches.
    pub(super) fn inside(self, plan: &Plan, within: DocSet) -> Result<DocSet> {
        let Some(top_level) = self.level_bits(None)? else { return Ok(DocSet::EMPTY) };
        let documents = self.at_level(None).matches_in(plan, sets::span(&within).start..self.segment.max_doc())?;
        sets::retain(within, self.view.limits(), |object| {
            next_bit(top_level, object).is_some_and(|doc| documents.contains(doc))
        })
    }

    pub(super) fn at_level(self, level: Option<&'a str>) -> Self {
        Self { level, ..self }
    }

    pub(super) fn level_bits(self, level: Option<&str>) -> Result<Option<&'a [u64]>> {
        Ok(self.segment.nesting()?.and_then(|nesting| nesting.level(level)).map(|bits| &bits[..]))
    }
}

/// The first set bit at or after `doc`.
pub(super) fn next_bit(words: &[u64], doc: u32) -> Option<u32> {
    let first = doc as usize / 64;
    (first..words.len()).find_map(|place| {
        let word = if place == first { words[place] & u64::MAX << (doc % 64) } else { words[place] };
        (word != 0).then(|| place as u32 * 64 + word.trailing_zeros())
    })
}
