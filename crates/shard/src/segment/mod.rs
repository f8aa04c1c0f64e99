//! Immutable runs of documents, sorted by time and then by arrival.
//!
//! Documents without a time come first. A document's nested objects lie directly before it.

mod build;
mod file;
mod merge;
mod nesting;
mod postings;
mod sources;
mod writer;

use std::fs::File;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use shardfold_model::Result;
use shardfold_wire::{CommitFile, StoredDocument};
use tantivy::columnar::{Column, ColumnarReader, DynamicColumn, StrColumn};
use tantivy::index::SegmentComponent;
pub use tantivy::index::SegmentId;
use tantivy::schema::IndexRecordOption;
use tantivy::{HasLen, InvertedIndexReader, SegmentReader, Term};
use xxhash_rust::xxh3::xxh3_64;

use crate::disk::{corrupt, storage_error};
use crate::schema;
use crate::write::Stamp;
pub(crate) use build::build;
use file::SegmentFile;
pub(crate) use file::file_name;
pub(crate) use merge::{Merged, merge};
pub use nesting::Nesting;
use sources::Sources;

pub struct Segment {
    file: SegmentFile,
    summary: Summary,
    reader: SegmentReader,
    columns: ColumnarReader,
    keywords: Arc<InvertedIndexReader>,
    disk_bytes: u64,
    synced: OnceLock<Result<()>>,
    description: OnceLock<CommitFile>,
    // Opening a column reads a header for every few hundred rows, so these wait until they are needed.
    nesting: OnceLock<Result<Option<Nesting>>>,
    identities: OnceLock<Result<Identities>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Summary {
    max_doc: u32,
    times: Option<RangeInclusive<i64>>,
}

/// The columns that every hit needs.
struct Identities {
    id: StrColumn,
    routing: Option<StrColumn>,
    version: Column<i64>,
    seq_no: Column<i64>,
    primary_term: Column<i64>,
    sources: Sources,
}

impl Segment {
    /// Unique among all shards. Whatever is derived from a segment may be cached under it.
    pub fn id(&self) -> SegmentId {
        self.file.id()
    }

    /// The number of documents, deleted and nested ones included.
    pub fn max_doc(&self) -> u32 {
        self.summary.max_doc
    }

    /// The least and greatest value of the index's time field, or `None` if no document has one.
    pub fn times(&self) -> Option<RangeInclusive<i64>> {
        self.summary.times.clone()
    }

    /// For postings. It knows nothing of deletes, columns or sources.
    pub fn reader(&self) -> &SegmentReader {
        &self.reader
    }

    /// `name` is from [`schema::column_name`] or a constant of that module. `None` if no document has a value.
    pub fn column(&self, name: &str) -> Result<Option<DynamicColumn>> {
        open_column(&self.columns, name)
    }

    /// [`Self::column`] as tantivy stores it, which is the fastest to read in bulk: term ordinals, or numbers for
    /// `tantivy::u64_to_i64` and `u64_to_f64`.
    pub fn raw_column(&self, name: &str) -> Result<Option<Column<u64>>> {
        Ok(self.columns.read_columns(name)?.first().map_or(Ok(None), |column| column.open_u64_lenient())?)
    }

    /// `None` if every document is a top-level one.
    pub fn nesting(&self) -> Result<Option<&Nesting>> {
        let read = || self.strings(schema::NESTED_PATH)?.map(|paths| Nesting::read(&paths, self.max_doc())).transpose();
        self.nesting.get_or_init(read).as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    /// For a nested object, its top-level document with `nested` filled in.
    pub fn document(&self, doc: u32) -> Result<StoredDocument> {
        let nested = self.nesting()?.map_or(Vec::new(), |nesting| nesting.lineage(doc));
        let doc = self.block(doc)?.end - 1;
        let identities = self.identities()?;
        let Stamp { version, primary_term, seq_no } = self.stamp(doc)?;
        Ok(StoredDocument {
            id: first_string(&identities.id, doc)?.unwrap_or_default(),
            routing: identities.routing.as_ref().map_or(Ok(None), |routing| first_string(routing, doc))?,
            version,
            seq_no,
            primary_term,
            source: String::from_utf8_lossy(&identities.sources.get(doc)?).into(),
            nested,
        })
    }

    pub(crate) fn open(folder: &Path, id: SegmentId) -> Result<Arc<Self>> {
        let (file, summary) = SegmentFile::open(folder, id)?;
        Self::read(file, summary)
    }

    pub(crate) fn disk_bytes(&self) -> u64 {
        self.disk_bytes
    }

    /// The document of `id`, a term of [`schema::ID`]. It may be deleted.
    pub(crate) fn find(&self, id: &Term) -> Result<Option<u32>> {
        let postings = self.keywords.read_block_postings(id, IndexRecordOption::Basic)?;
        Ok(postings.and_then(|postings| postings.docs().first().copied()))
    }

    pub(crate) fn stamp(&self, doc: u32) -> Result<Stamp> {
        let Identities { version, primary_term, seq_no, .. } = self.identities()?;
        let [version, primary_term, seq_no] =
            [version, primary_term, seq_no].map(|column| column.values.get_val(doc).cast_unsigned());
        Ok(Stamp { version, primary_term, seq_no })
    }

    /// The top-level document that is or holds `doc`, preceded by all of its nested objects.
    pub(crate) fn block(&self, doc: u32) -> Result<Range<u32>> {
        Ok(self.nesting()?.map_or(doc..doc + 1, |nesting| nesting.block(doc)))
    }

    /// Makes the file durable, and has it outlive this value.
    pub(crate) fn persist(&self) -> Result<()> {
        // A failure is final: the system may drop the unwritten pages, and report success the next time.
        let file = File::open(self.file.path())?;
        self.synced.get_or_init(|| Ok(file.sync_all()?)).clone()?;
        self.file.set_kept(true);
        Ok(())
    }

    /// What `describe` makes of the file. The first call checks it, so that damage does not get a fresh checksum.
    pub(crate) fn describe(&self, describe: fn(&Path) -> Result<CommitFile>) -> Result<CommitFile> {
        if let Some(known) = self.description.get() {
            return Ok(known.clone());
        }
        self.file.verify(self.reader.index())?;
        let description = describe(&self.file.path())?;
        Ok(self.description.get_or_init(|| description).clone())
    }

    /// The sum of a hash of the id, the stamp and the arrival of each document that `is_live`.
    pub(crate) fn checksum(&self, is_live: impl Fn(u32) -> bool) -> Result<u64> {
        let (ids, arrivals) = (&self.identities()?.id, self.required_ints(schema::ARRIVAL)?);
        let (mut terms, mut id_hashes) = (ids.dictionary().stream()?, Vec::new());
        while terms.advance() {
            id_hashes.push(xxh3_64(terms.key()));
        }
        (0..self.max_doc()).filter(|&doc| is_live(doc)).try_fold(0u64, |sum, doc| {
            let id = ids.ords().first(doc).and_then(|ordinal| id_hashes.get(ordinal as usize)).copied();
            let Stamp { version, primary_term, seq_no } = self.stamp(doc)?;
            let facts = [id.unwrap_or(0), version, primary_term, seq_no, arrivals.values.get_val(doc).cast_unsigned()];
            Ok(sum.wrapping_add(xxh3_64(facts.map(u64::to_le_bytes).as_flattened())))
        })
    }

    /// Has the file removed once nothing reads it.
    pub(crate) fn discard(&self) {
        self.file.set_kept(false);
    }

    fn read(file: SegmentFile, summary: Summary) -> Result<Arc<Self>> {
        let reader =
            SegmentReader::open(&file.as_segment(summary.max_doc)?).map_err(|error| corrupt(&file.path(), error))?;
        Ok(Arc::new(Self {
            columns: ColumnarReader::open(reader.open_read(SegmentComponent::FastFields).map_err(storage_error)?)?,
            keywords: reader.inverted_index(schema::KEYWORDS).map_err(storage_error)?,
            disk_bytes: file.map()?.len() as u64,
            file,
            summary,
            reader,
            synced: OnceLock::new(),
            description: OnceLock::new(),
            nesting: OnceLock::new(),
            identities: OnceLock::new(),
        }))
    }

    fn identities(&self) -> Result<&Identities> {
        let read = || {
            Ok(Identities {
                id: self.strings(schema::ID)?.ok_or_else(|| corrupt(&self.file.path(), "it has no ids"))?,
                routing: self.strings(schema::ROUTING)?,
                version: self.required_ints(schema::VERSION)?,
                seq_no: self.required_ints(schema::SEQ_NO)?,
                primary_term: self.required_ints(schema::PRIMARY_TERM)?,
                sources: Sources::open(&self.reader)?,
            })
        };
        self.identities.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    fn strings(&self, name: &str) -> Result<Option<StrColumn>> {
        Ok(self.column(name)?.and_then(Into::into))
    }

    fn required_ints(&self, name: &str) -> Result<Column<i64>> {
        self.column(name)?.and_then(Into::into).ok_or_else(|| corrupt(&self.file.path(), format!("it has no {name:?}")))
    }
}

impl std::fmt::Debug for Segment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:?} {:?}", self.id(), self.summary)
    }
}

fn first_string(column: &StrColumn, doc: u32) -> Result<Option<String>> {
    let Some(ordinal) = column.ords().first(doc) else { return Ok(None) };
    let mut text = String::new();
    column.ord_to_str(ordinal, &mut text)?;
    Ok(Some(text))
}

fn open_column(columns: &ColumnarReader, name: &str) -> Result<Option<DynamicColumn>> {
    Ok(columns.read_columns(name)?.first().map(|column| column.open()).transpose()?)
}
