//! Digests of a shard's documents, by cell of time. A segment is read once; after that only its new deletes are.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use parking_lot::Mutex;
use rayon::prelude::*;
use shardfold_agg_core::data::{CELL_TIMES, Digest, DigestQuery, Digests, DocSet, ShardData};
use shardfold_agg_core::limits::Limits;
use shardfold_model::Result;
use shardfold_model::query::Query;

use super::view::ShardView;
use crate::schema;
use crate::segment::{Column, ColumnReader, Cursor, Nesting, Segment, SegmentId};
use crate::snapshot::SegmentView;

/// A segment's table is kept if its cells are at most this many, or hold [`DOCS_PER_CELL`] on average.
const FEW_CELLS: usize = 1024;
const DOCS_PER_CELL: usize = 256;
const BYTES_PER_CELL: usize = 48;

/// A segment, the column of its times, and the width of cells.
type TableKey = (SegmentId, String, i64);

#[derive(Default)]
pub(super) struct DigestCache(Mutex<HashMap<TableKey, (Weak<Segment>, Kept)>>);

#[derive(Clone)]
enum Kept {
    Table(Arc<Table>),
    /// Reading the documents that are asked for costs less than a table of such small cells.
    TooFine,
}

#[derive(Clone, Default)]
struct Table {
    /// The documents that it covers, as in [`SegmentView::live`].
    live: Option<Arc<Vec<u64>>>,
    cells: BTreeMap<i64, Digest>,
    untimed: Digest,
    has_several_times: bool,
}

struct Scanner<'a> {
    column: Option<Column<'a>>,
    times: Option<ColumnReader<'a>>,
    arrivals: Cursor<'a>,
    nesting: Option<&'a Nesting>,
    width: i64,
}

impl DigestCache {
    pub fn answer(&self, shard: &ShardView, query: &DigestQuery) -> Result<Digests> {
        let Some(field) = shard.mapping().field(&query.field).filter(|_| query.width > 0) else {
            return Ok(Digests { has_untimed: !shard.segments().is_empty(), ..Digests::default() });
        };
        let column = schema::column_name(&field.path);
        let of_segment = |view| self.table(view, &column, query.width, shard.limits());
        let tables: Vec<Kept> = shard.segments().par_iter().map(of_segment).collect::<Result<_>>()?;
        let matches = match tables.iter().any(|kept| matches!(kept, Kept::TooFine)) {
            true => shard.matches_all(&Query::parse(&query.within())?)?,
            false => Vec::new(),
        };

        let (mut digests, mut memory) = (Digests::default(), shard.limits().reservation());
        for (segment, kept) in tables.into_iter().enumerate() {
            let table = match kept {
                Kept::Table(table) => table,
                Kept::TooFine => {
                    let mut scanner = Scanner::new(&shard.segments()[segment].segment, &column, query.width)?;
                    let _room = shard.reserve(matches[segment].len().min(cells_in(query)) * BYTES_PER_CELL)?;
                    let mut table = scanner.scan(&matches[segment], usize::MAX, shard.limits())?.unwrap_or_default();
                    table.untimed.docs = scanner.may_have_untimed().into();
                    table.into()
                }
            };
            for (&start, &digest) in query.ranges.iter().flat_map(|range| table.cells.range(range.clone())) {
                *digests.cells.entry(start).or_default() += digest;
            }
            digests.has_untimed |= table.untimed.docs > 0 || table.has_outliers();
            digests.has_several_times |= table.has_several_times;
            memory.set(digests.cells.len() * BYTES_PER_CELL)?;
        }
        digests.cells.retain(|_, digest| digest.docs > 0);
        Ok(digests)
    }

    pub fn drop_dead(&self) {
        self.0.lock().retain(|_, (segment, _)| segment.strong_count() > 0);
    }

    fn table(&self, view: &SegmentView, column: &str, width: i64, limits: &Limits) -> Result<Kept> {
        let (segment, key) = (&view.segment, (view.segment.id(), column.to_owned(), width));
        let known = self.0.lock().get(&key).map(|(_, kept)| kept.clone());
        let covers_view = |table: &Table| table.live.as_ref().map(Arc::as_ptr) == view.live.as_ref().map(Arc::as_ptr);
        let table = match known {
            Some(Kept::Table(table)) if !covers_view(&table) => Some(Arc::unwrap_or_clone(table)),
            Some(current) => return Ok(current),
            None => {
                let most_cells = FEW_CELLS.max(segment.max_doc() as usize / DOCS_PER_CELL);
                Scanner::new(segment, column, width)?.scan(&DocSet::Range(0..segment.max_doc()), most_cells, limits)?
            }
        };
        let kept = match table {
            Some(table) if covers_view(&table) => Kept::Table(table.into()),
            Some(table) => Kept::Table(Scanner::new(segment, column, width)?.follow_deletes(table, view).into()),
            None => Kept::TooFine,
        };
        self.0.lock().insert(key, (Arc::downgrade(segment), kept.clone()));
        Ok(kept)
    }
}

impl Table {
    fn has_outliers(&self) -> bool {
        let mut outside = self.cells.range(..CELL_TIMES.start).chain(self.cells.range(CELL_TIMES.end..));
        outside.any(|(_, digest)| digest.docs > 0)
    }
}

impl<'a> Scanner<'a> {
    fn new(segment: &'a Segment, column: &str, width: i64) -> Result<Self> {
        let (column, arrivals) = (segment.column(column), segment.required(schema::ARRIVAL)?.values().cursor()?);
        Ok(Self {
            column,
            times: column.map(Column::reader).transpose()?,
            arrivals,
            nesting: segment.nesting()?,
            width,
        })
    }

    /// `None` if the documents lie in more than `most_cells`.
    fn scan(&mut self, docs: &DocSet, most_cells: usize, limits: &Limits) -> Result<Option<Table>> {
        let has_several_times = self.column.is_some_and(Column::is_multivalued);
        let mut table = Table { has_several_times, ..Table::default() };
        // Documents mostly come in the order of their times.
        let (mut cell, mut run) = (0..0, Digest::default());
        docs.for_each_block(docs.span(), |docs| {
            if table.cells.len() > most_cells {
                return Ok(());
            }
            for doc in docs.iter() {
                let Some((time, digest)) = self.read(doc) else { continue };
                match time {
                    Some(time) if cell.contains(&time) => run += digest,
                    Some(time) => {
                        *table.cells.entry(cell.start).or_default() += run;
                        (cell, run) = (self.cell_of(time), digest);
                    }
                    None => table.untimed += digest,
                }
            }
            limits.check()
        })?;
        *table.cells.entry(cell.start).or_default() += run;
        Ok((table.cells.len() <= most_cells).then_some(table))
    }

    /// The view may be older than the table, so documents may come back as well as go.
    fn follow_deletes(&mut self, mut table: Table, view: &SegmentView) -> Table {
        let (before, docs) = (std::mem::replace(&mut table.live, view.live.clone()), view.segment.max_doc());
        let word =
            |live: &Option<Arc<Vec<u64>>>, first: u32| live.as_ref().map_or(u64::MAX, |live| live[first as usize / 64]);
        for first in (0..docs).step_by(64) {
            let flipped = word(&before, first) ^ word(&view.live, first);
            let changed = (first..docs.min(first + 64)).take_while(|_| flipped != 0);
            for doc in changed.filter(|doc| flipped >> (doc - first) & 1 == 1) {
                let Some((time, digest)) = self.read(doc) else { continue };
                let sum =
                    time.map_or(&mut table.untimed, |time| table.cells.entry(self.cell_of(time).start).or_default());
                if view.is_live(doc) { *sum += digest } else { *sum -= digest }
            }
        }
        table
    }

    /// The earliest time and the digest of `doc`, unless it is a nested object.
    #[inline]
    fn read(&mut self, doc: u32) -> Option<(Option<i64>, Digest)> {
        if self.nesting.is_some_and(|nesting| !nesting.is_top_level(doc)) {
            return None;
        }
        let time = self.times.as_mut().and_then(|times| times.first(doc));
        Some((time, Digest::of_document(self.arrivals.get(doc as usize).cast_unsigned())))
    }

    fn cell_of(&self, time: i64) -> Range<i64> {
        let start = time.saturating_sub(time.rem_euclid(self.width));
        start..start.saturating_add(self.width)
    }

    fn may_have_untimed(&self) -> bool {
        self.column.is_none_or(|times| times.owners().is_some())
    }
}

fn cells_in(query: &DigestQuery) -> usize {
    let cells = query.ranges.iter().map(|range| range.end.abs_diff(range.start) / query.width.unsigned_abs());
    usize::try_from(cells.fold(0, u64::saturating_add)).unwrap_or(usize::MAX)
}
