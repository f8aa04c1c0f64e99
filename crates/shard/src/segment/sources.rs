//! Documents' JSON, compressed in blocks.
//!
//! A keyword that its column holds byte for byte is cut out of the JSON, and put back when the document is read.
//!
//! A column gives each document's row among the sources. A merge can thus reorder documents and still copy whole
//! blocks without compressing them again.

use std::ops::Range;
use std::sync::Arc;

use shardfold_model::Result;
use tantivy::directory::OwnedBytes;
use tantivy::index::SegmentComponent;
use tantivy::store::{Compressor, StoreReader, StoreWriter, ZstdCompressor};

use super::Segment;
use super::writer::SegmentWriter;
use crate::disk::{corrupt, storage_error};
use crate::schema;

const COMPRESSOR: Compressor = Compressor::Zstd(ZstdCompressor { compression_level: Some(1) });
/// Larger blocks compress little better, and a hit decompresses a whole one.
pub(super) const BLOCK_BYTES: usize = 32 << 10;
/// No UTF-8 has this byte. In place of a keyword stand it, the column's name, it again, and [`Cut::nth`].
const MARK: u8 = u8::MAX;

/// A keyword in a source, which is the `nth` value of the document in `column`.
pub(super) struct Cut<'a> {
    pub bytes: Range<usize>,
    pub column: &'a str,
    pub nth: u8,
}

pub(super) struct SourcesWriter {
    store: StoreWriter,
    len: u32,
    stored: Vec<u8>,
}

impl Segment {
    /// The JSON of a top-level document, as it was sent.
    pub(super) fn source(&self, doc: u32) -> Result<String> {
        let damaged = || corrupt(&self.file.path(), "a source does not fit the columns");
        let stored = self.stored_source(self.required(schema::SOURCE_ROW)?.values().get(doc as usize)? as u32)?;
        let (mut source, mut rest) = (Vec::with_capacity(2 * stored.len()), &stored[..]);
        while let Some((text, marked)) = split_at_mark(rest) {
            let Some((name, [nth, after @ ..])) = split_at_mark(marked) else { return Err(damaged()) };
            let name = str::from_utf8(name).map_err(|_| damaged())?;
            source.extend_from_slice(text);
            source.extend(self.keyword(name, doc, usize::from(*nth))?.ok_or_else(damaged)?);
            rest = after;
        }
        source.extend_from_slice(rest);
        String::from_utf8(source).map_err(|_| damaged())
    }

    /// With its keywords cut out.
    pub(super) fn stored_source(&self, row: u32) -> Result<OwnedBytes> {
        let known = self.sources.lock().clone();
        let store = match known {
            Some(store) => store,
            None => {
                let store = Arc::new(self.reader.get_store_reader(1)?);
                self.sources.lock().insert(store).clone()
            }
        };
        store.get_document_bytes(row).map_err(storage_error)
    }
}

fn split_at_mark(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(MARK, bytes).map(|place| (&bytes[..place], &bytes[place + 1..]))
}

impl SourcesWriter {
    pub fn new(segment: &SegmentWriter) -> Result<Self> {
        let store = StoreWriter::new(segment.part(SegmentComponent::Store)?, COMPRESSOR, BLOCK_BYTES, false)?;
        Ok(Self { store, len: 0, stored: Vec::new() })
    }

    /// Returns the source's row.
    pub fn push(&mut self, source: &[u8], cuts: &mut [Cut]) -> Result<u32> {
        cuts.sort_unstable_by_key(|cut| cut.bytes.start);
        self.stored.clear();
        let mut copied = 0;
        for Cut { bytes, column, nth } in cuts {
            // Several fields may index the same text.
            if let Some(text) = source.get(copied..bytes.start) {
                self.stored.extend_from_slice(text);
                self.stored.push(MARK);
                self.stored.extend_from_slice(column.as_bytes());
                self.stored.extend_from_slice(&[MARK, *nth]);
                copied = bytes.end;
            }
        }
        self.stored.extend_from_slice(&source[copied..]);
        self.store.store_bytes(&self.stored)?;
        self.len += 1;
        Ok(self.len - 1)
    }

    /// Copies every block of `store`, which has `rows`, and returns the rows that they now have.
    pub fn stack(&mut self, store: StoreReader, rows: u32) -> Result<Range<u32>> {
        self.store.stack(store)?;
        self.len += rows;
        Ok(self.len - rows..self.len)
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.store.close()?)
    }
}
