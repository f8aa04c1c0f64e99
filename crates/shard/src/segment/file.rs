//! One file for a whole segment: its parts end to end, then a footer that locates them and has their checksums.
//!
//! A segment thus costs one sync and one memory map.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardfold_model::Result;
use tantivy::directory::error::{DeleteError, OpenReadError, OpenWriteError};
use tantivy::directory::{
    AntiCallToken, FileHandle, FileSlice, MmapDirectory, OwnedBytes, TerminatingWrite, WatchCallback, WatchHandle,
    WritePtr,
};
use tantivy::index::{SegmentComponent, SegmentId};
use tantivy::{Directory, HasLen, Index, IndexSettings};
use tempfile::SpooledTempFile;

use super::pages::{Checksums, Pages, Part};
use crate::disk::{Format, corrupt, storage_error, unreadable};
use crate::schema::tantivy_schema;

const FORMAT: Format = Format { magic: *b"SFSG", version: 3 };

/// A part that outgrows this waits in a temporary file for its turn to be appended.
const SPOOL_BYTES: usize = 16 << 20;

/// Where the bytes of a new segment go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Medium {
    Disk,
    /// Such a segment can be searched and merged, but not persisted or copied.
    Memory,
}

#[derive(Debug, Clone)]
pub(super) struct SegmentFile(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    folder: PathBuf,
    id: SegmentId,
    /// Whether the file outlives this value.
    is_kept: AtomicBool,
    state: Mutex<State>,
    /// Stands in for the file.
    memory: Option<Mutex<Vec<u8>>>,
}

#[derive(Debug, Default)]
struct State {
    /// The extension that tantivy gave each part, and its bytes.
    parts: Vec<(String, Range<usize>)>,
    checksums: Checksums,
    /// Made anew whenever the file has grown.
    pages: Option<Arc<Pages>>,
}

#[derive(Serialize, Deserialize)]
struct Footer<T> {
    parts: Vec<(String, Range<usize>)>,
    checksums: Checksums,
    summary: T,
}

struct PartWriter {
    file: SegmentFile,
    extension: String,
    spool: SpooledTempFile,
}

pub(crate) fn file_name(id: SegmentId) -> String {
    format!("{}.segment", id.uuid_string())
}

pub(crate) fn id_of(path: &Path) -> Option<SegmentId> {
    SegmentId::from_uuid_string(path.file_stem()?.to_str()?).ok()
}

impl SegmentFile {
    /// Removed when dropped, unless it is [kept](Self::set_kept).
    pub fn create(folder: &Path, medium: Medium) -> Result<Self> {
        let file = Self::new(folder, SegmentId::generate_random(), false, medium);
        if medium == Medium::Disk {
            File::create_new(file.path())?;
        }
        Ok(file)
    }

    /// Also returns the summary that the file was finished with.
    pub fn open<T: serde::de::DeserializeOwned>(folder: &Path, id: SegmentId) -> Result<(Self, T)> {
        let file = Self::new(folder, id, true, Medium::Disk);
        let (path, bytes) = (file.path(), file.map()?);
        let footer = bytes
            .split_last_chunk()
            .and_then(|(rest, len)| rest.get(rest.len().checked_sub(u32::from_le_bytes(*len) as usize)?..))
            .ok_or_else(|| corrupt(&path, "it has no footer"))?;
        let Footer { parts, checksums, summary } = FORMAT.unseal(&path, footer)?;
        let pages = Some(Pages::new(path, bytes, checksums)?);
        *file.0.state.lock() = State { parts, checksums: Checksums::default(), pages };
        Ok((file, summary))
    }

    fn new(folder: &Path, id: SegmentId, is_kept: bool, medium: Medium) -> Self {
        let memory = (medium == Medium::Memory).then(Mutex::default);
        Self(Arc::new(Shared { folder: folder.into(), id, is_kept: is_kept.into(), state: Mutex::default(), memory }))
    }

    pub fn is_in_memory(&self) -> bool {
        self.0.memory.is_some()
    }

    pub fn id(&self) -> SegmentId {
        self.0.id
    }

    pub fn path(&self) -> PathBuf {
        self.0.path()
    }

    pub fn set_kept(&self, is_kept: bool) {
        self.0.is_kept.store(is_kept, SeqCst);
    }

    /// This file as tantivy sees it.
    pub fn as_segment(&self, max_doc: u32) -> Result<tantivy::Segment> {
        let index = Index::create(self.clone(), tantivy_schema(), IndexSettings::default()).map_err(storage_error)?;
        Ok(index.segment(index.new_segment_meta(self.id(), max_doc)))
    }

    pub fn finish(&self, summary: &impl Serialize) -> Result<()> {
        let mut state = self.0.state.lock();
        let mut footer =
            FORMAT.seal(&Footer { parts: state.parts.clone(), checksums: state.checksums.clone(), summary })?;
        footer.extend((footer.len() as u32).to_le_bytes());
        state.pages = None;
        Ok(self.append(&footer)?)
    }

    pub fn pages(&self) -> Result<Arc<Pages>> {
        let mut state = self.0.state.lock();
        if let Some(pages) = &state.pages {
            return Ok(pages.clone());
        }
        let pages = Pages::new(self.path(), self.map()?, state.checksums.clone())?;
        Ok(state.pages.insert(pages).clone())
    }

    /// Without the footer that tantivy gives it. `segment` is [this file](Self::as_segment).
    pub fn part(&self, segment: &tantivy::Segment, component: SegmentComponent) -> Result<Part> {
        let start = self.locate(&segment.relative_path(component.clone())).unwrap_or_default().start;
        Ok(self.pages()?.part(start..start + segment.open_read(component).map_err(storage_error)?.len()))
    }

    fn map(&self) -> Result<OwnedBytes> {
        if let Some(memory) = &self.0.memory {
            return Ok(OwnedBytes::new(memory.lock().clone()));
        }
        // tantivy's errors do not tell a missing file from others.
        fs::metadata(self.path()).map_err(|error| unreadable(&self.path(), error))?;
        let folder = MmapDirectory::open(&self.0.folder).map_err(storage_error)?;
        Ok(folder.open_read(Path::new(&file_name(self.id()))).map_err(storage_error)?.read_bytes()?)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        match &self.0.memory {
            Some(memory) => memory.lock().write_all(bytes),
            None => File::options().append(true).open(self.path())?.write_all(bytes),
        }
    }

    fn locate(&self, path: &Path) -> Option<Range<usize>> {
        let state = self.0.state.lock();
        state.parts.iter().find(|(name, _)| *name == extension(path)).map(|(_, bytes)| bytes.clone())
    }
}

impl Shared {
    fn path(&self) -> PathBuf {
        self.folder.join(file_name(self.id))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if !self.is_kept.load(SeqCst) {
            // A file that stays behind is removed when its shard is next opened.
            let _ = fs::remove_file(self.path());
        }
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().into()
}

/// Holds parts only. tantivy's own lists of files and segments are discarded, since the manifest replaces them.
impl Directory for SegmentFile {
    fn get_file_handle(&self, path: &Path) -> Result<Arc<dyn FileHandle>, OpenReadError> {
        Ok(Arc::new(self.open_read(path)?))
    }

    fn open_read(&self, path: &Path) -> Result<FileSlice, OpenReadError> {
        let bytes = self.locate(path).ok_or_else(|| OpenReadError::FileDoesNotExist(path.into()))?;
        let pages = self.pages().map_err(|error| OpenReadError::wrap_io_error(io::Error::other(error), self.path()))?;
        Ok(FileSlice::new(pages).slice(bytes))
    }

    fn exists(&self, path: &Path) -> Result<bool, OpenReadError> {
        Ok(self.locate(path).is_some())
    }

    fn open_write(&self, path: &Path) -> Result<WritePtr, OpenWriteError> {
        let spool = SpooledTempFile::new_in(if self.is_in_memory() { usize::MAX } else { SPOOL_BYTES }, &self.0.folder);
        Ok(BufWriter::new(Box::new(PartWriter { file: self.clone(), extension: extension(path), spool })))
    }

    fn delete(&self, path: &Path) -> Result<(), DeleteError> {
        Err(DeleteError::FileDoesNotExist(path.into()))
    }

    fn atomic_read(&self, path: &Path) -> Result<Vec<u8>, OpenReadError> {
        Err(OpenReadError::FileDoesNotExist(path.into()))
    }

    fn atomic_write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    fn watch(&self, _: WatchCallback) -> tantivy::Result<WatchHandle> {
        Ok(WatchHandle::empty())
    }
}

impl Write for PartWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.spool.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl TerminatingWrite for PartWriter {
    fn terminate_ref(&mut self, _: AntiCallToken) -> io::Result<()> {
        let mut state = self.file.0.state.lock();
        let start = state.checksums.len();
        self.spool.rewind()?;
        let mut input = BufReader::with_capacity(1 << 18, &mut self.spool);
        while let chunk @ [_, ..] = input.fill_buf()? {
            self.file.append(chunk)?;
            state.checksums.add(chunk);
            let len = chunk.len();
            input.consume(len);
        }
        let bytes = start..state.checksums.len();
        state.parts.push((self.extension.clone(), bytes));
        state.pages = None;
        Ok(())
    }
}
