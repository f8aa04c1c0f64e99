//! The values of each field of a segment, as rows in the order of their documents.

mod floats;
mod keywords;
mod numbers;

use std::io::{self, Write};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use shardfold_model::Result;

use super::pages::Part;
pub use floats::Floats;
pub(super) use floats::to_bits;
pub(super) use keywords::AddTerm;
pub use keywords::Keywords;
use keywords::{KeywordsLayout, WrittenTerms};
use numbers::NumbersLayout;
pub use numbers::{Cursor, Numbers};

/// Where a column lies in its segment's part for columns.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Layout {
    pub name: String,
    bytes: Range<usize>,
    owners: Option<NumbersLayout>,
    is_multivalued: bool,
    values: NumbersLayout,
    meaning: Meaning,
}

#[derive(Debug, Serialize, Deserialize)]
enum Meaning {
    Ints,
    Floats(Floats),
    Keywords(KeywordsLayout),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    Ints,
    Floats,
    Keywords,
}

/// Never empty.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    layout: &'a Layout,
    part: &'a Part,
}

/// Reads a column by document, fastest in ascending order.
pub struct ColumnReader<'a> {
    values: Cursor<'a>,
    rows: RowFinder<'a>,
}

struct RowFinder<'a> {
    owners: Option<Cursor<'a>>,
    rows: usize,
    /// The last document that was asked for, and its first row.
    last: (u32, usize),
}

/// A column that is yet to be written.
#[derive(Default)]
pub(super) struct Rows {
    /// The ascending document of each row.
    pub owners: Vec<u32>,
    /// Whole numbers, the bits of floats, or ordinals.
    pub values: Vec<i64>,
}

pub(super) struct ColumnsWriter<'a> {
    output: Output<'a>,
    max_doc: u32,
    layouts: Vec<Layout>,
}

/// The part for columns, and how much of it is written.
struct Output<'a> {
    sink: &'a mut dyn Write,
    len: usize,
}

impl Layout {
    pub fn open<'a>(&'a self, part: &'a Part) -> Column<'a> {
        Column { layout: self, part }
    }

    pub fn kind(&self) -> Kind {
        match self.meaning {
            Meaning::Ints => Kind::Ints,
            Meaning::Floats(_) => Kind::Floats,
            Meaning::Keywords(_) => Kind::Keywords,
        }
    }
}

impl<'a> Column<'a> {
    /// Whole numbers, or what [`Self::floats`] or [`Self::keywords`] explains.
    pub fn values(self) -> Numbers<'a> {
        self.layout.values.open(self.part)
    }

    /// The document of each row, or `None` if rows are documents.
    pub fn owners(self) -> Option<Numbers<'a>> {
        self.layout.owners.as_ref().map(|owners| owners.open(self.part))
    }

    pub fn is_multivalued(self) -> bool {
        self.layout.is_multivalued
    }

    pub fn floats(self) -> Option<Floats> {
        if let Meaning::Floats(floats) = self.layout.meaning { Some(floats) } else { None }
    }

    pub fn keywords(self) -> Result<Option<Keywords<'a>>> {
        if let Meaning::Keywords(layout) = &self.layout.meaning { layout.open(self.part).map(Some) } else { Ok(None) }
    }

    pub fn reader(self) -> Result<ColumnReader<'a>> {
        Ok(ColumnReader { values: self.values().cursor()?, rows: self.rows()? })
    }

    /// One value of one document.
    pub fn nth(self, doc: u32, n: usize) -> Result<Option<i64>> {
        self.rows()?.nth(doc, n).map(|row| self.values().get(row)).transpose()
    }

    /// Has its bytes checked again when they are next read.
    pub fn distrust(self) {
        self.part.distrust(self.layout.bytes.clone());
    }

    fn rows(self) -> Result<RowFinder<'a>> {
        let owners = self.owners().map(Numbers::cursor).transpose()?;
        Ok(RowFinder { owners, rows: self.values().len(), last: (0, 0) })
    }
}

impl ColumnReader<'_> {
    #[inline]
    pub fn first(&mut self, doc: u32) -> Option<i64> {
        self.rows.nth(doc, 0).map(|row| self.values.get(row))
    }
}

impl RowFinder<'_> {
    #[inline]
    fn nth(&mut self, doc: u32, n: usize) -> Option<usize> {
        let Some(owners) = &mut self.owners else { return (n == 0).then_some(doc as usize) };
        let start = if doc >= self.last.0 { self.last.1 } else { 0 };
        self.last = (doc, owners.seek(start..self.rows, doc.into()));
        let row = self.last.1 + n;
        (row < self.rows && owners.get(row) == i64::from(doc)).then_some(row)
    }
}

impl Rows {
    #[inline]
    pub fn push(&mut self, doc: u32, value: i64) {
        self.owners.push(doc);
        self.values.push(value);
    }
}

impl<'a> ColumnsWriter<'a> {
    pub fn new(sink: &'a mut dyn Write, max_doc: u32) -> Self {
        Self { output: Output { sink, len: 0 }, max_doc, layouts: Vec::new() }
    }

    pub fn add_ints(&mut self, name: &str, rows: Rows) -> Result<()> {
        self.add(name, rows, |_, _, _| Ok(Meaning::Ints))
    }

    pub fn add_floats(&mut self, name: &str, rows: Rows) -> Result<()> {
        self.add(name, rows, |_, values, _| Ok(Meaning::Floats(Floats::encode(values))))
    }

    /// `feed` adds the terms, and returns the rows with their ordinals.
    pub fn add_keywords(&mut self, name: &str, feed: impl FnOnce(AddTerm) -> Result<Rows>) -> Result<()> {
        let mut rows = Rows::default();
        let terms = WrittenTerms::write(|add| feed(add).map(|fed| rows = fed), &mut self.output)?;
        self.add(name, rows, |owners, ordinals, output| {
            KeywordsLayout::write(terms, owners, ordinals, output).map(Meaning::Keywords)
        })
    }

    /// In the order of their names.
    pub fn finish(mut self) -> Vec<Layout> {
        self.layouts.sort_by(|left, right| left.name.cmp(&right.name));
        self.layouts
    }

    fn add(
        &mut self,
        name: &str,
        Rows { owners, mut values }: Rows,
        explain: impl FnOnce(Option<&[u32]>, &mut [i64], &mut Output) -> Result<Meaning>,
    ) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let is_multivalued = owners.windows(2).any(|pair| pair[0] == pair[1]);
        let owners = (is_multivalued || owners.len() < self.max_doc as usize).then_some(owners);
        let start = self.layouts.last().map_or(0, |previous| previous.bytes.end);
        self.layouts.push(Layout {
            name: name.into(),
            meaning: explain(owners.as_deref(), &mut values, &mut self.output)?,
            owners: owners.map(|owners| NumbersLayout::write(&owners, &mut self.output)).transpose()?,
            is_multivalued,
            values: NumbersLayout::write(&values, &mut self.output)?,
            bytes: start..self.output.len,
        });
        Ok(())
    }
}

impl Output<'_> {
    fn append(&mut self, bytes: &[u8]) -> Result<Range<usize>> {
        self.write_all(bytes)?;
        Ok(self.len - bytes.len()..self.len)
    }
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes).inspect(|written| self.len += written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
