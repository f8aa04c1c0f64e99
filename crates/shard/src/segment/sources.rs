//! Documents' JSON, compressed in blocks.
//!
//! A column gives each document's row among the sources. A merge can thus reorder documents and still copy whole
//! blocks without compressing them again.

use shardfold_model::Result;
use tantivy::SegmentReader;
use tantivy::columnar::{Column, ColumnarReader, ColumnarWriter};
use tantivy::directory::{OwnedBytes, TerminatingWrite};
use tantivy::index::SegmentComponent;
use tantivy::store::{Compressor, StoreReader, StoreWriter, ZstdCompressor};

use super::open_column;
use super::writer::SegmentWriter;
use crate::disk::storage_error;

const COMPRESSOR: Compressor = Compressor::Zstd(ZstdCompressor { compression_level: Some(1) });
/// Larger blocks compress little better, and a hit decompresses a whole one.
pub(super) const BLOCK_BYTES: usize = 32 << 10;
const ROWS: &str = "rows";

pub(super) struct Sources {
    store: StoreReader,
    rows: Column<i64>,
}

pub(super) struct SourcesWriter {
    store: StoreWriter,
    len: u32,
}

impl Sources {
    pub fn open(reader: &SegmentReader) -> Result<Self> {
        let rows = reader.open_read(SegmentComponent::Custom(ROWS.into())).map_err(storage_error)?;
        let rows = open_column(&ColumnarReader::open(rows)?, ROWS)?.and_then(Into::into);
        let rows = rows.ok_or_else(|| storage_error("a segment does not say where its sources are"))?;
        Ok(Self { store: reader.get_store_reader(1)?, rows })
    }

    /// A nested object has the row of its top-level document.
    pub fn row(&self, doc: u32) -> u32 {
        self.rows.values.get_val(doc) as u32
    }

    pub fn get(&self, doc: u32) -> Result<OwnedBytes> {
        self.at_row(self.row(doc))
    }

    pub fn at_row(&self, row: u32) -> Result<OwnedBytes> {
        self.store.get_document_bytes(row).map_err(storage_error)
    }

    /// The number of rows.
    pub fn len(&self) -> u32 {
        self.rows.values.iter().max().map_or(0, |last| last as u32 + 1)
    }
}

impl SourcesWriter {
    pub fn new(segment: &SegmentWriter) -> Result<Self> {
        Ok(Self {
            store: StoreWriter::new(segment.part(SegmentComponent::Store)?, COMPRESSOR, BLOCK_BYTES, false)?,
            len: 0,
        })
    }

    /// Returns the source's row.
    pub fn push(&mut self, source: &[u8]) -> Result<u32> {
        self.store.store_bytes(source)?;
        self.len += 1;
        Ok(self.len - 1)
    }

    /// Copies every block of `sources`, and returns the rows that they now have.
    pub fn stack(&mut self, sources: Sources) -> Result<Vec<u32>> {
        let first = self.len;
        self.len += sources.len();
        self.store.stack(sources.store)?;
        Ok((first..self.len).collect())
    }

    /// `rows` has the row of each document.
    pub fn finish(self, segment: &SegmentWriter, rows: impl IntoIterator<Item = u32>) -> Result<()> {
        self.store.close()?;
        let mut column = ColumnarWriter::default();
        for (doc, row) in (0..).zip(rows) {
            column.record_numerical(doc, ROWS, i64::from(row));
        }
        let mut part = segment.part(SegmentComponent::Custom(ROWS.into()))?;
        column.serialize(segment.max_doc(), None, &mut part)?;
        Ok(part.terminate()?)
    }
}
