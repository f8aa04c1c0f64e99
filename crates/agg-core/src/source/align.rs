//! Finds the rows of a block's documents in a column, and repeats or drops entries to match them.

use shardfold_model::Result;

use crate::data::{Column, Docs, Sparse};
use crate::engine::{Block, Ids};
use crate::limits::{Limits, Reservation};

/// Stands for the row of a document without a value.
pub const GAP: u32 = u32::MAX;

#[derive(Debug, Clone, Copy)]
pub enum Rows<'a> {
    Stored(Docs<'a>),
    WithGaps(&'a [u32]),
}

pub struct Aligner {
    rows: Vec<u32>,
    places: Vec<u32>,
    docs: Vec<u32>,
    buckets: Vec<u32>,
    memory: Reservation,
}

impl Aligner {
    pub fn new(limits: &Limits) -> Self {
        Self {
            rows: Vec::new(),
            places: Vec::new(),
            docs: Vec::new(),
            buckets: Vec::new(),
            memory: limits.reservation(),
        }
    }

    /// A block with one entry for each value, and the row of each. With `keep_gaps`, a document without a value
    /// stays too.
    pub fn align<'a>(
        &'a mut self,
        column: Option<&'a Column>,
        block: Block<'a>,
        keep_gaps: bool,
    ) -> Result<(Block<'a>, Rows<'a>)> {
        let Some(column) = column else {
            self.rows.clear();
            self.rows.resize(if keep_gaps { block.len() } else { 0 }, GAP);
            return Ok((block.slice(0..self.rows.len()), Rows::WithGaps(&self.rows)));
        };
        let Some(sparse) = &column.sparse else { return Ok((block, Rows::Stored(block.docs))) };
        if let (Docs::Range { start, end }, false) = (block.docs, keep_gaps) {
            let (first_row, end_row) = (sparse.starts[start as usize], sparse.starts[end as usize]);
            self.charge((end_row - first_row) as usize)?;
            let docs = &sparse.owners[first_row as usize..end_row as usize];
            let buckets = block.buckets.pick(docs.iter().map(|doc| doc - start), &mut self.buckets);
            let rows = Docs::Range { start: first_row, end: end_row };
            return Ok((Block { segment: block.segment, docs: Docs::List(docs), buckets }, Rows::Stored(rows)));
        }

        if let Some(rows) = rows_of_exactly(sparse, block.docs) {
            return Ok((block, Rows::Stored(rows)));
        }

        let len = match sparse.is_multivalued {
            true => self.find_all_rows(column, block.docs, keep_gaps)?,
            false => self.find_single_rows(sparse, block.docs, keep_gaps),
        };
        let (rows, places) = (&self.rows[..len], &self.places[..len]);
        let rows = if keep_gaps { Rows::WithGaps(rows) } else { Rows::Stored(Docs::List(rows)) };
        if len == block.len() && !sparse.is_multivalued {
            return Ok((block, rows));
        }
        self.docs.clear();
        self.docs.extend(places.iter().map(|&place| block.docs.get(place as usize)));
        let buckets: Ids = block.buckets.pick(places.iter().copied(), &mut self.buckets);
        Ok((Block { segment: block.segment, docs: Docs::List(&self.docs), buckets }, rows))
    }

    fn find_single_rows(&mut self, sparse: &Sparse, docs: Docs, keep_gaps: bool) -> usize {
        self.rows.resize(docs.len(), 0);
        self.places.resize(docs.len(), 0);
        let mut len = 0;
        for (place, doc) in (0..).zip(docs.iter()) {
            let row = sparse.starts[doc as usize];
            let has_value = sparse.starts[doc as usize + 1] > row;
            self.rows[len] = if has_value { row } else { GAP };
            self.places[len] = place;
            len += usize::from(has_value | keep_gaps);
        }
        len
    }

    fn find_all_rows(&mut self, column: &Column, docs: Docs, keep_gaps: bool) -> Result<usize> {
        /// Most documents have few values, and writing this many rows regardless avoids a branch on their number.
        const BURST: usize = 4;
        let entries_of = |doc: u32| column.rows_of(doc).len().max(keep_gaps.into());
        let total: usize = docs.iter().map(entries_of).sum();
        self.charge(total)?;
        self.rows.resize(total + BURST, 0);
        self.places.resize(total + BURST, 0);
        let mut len = 0;
        for (place, doc) in (0..).zip(docs.iter()) {
            let rows = column.rows_of(doc);
            let first = if rows.is_empty() { GAP } else { rows.start as u32 };
            self.rows[len..len + BURST].copy_from_slice(&[0, 1, 2, 3].map(|step| first.wrapping_add(step)));
            self.places[len..len + BURST].fill(place);
            for step in BURST..rows.len() {
                (self.rows[len + step], self.places[len + step]) = (first + step as u32, place);
            }
            len += entries_of(doc);
        }
        Ok(total)
    }

    /// Charges for the scratch vectors that `entries` need here and in the collectors that take them.
    fn charge(&mut self, entries: usize) -> Result<()> {
        const BYTES_PER_ENTRY: usize = 48;
        let bytes = entries.saturating_mul(BYTES_PER_ENTRY);
        if bytes > self.memory.bytes() { self.memory.set(bytes) } else { Ok(()) }
    }
}

/// The rows of `docs` if they are just the documents that have a value, one each, between their first and last. That
/// is usual where nested objects lie between them.
fn rows_of_exactly<'a>(sparse: &Sparse, docs: Docs) -> Option<Docs<'a>> {
    let Docs::List(docs) = docs else { return None };
    let start = sparse.starts[*docs.first()? as usize];
    let owners = sparse.owners.get(start as usize..start as usize + docs.len())?;
    (!sparse.is_multivalued && owners == docs).then_some(Docs::Range { start, end: start + docs.len() as u32 })
}
