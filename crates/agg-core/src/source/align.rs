//! Finds the rows of a block's documents in a column, and repeats or drops entries to match them.

use shardfold_model::Result;

use crate::data::{Column, Docs, Presence, Sparse};
use crate::engine::{Block, Ids, Picker};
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
    picker: Picker,
    buckets: Vec<u32>,
    memory: Reservation,
}

impl Aligner {
    pub fn new(limits: &Limits) -> Self {
        Self {
            rows: Vec::new(),
            places: Vec::new(),
            picker: Picker::default(),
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
            let (first_row, end_row) = (sparse.start(start), sparse.start(end));
            let rows = Rows::Stored(Docs::Range { start: first_row, end: end_row });
            let docs = &sparse.owners[first_row as usize..end_row as usize];
            if docs.len() == block.len() && !column.is_multivalued() {
                return Ok((block, rows));
            }
            self.charge(docs.len())?;
            let buckets = match block.buckets {
                Ids::Each(buckets) => Ids::Each(buckets_of_rows(sparse, start, buckets, docs, &mut self.buckets)),
                one => one,
            };
            return Ok((Block { segment: block.segment, docs: Docs::List(docs), buckets }, rows));
        }

        if let Some(rows) = rows_of_exactly(sparse, block.docs) {
            return Ok((block, Rows::Stored(rows)));
        }

        let len = match sparse.presence() {
            Some(presence) => find_single_rows(presence, block.docs, keep_gaps, &mut self.rows, &mut self.places),
            None => self.find_all_rows(column, block.docs, keep_gaps)?,
        };
        let (rows, places) = (&self.rows[..len], &self.places[..len]);
        let rows = if keep_gaps { Rows::WithGaps(rows) } else { Rows::Stored(Docs::List(rows)) };
        let is_whole = len == block.len() && !column.is_multivalued();
        Ok((if is_whole { block } else { self.picker.pick(block, places) }, rows))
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
    let start = sparse.start(*docs.first()?);
    let owners = sparse.owners.get(start as usize..start as usize + docs.len())?;
    (sparse.presence().is_some() && owners == docs).then_some(Docs::Range { start, end: start + docs.len() as u32 })
}

/// The bucket of each of `owners`, given those of all documents from `first` on.
fn buckets_of_rows<'r>(
    sparse: &Sparse,
    first: u32,
    buckets: &[u32],
    owners: &[u32],
    room: &'r mut Vec<u32>,
) -> &'r [u32] {
    /// Shorter runs between gaps are not worth a copy each.
    const MIN_RUN: usize = 24;
    match sparse.presence().filter(|_| (buckets.len() - owners.len()) * MIN_RUN <= buckets.len()) {
        Some(presence) => {
            room.clear();
            let last_run = presence.gaps(first..first + buckets.len() as u32).fold(0, |run, gap| {
                room.extend_from_slice(&buckets[run..(gap - first) as usize]);
                (gap - first) as usize + 1
            });
            room.extend_from_slice(&buckets[last_run..]);
        }
        None => {
            room.resize(owners.len(), 0);
            for (slot, owner) in room.iter_mut().zip(owners) {
                *slot = buckets[(owner - first) as usize];
            }
        }
    }
    room
}

/// Returns how many `rows` it wrote, each with the place of its document. Counts bits only for those that stay.
#[multiversion::multiversion(targets = "simd")]
fn find_single_rows(
    presence: &Presence,
    docs: Docs,
    keep_gaps: bool,
    rows: &mut Vec<u32>,
    places: &mut Vec<u32>,
) -> usize {
    let places = match docs {
        Docs::List(docs) if !keep_gaps => Picker::places_where(places, docs.len(), |place| presence.has(docs[place])),
        _ => Picker::places_where(places, docs.len(), |place| keep_gaps || presence.has(docs.get(place))),
    };
    rows.resize(rows.len().max(places.len()), 0);
    for (slot, &place) in rows.iter_mut().zip(places) {
        let (row, has_value) = presence.find(docs.get(place as usize));
        *slot = std::hint::select_unpredictable(has_value, row, GAP);
    }
    places.len()
}
