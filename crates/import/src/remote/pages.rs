//! The two ways to read all documents of the source.

use serde_json::json;

use super::origin::{Origin, SEQ_NO};
use crate::server::Document;
use crate::{Error, Result};

/// Until the size of the documents is known.
const FIRST_PAGE: usize = 100;
const LARGEST_PAGE: usize = 5_000;
const PAGE_BYTES: usize = 4 << 20;
const SCROLL_PAGE: usize = 1_000;
const SCROLL_KEEP_ALIVE: &str = "10m";

/// Reads a shard in the order of its sequence numbers. That order is the same on every copy and outlives merges and
/// restarts, so a page can be asked for again at any time, and the source keeps nothing that could expire.
pub struct Pages<'a> {
    origin: &'a Origin,
    shard: usize,
    next: u64,
    /// What lies beyond was written during the copy, and may have gaps that fill later.
    end: u64,
    size: usize,
    /// How many numbers a search covers. Without a bound, each page would sort the whole rest of the shard.
    span: u64,
    is_done: bool,
}

pub struct Page {
    pub documents: Vec<Document>,
    /// The number below which nothing is left to read, unless the page lies beyond the end.
    pub settled_before: Option<u64>,
}

/// Reads a whole index that has no sequence numbers.
pub struct Scroll<'a> {
    origin: &'a Origin,
    id: Option<String>,
}

impl<'a> Pages<'a> {
    pub fn new(origin: &'a Origin, shard: usize, next: u64, end: u64) -> Self {
        let size = FIRST_PAGE.min(origin.result_window).max(1);
        Self { origin, shard, next, end, size, span: size as u64, is_done: false }
    }

    /// Reads on past the end until it has caught up, since a document that changes moves there.
    pub fn read(&mut self) -> Result<Option<Page>> {
        if self.is_done {
            return Ok(None);
        }
        let bound = (self.next < self.end).then(|| self.next.saturating_add(self.span).min(self.end));
        let documents = self.search(bound)?;
        match (documents.last().filter(|_| documents.len() >= self.size), bound) {
            (Some(last), _) => (self.next, self.span) = (self.origin.number_after(last)?, self.span / 2),
            (None, Some(bound)) => (self.next, self.span) = (bound, self.span.saturating_mul(2)),
            (None, None) => self.is_done = true,
        }
        let bytes: usize = documents.iter().filter_map(|it| it.source.as_ref()).map(|source| source.get().len()).sum();
        if let Some(fitting) = (PAGE_BYTES * documents.len()).checked_div(bytes) {
            self.size = fitting.min(self.size * 2).min(LARGEST_PAGE).min(self.origin.result_window).max(1);
        }
        self.span = self.span.max(self.size as u64);
        Ok(Some(Page { documents, settled_before: bound.map(|_| self.next) }))
    }

    fn search(&mut self, bound: Option<u64>) -> Result<Vec<Document>> {
        let range = bound.map_or(json!({"gte": self.next}), |bound| json!({"gte": self.next, "lt": bound}));
        loop {
            let request = json!({
                "size": self.size,
                "query": {"range": {SEQ_NO: range}},
                "sort": [{SEQ_NO: "asc"}],
                "track_total_hits": false,
            });
            match self.origin.search(self.shard, &request) {
                Err(Error::AnswerTooLong) if self.size > 1 => self.size = self.size.div_ceil(8),
                outcome => return outcome,
            }
        }
    }
}

impl<'a> Scroll<'a> {
    pub fn new(origin: &'a Origin) -> Self {
        Self { origin, id: None }
    }

    pub fn has_begun(&self) -> bool {
        self.id.is_some()
    }

    /// Empty at the end.
    pub fn read(&mut self) -> Result<Vec<Document>> {
        let mut answer = match &self.id {
            Some(id) => self.origin.continue_scroll(SCROLL_KEEP_ALIVE, id)?,
            None => {
                let request = json!({"size": SCROLL_PAGE.min(self.origin.result_window), "sort": ["_doc"]});
                self.origin.open_scroll(SCROLL_KEEP_ALIVE, &request)?
            }
        };
        self.id = answer.scroll_id.take().or(self.id.take());
        let documents = self.origin.documents_in(answer)?;
        if self.id.is_none() && !documents.is_empty() {
            return Err(Error::Source("it did not open a scroll".to_owned()));
        }
        Ok(documents)
    }
}

impl Drop for Scroll<'_> {
    fn drop(&mut self) {
        if let Some(id) = &self.id {
            self.origin.close_scroll(id);
        }
    }
}
