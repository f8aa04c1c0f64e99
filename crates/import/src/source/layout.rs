//! Finds the delimiter and the header of a table from its first lines.

use std::cmp::Reverse;

use super::records::Records;
use crate::row::excerpt;
use crate::spelling::is_number_or_date;
use crate::{Error, Options, Result};

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_ROWS: usize = 200;

pub struct Layout {
    pub delimiter: u8,
    /// 0 if there is no header.
    pub header_line: u64,
    /// How many cells most rows have, empty ones included.
    pub width: usize,
    pub note: Option<String>,
}

/// The sample's rows under one delimiter, without the empty ones.
struct Table {
    delimiter: u8,
    rows: Vec<SampleRow>,
    width: usize,
    /// How many rows stand above the header.
    titles: usize,
}

struct SampleRow {
    line: u64,
    cells: Vec<String>,
    /// The number of cells up to the last that is not empty.
    reach: usize,
}

impl Layout {
    /// `customary` is the delimiter that the file's name suggests.
    pub fn of(sample: &[u8], options: &Options, customary: u8) -> Result<Self> {
        let table = match options.delimiter {
            Some(delimiter) => Table::read(sample, delimiter, options.header_line)?,
            None => best_table(sample, options.header_line, customary)?,
        };
        let (delimiter, width) = (table.delimiter, table.width);
        if let Some(header_line) = options.header_line {
            return Ok(Self { delimiter, header_line, width, note: None });
        }
        let header = table.rows.get(table.titles).ok_or(Error::NoRows)?;
        let line = header.line;
        if let Some(value) = header.cells.iter().find(|cell| is_number_or_date(cell) && !is_year(cell)) {
            return Err(Error::AmbiguousHeader { line, value: excerpt(value) });
        }
        let note = (table.titles > 0)
            .then(|| format!("took line {line} as the header and skipped the lines above; --header-line changes that"));
        Ok(Self { delimiter, header_line: line, width, note })
    }
}

fn best_table(sample: &[u8], header_line: Option<u64>, customary: u8) -> Result<Table> {
    let mut tables = Vec::new();
    for delimiter in DELIMITERS {
        tables.push(Table::read(sample, delimiter, header_line)?);
    }
    tables.retain(Table::has_columns);
    let rank = |table: &Table| (table.full_rows(), table.width, table.delimiter == customary);
    tables.sort_by_key(|table| Reverse(rank(table)));
    match &tables[..] {
        [] => Table::read(sample, customary, header_line).map(|table| Table { width: 1, titles: 0, ..table }),
        [best, next, ..] if rank(best) == rank(next) => {
            Err(Error::AmbiguousDelimiter(best.delimiter.into(), next.delimiter.into()))
        }
        _ => Ok(tables.swap_remove(0)),
    }
}

impl Table {
    fn read(sample: &[u8], delimiter: u8, header_line: Option<u64>) -> Result<Self> {
        let mut records = Records::new(sample, delimiter);
        let mut rows = Vec::new();
        let mut seen = 0;
        while seen < SAMPLE_ROWS
            && let Some(record) = records.read()?
        {
            if record.line < header_line.unwrap_or(0) {
                continue;
            }
            seen += 1;
            let cells: Vec<String> =
                record.cells.into_iter().flatten().map(|cell| String::from_utf8_lossy(cell).trim().into()).collect();
            if let Some(last) = cells.iter().rposition(|cell| !cell.is_empty()) {
                rows.push(SampleRow { line: record.line, cells, reach: last + 1 });
            }
        }
        let width = most_common(rows.iter().map(|row| row.cells.len()));
        let reach = most_common(rows.iter().map(|row| row.reach));
        let is_title = |row: &&SampleRow| {
            let is_odd = row.cells.len() != width;
            row.reach * 2 <= reach || (is_odd && (row.reach < reach || row.cells[0].starts_with('#')))
        };
        let titles = if header_line.is_some() { 0 } else { rows.iter().take_while(is_title).count() };
        Ok(Self { delimiter, rows, width, titles })
    }

    /// Whether the delimiter splits the header and most rows, and is not just found in some text.
    fn has_columns(&self) -> bool {
        let body = &self.rows[self.titles..];
        let split = body.iter().filter(|row| row.cells.len() > 1).count();
        body.first().is_some_and(|header| header.cells.len() > 1) && (self.titles == 0 || split * 2 > body.len().max(2))
    }

    fn full_rows(&self) -> usize {
        self.rows.iter().filter(|row| row.cells.len() == self.width).count()
    }
}

/// The most common count above one, and the earliest of several.
fn most_common(counts: impl Iterator<Item = usize>) -> usize {
    let counts: Vec<usize> = counts.filter(|&count| count > 1).collect();
    let frequency = |count: &usize| counts.iter().filter(|other| *other == count).count();
    counts.iter().copied().rev().max_by_key(frequency).unwrap_or(1)
}

/// Years are common names for columns.
fn is_year(cell: &str) -> bool {
    cell.parse().is_ok_and(|year: u16| (1800..2200).contains(&year))
}
