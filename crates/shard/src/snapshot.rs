//! A shard's searchable documents at one moment.

use std::sync::Arc;

use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::StoredDocument;

use crate::segment::{IdHash, Segment};

/// Never changes. A shard hands out the same `Arc<Snapshot>` until a refresh or a merge replaces it.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    /// Roughly from the earliest times to the latest. None is empty.
    pub segments: Vec<SegmentView>,
}

#[derive(Debug, Clone)]
pub struct SegmentView {
    pub segment: Arc<Segment>,
    /// Bit `doc % 64` of word `doc / 64`, clear past the last document. `None` if nothing is deleted.
    /// A nested object is live exactly when its top-level document is.
    pub live: Option<Arc<Vec<u64>>>,
    /// The number of clear bits, nested objects included.
    pub deleted: u32,
}

impl Snapshot {
    /// The document or nested object at `(segment, doc)`.
    pub fn document(&self, segment: u32, doc: u32) -> Result<StoredDocument> {
        let view = self.segments.get(segment as usize).filter(|view| doc < view.segment.max_doc());
        view.ok_or_else(|| Error::internal(format!("segment {segment} has no document {doc}")))?.segment.document(doc)
    }

    /// What a read or a check has found in one of its segments.
    pub(crate) fn damage(&self) -> Option<&Error> {
        self.segments.iter().find_map(|view| view.segment.damage())
    }

    /// tantivy reports damage as just another failure to read.
    pub(crate) fn explain(&self, error: Error) -> Error {
        self.damage().filter(|_| error.kind == ErrorKind::Storage).cloned().unwrap_or(error)
    }

    /// The segment and the document of the live top-level document `id`.
    pub(crate) fn find(&self, id: &str) -> Result<Option<(usize, u32)>> {
        let hash = IdHash::of(id.as_bytes());
        for (place, view) in self.segments.iter().enumerate().rev() {
            if let Some(doc) = view.segment.find(id, hash)?.filter(|&doc| view.is_live(doc)) {
                return Ok(Some((place, doc)));
            }
        }
        Ok(None)
    }

    /// Puts `segments` in order, and drops those without a live document.
    pub(crate) fn new(mut segments: Vec<SegmentView>) -> Arc<Self> {
        segments.retain(|view| view.live_docs() > 0);
        segments.sort_by_key(|view| view.segment.times().map(|times| *times.start()));
        Arc::new(Self { segments })
    }
}

impl SegmentView {
    pub fn is_live(&self, doc: u32) -> bool {
        self.live.as_ref().is_none_or(|live| has_bit(live, doc))
    }

    pub fn live_docs(&self) -> u32 {
        self.segment.max_doc() - self.deleted
    }

    pub(crate) fn new(segment: Arc<Segment>) -> Self {
        Self { segment, live: None, deleted: 0 }
    }

    /// `doc` must be live. Other views of the segment keep it.
    pub(crate) fn delete(&mut self, doc: u32) {
        let live = self.live.get_or_insert_with(|| Arc::new(all_bits(self.segment.max_doc())));
        flip_bit(Arc::make_mut(live).as_mut_slice(), doc);
        self.deleted += 1;
    }

    pub(crate) fn deleted_docs(&self) -> impl Iterator<Item = u32> {
        let words = (0..).step_by(64).zip(self.live.iter().flat_map(|live| live.iter()));
        let gaps = words.filter(|(_, word)| **word != u64::MAX);
        gaps.flat_map(|(first, _)| first..self.segment.max_doc().min(first + 64)).filter(|&doc| !self.is_live(doc))
    }
}

pub(crate) fn has_bit(words: &[u64], doc: u32) -> bool {
    words[doc as usize / 64] >> (doc % 64) & 1 == 1
}

pub(crate) fn flip_bit(words: &mut [u64], doc: u32) {
    words[doc as usize / 64] ^= 1 << (doc % 64);
}

pub(crate) fn all_bits(docs: u32) -> Vec<u64> {
    (0..docs).step_by(64).map(|first| u64::MAX >> 64u32.saturating_sub(docs - first)).collect()
}
