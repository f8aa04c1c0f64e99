//! Splits delimited text into records, with their true line numbers.
//!
//! The `csv` crate accepts any quoting, so one stray quote would swallow the rows after it. This reader keeps each
//! record's text, checks its quotes, and starts again on the next line when they are broken.

use std::io::{self, Read, Seek, SeekFrom};

use csv::{ByteRecord, Position, ReaderBuilder};

use super::MAX_ROW_BYTES;
use crate::{Error, Place, Result};

pub struct Records<R> {
    reader: csv::Reader<Replay<R>>,
    delimiter: u8,
    cells: ByteRecord,
    /// The line on which the unread text starts.
    line: u64,
    bytes_read_again: u64,
}

pub struct Record<'a> {
    pub line: u64,
    /// `None` if the line's quotes are broken.
    pub cells: Option<&'a ByteRecord>,
}

impl<R: Read> Records<R> {
    pub fn new(text: R, delimiter: u8) -> Self {
        let replay = Replay { inner: text, kept: Vec::new(), kept_from: 0, record_from: 0, position: 0 };
        let reader = ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(replay);
        Self { reader, delimiter, cells: ByteRecord::new(), line: 1, bytes_read_again: 0 }
    }

    pub fn read(&mut self) -> Result<Option<Record<'_>>> {
        let start = self.reader.position().byte();
        self.reader.get_mut().record_from = start;
        let found = self.reader.read_byte_record(&mut self.cells)?;
        let replay = self.reader.get_ref();
        let consumed = replay.between(start, self.reader.position().byte());
        let blank = consumed.iter().take_while(|&&byte| is_line_end(byte)).count();
        let text = &consumed[blank..];
        let first_line = text.split(|&byte| is_line_end(byte)).next().unwrap_or_default();
        // A record ends at the CR of a CRLF, which leaves the LF for the next one.
        let after_cr = start > 0 && replay.between(start - 1, start) == b"\r";
        let line = self.line + line_ends(&consumed[..blank], after_cr);

        let overlong = consumed.len() >= MAX_ROW_BYTES;
        if !overlong && quotes_are_sound(text, self.delimiter) {
            self.line = line + line_ends(&text[first_line.len()..], false);
            return Ok(found.then_some(Record { line, cells: Some(&self.cells) }));
        }
        if overlong && (first_line.len() == text.len() || quotes_are_sound(first_line, self.delimiter)) {
            return Err(Error::RowTooLong(Place::Line(line)));
        }
        // Files with tabs are often written with no quoting at all.
        let is_literal = self.delimiter == b'\t';
        if is_literal {
            self.cells = first_line.split(|&byte| byte == b'\t').collect();
        }
        let resume = start + (blank + first_line.len()) as u64;
        self.bytes_read_again += (text.len() - first_line.len()) as u64;
        if self.bytes_read_again > 4 * (MAX_ROW_BYTES as u64 + resume) {
            return Err(Error::BrokenQuotes(Place::Line(line)));
        }
        self.line = line;
        self.reader.seek_raw(SeekFrom::Start(resume), Position::new().set_byte(resume).clone())?;
        Ok(Some(Record { line, cells: is_literal.then_some(&self.cells) }))
    }
}

/// Whether every cell that opens with a quote closes with one.
fn quotes_are_sound(record: &[u8], delimiter: u8) -> bool {
    #[derive(PartialEq)]
    enum State {
        CellStart,
        Plain,
        Quoted,
        Closed,
    }
    if !record.contains(&b'"') {
        return true;
    }
    let mut state = State::CellStart;
    for &byte in record {
        state = match (state, byte) {
            (State::Quoted, b'"') => State::Closed,
            (State::Quoted, _) | (State::CellStart | State::Closed, b'"') => State::Quoted,
            _ if byte == delimiter => State::CellStart,
            (State::Closed, _) if !byte.is_ascii_whitespace() => return false,
            (State::Closed, _) => State::Closed,
            _ => State::Plain,
        };
    }
    state != State::Quoted
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Counts LF, CRLF and a lone CR as one each.
fn line_ends(text: &[u8], mut after_cr: bool) -> u64 {
    let mut count = 0;
    for &byte in text {
        count += u64::from(byte == b'\r' || (byte == b'\n' && !after_cr));
        after_cr = byte == b'\r';
    }
    count
}

/// A stream that can go back to any point in the current record, and seems to end once that is too long.
struct Replay<R> {
    inner: R,
    kept: Vec<u8>,
    kept_from: u64,
    record_from: u64,
    position: u64,
}

impl<R> Replay<R> {
    fn between(&self, start: u64, end: u64) -> &[u8] {
        &self.kept[(start - self.kept_from) as usize..(end - self.kept_from) as usize]
    }

    fn kept_to(&self) -> u64 {
        self.kept_from + self.kept.len() as u64
    }
}

impl<R: Read> Read for Replay<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position - self.record_from >= MAX_ROW_BYTES as u64 {
            return Ok(0);
        }
        if self.position == self.kept_to() {
            let still_needed = self.record_from.saturating_sub(1);
            self.kept.drain(..(still_needed - self.kept_from) as usize);
            self.kept_from = still_needed;
            self.inner.by_ref().take(buffer.len() as u64).read_to_end(&mut self.kept)?;
        }
        let length = self.between(self.position, self.kept_to()).read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl<R> Seek for Replay<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match to {
            SeekFrom::Start(position) if (self.record_from..=self.kept_to()).contains(&position) => {
                self.position = position;
                Ok(position)
            }
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}
