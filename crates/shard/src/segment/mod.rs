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
mod pages;
mod postings;
mod sources;
mod writer;

use std::fs::File;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardfold_model::{Error, Result};
use shardfold_wire::{CommitFile, StoredDocument};
use tantivy::index::SegmentComponent;
pub use tantivy::index::SegmentId;
use tantivy::store::StoreReader;
use tantivy::{InvertedIndexReader, SegmentReader};
use xxhash_rust::xxh3::xxh3_64;

use crate::disk::{corrupt, storage_error};
use crate::schema;
use crate::write::Stamp;
pub(crate) use build::build;
use column::Layout;
pub use column::{Column, ColumnReader, Cursor, Floats, Keywords, Numbers};
use file::SegmentFile;
pub(crate) use file::{Medium, file_name, id_of};
pub(crate) use id_filter::IdHash;
pub(crate) use merge::{Merged, merge};
pub use nesting::Nesting;
use pages::{Pages, Part};
pub use postings::{DocList, DocSeeker, Postings};

const COLUMNS_PART: &str = "columns";
const ID_FILTER_PART: &str = "ids";
/// The columns of a [`Stamp`], in the order of its fields.
const STAMP_COLUMNS: [&str; 3] = [schema::VERSION, schema::PRIMARY_TERM, schema::SEQ_NO];

pub struct Segment {
    file: SegmentFile,
    summary: Summary,
    reader: SegmentReader,
    pages: Arc<Pages>,
    columns: Part,
    id_filter: Part,
    /// The dictionary of `text`.
    tokens: Part,
    text: OnceLock<Result<Arc<InvertedIndexReader>>>,
    synced: OnceLock<Result<()>>,
    description: OnceLock<CommitFile>,
    nesting: OnceLock<Result<Option<Nesting>>>,
    sources: Mutex<Option<Arc<StoreReader>>>,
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
        self.pages.file_bytes() as u64
    }

    /// What a read or a check has found.
    pub(crate) fn damage(&self) -> Option<&Error> {
        self.pages.damage()
    }

    /// Has every page checked again when it is next read.
    pub(crate) fn distrust(&self) {
        self.pages.distrust();
        // The reader does not come back for its index of blocks.
        self.sources.lock().take();
    }

    /// Checks every byte.
    pub(crate) fn verify(&self) -> Result<()> {
        let mut next = Some(0);
        while let Some(start) = next {
            next = self.verify_from(start)?;
        }
        Ok(())
    }

    /// Checks about a megabyte, and returns where to go on.
    pub(crate) fn verify_from(&self, start: usize) -> Result<Option<usize>> {
        self.pages.verify(start).inspect_err(|_| self.distrust())
    }

    /// The document of `id`, which has `hash`. It may be deleted.
    pub(crate) fn find(&self, id: &str, hash: IdHash) -> Result<Option<u32>> {
        let mut found = None;
        if hash.may_be_in(&self.id_filter)?
            && let Some(docs) = Postings::of_keywords(self, schema::ID)?.find(id)?
        {
            docs.read(&(0..self.max_doc()), |docs| found = docs.first().copied())?;
        }
        Ok(found)
    }

    pub(crate) fn stamp(&self, doc: u32) -> Result<Stamp> {
        let [version, primary_term, seq_no] =
            STAMP_COLUMNS.map(|name| self.required(name)?.values().get(doc as usize).map(i64::cast_unsigned));
        Ok(Stamp { version: version?, primary_term: primary_term?, seq_no: seq_no? })
    }

    /// The top-level document that is or holds `doc`, preceded by all of its nested objects.
    pub(crate) fn block(&self, doc: u32) -> Result<Range<u32>> {
        Ok(self.nesting()?.map_or(doc..doc + 1, |nesting| nesting.block(doc)))
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.file.is_in_memory()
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
        self.verify()?;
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
        let mut ids = self.required(schema::ID)?.reader()?;
        let stamps = STAMP_COLUMNS.into_iter().chain([schema::ARRIVAL]);
        let mut stamps = stamps.map(|name| self.required(name)?.values().cursor()).collect::<Result<Vec<_>>>()?;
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
        let (segment, pages) = (file.as_segment(summary.max_doc)?, file.pages()?);
        let explain = |error| pages.damage().cloned().unwrap_or(error);
        let reader = SegmentReader::open(&segment).map_err(|error| explain(corrupt(&file.path(), error)))?;
        let part = |component| file.part(&segment, component).map_err(explain);
        Ok(Arc::new(Self {
            columns: part(writer::custom(COLUMNS_PART))?,
            id_filter: part(writer::custom(ID_FILTER_PART))?,
            tokens: part(SegmentComponent::Terms)?,
            file,
            summary,
            reader,
            pages,
            text: OnceLock::new(),
            synced: OnceLock::new(),
            description: OnceLock::new(),
            nesting: OnceLock::new(),
            sources: Mutex::default(),
        }))
    }

    fn text(&self) -> Result<&InvertedIndexReader> {
        // The reader does not come back for its dictionary.
        self.tokens.read(0..self.tokens.len())?;
        let text = self.text.get_or_init(|| self.reader.inverted_index(schema::TEXT).map_err(storage_error));
        text.as_deref().map_err(Clone::clone)
    }

    fn keywords(&self, column: &str) -> Result<Option<Keywords<'_>>> {
        self.column(column).map_or(Ok(None), Column::keywords)
    }

    /// The `nth` value of `doc` in a column of keywords.
    fn keyword(&self, column: &str, doc: u32, nth: usize) -> Result<Option<Vec<u8>>> {
        let Some(ordinal) = self.column(column).map_or(Ok(None), |column| column.nth(doc, nth))? else {
            return Ok(None);
        };
        self.keywords(column)?.map(|keywords| keywords.term(ordinal)).transpose()
    }
}

impl Summary {
    fn column<'a>(&'a self, name: &str, part: &'a Part) -> Option<Column<'a>> {
        let place = self.columns.binary_search_by(|layout| layout.name.as_str().cmp(name)).ok()?;
        Some(self.columns[place].open(part))
    }
}

impl std::fmt::Debug for Segment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:?} with {} documents at {:?}", self.id(), self.max_doc(), self.times())
    }
}
