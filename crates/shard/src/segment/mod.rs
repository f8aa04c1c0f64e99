//! Immutable runs of documents, sorted by time and then by arrival.
//!
//! Documents without a time come first. A document's nested objects lie directly before it.

mod build;
mod column;
mod draft;
mod file;
mod id_filter;
mod merge;
mod merge_column;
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
use tantivy::directory::OwnedBytes;
pub use tantivy::index::SegmentId;
use tantivy::store::StoreReader;
use tantivy::{HasLen, InvertedIndexReader, SegmentReader};
use xxhash_rust::xxh3::xxh3_64;

use crate::disk::{corrupt, storage_error};
use crate::schema;
use crate::write::Stamp;
pub(crate) use build::build;
use column::Layout;
pub use column::{Column, ColumnReader, Cursor, Floats, Keywords, Numbers};
use file::SegmentFile;
pub(crate) use file::file_name;
pub(crate) use id_filter::IdHash;
pub(crate) use merge::{Merged, merge};
pub use nesting::Nesting;
pub use postings::{DocList, DocSeeker, Postings};

const COLUMNS_PART: &str = "columns";
const ID_FILTER_PART: &str = "ids";
/// The columns of a [`Stamp`], in the order of its fields.
const STAMP_COLUMNS: [&str; 3] = [schema::VERSION, schema::PRIMARY_TERM, schema::SEQ_NO];

pub struct Segment {
    file: SegmentFile,
    summary: Summary,
    reader: SegmentReader,
    text: Arc<InvertedIndexReader>,
    columns: OwnedBytes,
    id_filter: OwnedBytes,
    disk_bytes: u64,
    synced: OnceLock<Result<()>>,
    description: OnceLock<CommitFile>,
    nesting: OnceLock<Result<Option<Nesting>>>,
    sources: OnceLock<Result<StoreReader>>,
}

#[derive(Serialize, Deserialize)]
struct Summary {
    max_doc: u32,
    times: Option<RangeInclusive<i64>>,
    /// In the order of their names.
    columns: Vec<Layout>,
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

    /// `name` is from [`schema::column_name`] or a constant of that module. `None` if no document has a value.
    pub fn column(&self, name: &str) -> Option<Column<'_>> {
        self.summary.column(name, &self.columns)
    }

    /// One of the columns that every segment has.
    pub fn required(&self, name: &str) -> Result<Column<'_>> {
        self.column(name).ok_or_else(|| corrupt(&self.file.path(), format!("it has no {name:?}")))
    }

    /// `None` if every document is a top-level one.
    pub fn nesting(&self) -> Result<Option<&Nesting>> {
        let read = || Nesting::read(&Postings::of_keywords(self, schema::NESTED_PATH)?, self.max_doc());
        self.nesting.get_or_init(read).as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    /// For a nested object, its top-level document with `nested` filled in.
    pub fn document(&self, doc: u32) -> Result<StoredDocument> {
        let nested = self.nesting()?.map_or(Vec::new(), |nesting| nesting.lineage(doc));
        let doc = self.block(doc)?.end - 1;
        let name = |column| -> Result<_> {
            self.keyword(column, doc, 0)?.map(String::from_utf8).transpose().map_err(storage_error)
        };
        let Stamp { version, primary_term, seq_no } = self.stamp(doc)?;
        Ok(StoredDocument {
            id: name(schema::ID)?.unwrap_or_default(),
            routing: name(schema::ROUTING)?,
            version,
            seq_no,
            primary_term,
            source: self.source(doc)?,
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

    /// The document of `id`, which has `hash`. It may be deleted.
    pub(crate) fn find(&self, id: &str, hash: IdHash) -> Result<Option<u32>> {
        let mut found = None;
        if hash.may_be_in(&self.id_filter)
            && let Some(docs) = Postings::of_keywords(self, schema::ID)?.find(id)?
        {
            docs.read(&(0..self.max_doc()), |docs| found = docs.first().copied())?;
        }
        Ok(found)
    }

    pub(crate) fn stamp(&self, doc: u32) -> Result<Stamp> {
        let [version, primary_term, seq_no] = STAMP_COLUMNS
            .map(|name| self.required(name).map(|column| column.values().cursor().get(doc as usize).cast_unsigned()));
        Ok(Stamp { version: version?, primary_term: primary_term?, seq_no: seq_no? })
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
        let mut id_hashes = Vec::new();
        if let Some(ids) = self.keywords(schema::ID)? {
            let mut terms = ids.dictionary.stream()?;
            while terms.advance() {
                id_hashes.push(xxh3_64(terms.key()));
            }
        }
        let mut ids = self.required(schema::ID)?.reader();
        let stamps = STAMP_COLUMNS.into_iter().chain([schema::ARRIVAL]);
        let mut stamps = stamps.map(|name| Ok(self.required(name)?.values().cursor())).collect::<Result<Vec<_>>>()?;
        let mut facts = Vec::new();
        Ok((0..self.max_doc()).filter(|&doc| is_live(doc)).fold(0u64, |sum, doc| {
            let id = ids.first(doc).and_then(|ordinal| id_hashes.get(ordinal as usize)).copied();
            facts.clear();
            facts.push(id.unwrap_or(0).to_le_bytes());
            facts.extend(stamps.iter_mut().map(|column| column.get(doc as usize).to_le_bytes()));
            sum.wrapping_add(xxh3_64(facts.as_flattened()))
        }))
    }

    /// Has the file removed once nothing reads it.
    pub(crate) fn discard(&self) {
        self.file.set_kept(false);
    }

    fn read(file: SegmentFile, summary: Summary) -> Result<Arc<Self>> {
        let reader =
            SegmentReader::open(&file.as_segment(summary.max_doc)?).map_err(|error| corrupt(&file.path(), error))?;
        let part =
            |name| -> Result<_> { Ok(reader.open_read(writer::custom(name)).map_err(storage_error)?.read_bytes()?) };
        Ok(Arc::new(Self {
            text: reader.inverted_index(schema::TEXT).map_err(storage_error)?,
            columns: part(COLUMNS_PART)?,
            id_filter: part(ID_FILTER_PART)?,
            disk_bytes: file.map()?.len() as u64,
            file,
            summary,
            reader,
            synced: OnceLock::new(),
            description: OnceLock::new(),
            nesting: OnceLock::new(),
            sources: OnceLock::new(),
        }))
    }

    fn keywords(&self, column: &str) -> Result<Option<Keywords<'_>>> {
        self.column(column).map_or(Ok(None), Column::keywords)
    }

    /// The `nth` value of `doc` in a column of keywords.
    fn keyword(&self, column: &str, doc: u32, nth: usize) -> Result<Option<Vec<u8>>> {
        let Some(ordinal) = self.column(column).and_then(|column| column.reader().nth(doc, nth)) else {
            return Ok(None);
        };
        self.keywords(column)?.map(|keywords| keywords.term(ordinal)).transpose()
    }
}

impl Summary {
    fn column<'a>(&'a self, name: &str, part: &'a OwnedBytes) -> Option<Column<'a>> {
        let place = self.columns.binary_search_by(|layout| layout.name.as_str().cmp(name)).ok()?;
        Some(self.columns[place].open(part))
    }
}

impl std::fmt::Debug for Segment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:?} with {} documents at {:?}", self.id(), self.max_doc(), self.times())
    }
}
