//! Which documents of a segment are nested objects, and of what.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use shardfold_model::Result;

use super::Postings;
use crate::snapshot::{all_bits, flip_bit, has_bit};

/// The levels of a segment that has nested objects, as bitsets like [`crate::snapshot::SegmentView::live`].
/// They include deleted documents.
#[derive(Debug)]
pub struct Nesting {
    top_level: Arc<Vec<u64>>,
    /// In the order of paths, so a level comes before those inside it.
    levels: Vec<(String, Arc<Vec<u64>>)>,
}

impl Nesting {
    /// `None` if no document has one of the `paths`.
    pub(super) fn read(paths: &Postings, max_doc: u32) -> Result<Option<Self>> {
        if let Postings::Absent = paths {
            return Ok(None);
        }
        let (mut top_level, mut levels) = (all_bits(max_doc), Vec::new());
        let _ = paths.for_each_term("", "", |path, objects| {
            let mut level = vec![0; top_level.len()];
            objects.read(&(0..max_doc), |docs| {
                for &doc in docs {
                    flip_bit(&mut top_level, doc);
                    flip_bit(&mut level, doc);
                }
            })?;
            levels.push((path.into(), Arc::new(level)));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(Some(Self { top_level: Arc::new(top_level), levels }))
    }

    pub fn is_top_level(&self, doc: u32) -> bool {
        has_bit(&self.top_level, doc)
    }

    /// The top-level documents, or the objects of `nested_path`. `None` if the segment has no such object.
    pub fn level(&self, nested_path: Option<&str>) -> Option<&Arc<Vec<u64>>> {
        let Some(wanted) = nested_path else { return Some(&self.top_level) };
        self.levels.iter().find(|(path, _)| path == wanted).map(|(_, docs)| docs)
    }

    /// The top-level document that is or holds `doc`, preceded by all of its nested objects.
    pub fn block(&self, doc: u32) -> Range<u32> {
        let start = (0..doc).rfind(|&other| has_bit(&self.top_level, other)).map_or(0, |previous| previous + 1);
        start..next_bit(&self.top_level, doc) + 1
    }

    /// The path and the place among its siblings of each object that is or holds `doc`, outermost first.
    pub(super) fn lineage(&self, doc: u32) -> Vec<(String, u32)> {
        let Some((own_path, _)) = self.levels.iter().find(|(_, docs)| has_bit(docs, doc)) else { return Vec::new() };
        let holds =
            |path: &str| own_path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let mut parent_start = self.block(doc).start;
        let mut lineage = Vec::new();
        for (path, docs) in self.levels.iter().filter(|(path, _)| holds(path)) {
            let elders: Vec<u32> = (parent_start..doc).filter(|&other| has_bit(docs, other)).collect();
            lineage.push((path.clone(), elders.len() as u32));
            parent_start = elders.last().map_or(parent_start, |elder| elder + 1);
        }
        lineage
    }
}

fn next_bit(words: &[u64], doc: u32) -> u32 {
    (doc..words.len() as u32 * 64).find(|&other| has_bit(words, other)).unwrap_or(doc)
}
