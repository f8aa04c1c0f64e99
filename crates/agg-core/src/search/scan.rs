//! The values of matching documents, a page of columns at a time.

use serde::{Deserialize, Serialize};
use shardfold_model::Result;
use shardfold_model::value::StoredKind;

use crate::data::{Column, DocSet, Terms};
use crate::engine::ShardContext;
use crate::limits::Reservation;
use crate::source::find_field;

/// What a reader of rows wants of a search.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Tabular {
    /// Its aggregations, in which every document counts once, whatever its `_doc_count`, and a `sum` of no values is
    /// null.
    Groups,
    Rows(Scan),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scan {
    /// Read from columns.
    pub fields: Vec<String>,
    pub page_rows: usize,
    /// Whether each row is also fetched as a hit.
    pub fetches: bool,
}

/// A segment and a document in it.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct ScanPosition(usize, u32);

/// Some documents of one segment.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Page {
    pub(super) segment: u32,
    pub(super) docs: Vec<u32>,
    /// One for each field; `None` where no row has a value.
    pub columns: Vec<Option<PageColumn>>,
    pub next: Option<ScanPosition>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PageColumn {
    /// How many values each row has, unless all have one.
    pub counts: Option<Vec<u32>>,
    pub values: PageValues,
}

/// As they are stored.
#[derive(Debug, Serialize, Deserialize)]
pub enum PageValues {
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Texts { joined: String, lengths: Vec<u32> },
}

/// A shard's side of a scan. It keeps no position, so a page may be asked for again.
pub(super) struct Scanner {
    scan: Scan,
    matches: Vec<DocSet>,
    _memory: Reservation,
}

impl Page {
    pub fn rows(&self) -> usize {
        self.docs.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let of_column = |column: &PageColumn| match &column.values {
            PageValues::Ints(values) => size_of_val(&values[..]),
            PageValues::Floats(values) => size_of_val(&values[..]),
            PageValues::Texts { joined, lengths } => joined.len() + size_of_val(&lengths[..]),
        };
        size_of_val(&self.docs[..]) * (1 + self.columns.len())
            + self.columns.iter().flatten().map(of_column).sum::<usize>()
    }
}

impl Scanner {
    /// `memory` pays for `matches`.
    pub fn new(scan: Scan, matches: Vec<DocSet>, memory: Reservation) -> Self {
        Self { scan, matches, _memory: memory }
    }

    pub fn page(&self, from: ScanPosition, context: &ShardContext) -> Result<Page> {
        let Some(ScanPosition(segment, first)) = self.first_match(from) else { return Ok(Page::default()) };
        let matches = std::iter::successors(Some(first), |doc| self.matches[segment].next_from(doc + 1));
        let docs: Vec<u32> = matches.take(self.scan.page_rows.max(1)).collect();
        let column = |path: &String| {
            let Some(field) = find_field(context.data.mapping(), path) else { return Ok(None) };
            let loaded = context.data.columns(&field, &[segment])?;
            let Some(Some(column)) = loaded.segments.get(segment) else { return Ok(None) };
            read(column, field.field_type.stored_kind(), &loaded.terms, &docs, context).map(Some)
        };
        let columns = self.scan.fields.iter().map(column).collect::<Result<_>>()?;
        let next = docs.last().and_then(|last| self.first_match(ScanPosition(segment, last + 1)));
        Ok(Page { segment: segment as u32, docs, columns, next })
    }

    fn first_match(&self, ScanPosition(start, doc): ScanPosition) -> Option<ScanPosition> {
        self.matches.iter().enumerate().skip(start).find_map(|(segment, matches)| {
            Some(ScanPosition(segment, matches.next_from(if segment == start { doc } else { 0 })?))
        })
    }
}

fn read(column: &Column, kind: StoredKind, terms: &Terms, docs: &[u32], context: &ShardContext) -> Result<PageColumn> {
    let counts: Vec<u32> = docs.iter().map(|&doc| column.rows_of(doc).len() as u32).collect();
    context.charge_answer(counts.iter().map(|&count| count as usize * size_of::<i64>()).sum())?;
    let rows = || docs.iter().flat_map(|&doc| column.rows_of(doc));
    let values = match kind {
        StoredKind::Int => PageValues::Ints(rows().map(|row| column.values.int(row)).collect()),
        StoredKind::Float => PageValues::Floats(rows().map(|row| column.values.float(row)).collect()),
        StoredKind::Text => {
            let texts: Vec<&str> = rows().map(|row| terms.term(column.values.int(row) as u32)).collect();
            context.charge_answer(texts.iter().map(|text| text.len()).sum())?;
            PageValues::Texts { joined: texts.concat(), lengths: texts.iter().map(|text| text.len() as u32).collect() }
        }
    };
    Ok(PageColumn { counts: Some(counts).filter(|counts| counts.iter().any(|&count| count != 1)), values })
}
