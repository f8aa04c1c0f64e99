//! Rows of CSV and its relatives.

use std::io::Read;

use csv::ByteRecord;
use foldhash::{HashMap, HashSet};

use super::layout::Layout;
use super::records::Records;
use super::{Visit, utf8};
use crate::row::{Datum, Member, field_name};
use crate::schema::MAX_FIELDS;
use crate::{Error, Place, Result};

const BROKEN_QUOTES: &str = "a quote is not closed at the end of its cell; inside a quoted cell, write a quote twice";

pub fn read(text: impl Read, layout: &Layout, visit: &mut Visit) -> Result<()> {
    let mut records = Records::new(text, layout.delimiter);
    let mut header = (layout.header_line == 0).then(|| Header::new(&vec![""; layout.width], layout.width));
    while let Some(record) = records.read()? {
        let place = Place::Line(record.line);
        if record.line < layout.header_line {
            continue;
        }
        let Some(cells) = record.cells else {
            visit(place, Err(BROKEN_QUOTES.to_owned()))?;
            continue;
        };
        let cells = decode(cells, place)?;
        if cells.iter().all(|cell| cell.is_empty()) {
            continue;
        }
        match &header {
            None if cells.len() > MAX_FIELDS => return Err(Error::TooManyFields(place)),
            None => header = Some(Header::new(&cells, layout.width)),
            // Files that were joined end to end repeat their header.
            Some(header) if cells.len() > 1 && header.written == cells => {}
            Some(header) => visit(place, header.label(&cells).as_deref().map_err(Clone::clone))?,
        }
    }
    Ok(())
}

struct Header {
    written: Vec<String>,
    names: Vec<String>,
    /// A delimiter at the end of the header, or of every row, adds a cell that means nothing.
    min_cells: usize,
    max_cells: usize,
}

impl Header {
    fn new(cells: &[&str], usual_width: usize) -> Self {
        Self {
            written: cells.iter().map(|&cell| cell.to_owned()).collect(),
            names: unique_names(cells),
            min_cells: cells.iter().rposition(|cell| !cell.is_empty()).map_or(cells.len(), |last| last + 1),
            max_cells: cells.len().max(usual_width),
        }
    }

    fn label<'a>(&'a self, cells: &[&'a str]) -> Result<Vec<Member<'a>>, String> {
        let has_surplus = cells.iter().skip(self.names.len()).any(|cell| !cell.is_empty());
        if has_surplus || !(self.min_cells..=self.max_cells).contains(&cells.len()) {
            return Err(format!("expected {} cells, found {}", self.names.len(), cells.len()));
        }
        Ok(self.names.iter().zip(cells).map(|(name, cell)| (name.into(), Datum::Cell(cell))).collect())
    }
}

/// An empty name becomes `column_3`, and the second `price` becomes `price_2`.
fn unique_names(cells: &[&str]) -> Vec<String> {
    let name = |(number, cell): (usize, &&str)| match cell.split_whitespace().collect::<Vec<_>>().join(" ") {
        name if name.is_empty() => format!("column_{number}"),
        name => field_name(name.into(), 0).into_owned(),
    };
    let mut names: Vec<String> = (1..).zip(cells).map(name).collect();
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut uses = HashMap::default();
    for name in &mut names {
        let count = uses.entry(name.clone()).or_insert(0);
        *count += 1;
        if *count > 1 {
            while !taken.insert(format!("{name}_{count}")) {
                *count += 1;
            }
            *name = format!("{name}_{count}");
        }
    }
    names
}

fn decode(record: &ByteRecord, place: Place) -> Result<Vec<&str>> {
    let text = utf8(record.as_slice(), place)?;
    let mut cells = Vec::with_capacity(record.len());
    for range in (0..record.len()).filter_map(|at| record.range(at)) {
        cells.push(trim(text.get(range).ok_or(Error::NotUtf8(place))?));
    }
    Ok(cells)
}

/// Takes off padding, the quotes that padding hid from the parser, and the `="007"` that guards a code from Excel.
fn trim(cell: &str) -> &str {
    let trimmed = super::trim(cell);
    let opened =
        if cell.starts_with([' ', '\u{feff}']) { trimmed.strip_prefix('"') } else { trimmed.strip_prefix("=\"") };
    opened.and_then(|rest| rest.strip_suffix('"')).filter(|inner| !inner.contains('"')).map_or(trimmed, str::trim)
}
