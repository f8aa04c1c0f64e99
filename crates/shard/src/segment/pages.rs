//! A segment's bytes, in pages that each have a checksum. A page is checked when it is read, so opening costs nothing.
//!
//! A page that has passed is trusted for a while only, because the system may drop it and read it from the disk again.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use shardfold_model::{Error, ErrorKind, Result};
use tantivy::HasLen;
use tantivy::directory::{FileHandle, FileSlice, OwnedBytes};

use crate::disk::{corrupt, unreadable};

const PAGE_BYTES: usize = 32 << 10;
/// How much [`Pages::verify`] reads at once.
const VERIFIED_BYTES: usize = 32 * PAGE_BYTES;

/// Of the bytes that were added so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Checksums {
    len: usize,
    pages: Vec<u32>,
}

#[derive(Debug)]
pub(super) struct Pages {
    path: PathBuf,
    /// The whole file.
    map: OwnedBytes,
    checksums: Checksums,
    /// Of what follows the pages.
    footer_checksum: u32,
    /// A bit for each page.
    trusted: Vec<AtomicU64>,
    damage: OnceLock<Error>,
}

/// A stretch of the file. Its methods count from its start.
#[derive(Clone)]
pub(super) struct Part {
    pages: Arc<Pages>,
    bytes: Range<usize>,
}

impl Checksums {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn add(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let filled = self.len % PAGE_BYTES;
            let (fitting, rest) = bytes.split_at(bytes.len().min(PAGE_BYTES - filled));
            let mut hasher = crc32fast::Hasher::new_with_initial(self.pages.pop_if(|_| filled > 0).unwrap_or(0));
            hasher.update(fitting);
            self.pages.push(hasher.finalize());
            (self.len, bytes) = (self.len + fitting.len(), rest);
        }
    }
}

impl Pages {
    /// The caller has checked the footer, or has just written it.
    pub fn new(path: PathBuf, map: OwnedBytes, checksums: Checksums) -> Result<Arc<Self>> {
        let footer_checksum =
            crc32fast::hash(map.get(checksums.len..).ok_or_else(|| corrupt(&path, "it is too short"))?);
        let trusted = checksums.pages.chunks(64).map(|_| AtomicU64::new(0)).collect();
        Ok(Arc::new(Self { path, map, checksums, footer_checksum, trusted, damage: OnceLock::new() }))
    }

    pub fn file_bytes(&self) -> usize {
        self.map.len()
    }

    pub fn part(self: Arc<Self>, bytes: Range<usize>) -> Part {
        Part { pages: self, bytes }
    }

    /// The first that was found.
    pub fn damage(&self) -> Option<&Error> {
        self.damage.get()
    }

    pub fn distrust(&self) {
        self.trusted.iter().for_each(|word| word.store(0, Relaxed));
    }

    /// Checks some pages from `start` on whether they are trusted or not, and after the last the footer. Returns where
    /// to go on. It reads the file rather than the map, where a bad sector would end the process.
    pub fn verify(&self, start: usize) -> Result<Option<usize>> {
        let pages_end = self.checksums.len.min(start + VERIFIED_BYTES);
        let is_last = pages_end == self.checksums.len;
        let mut bytes = vec![0; if is_last { self.map.len() } else { pages_end } - start];
        let read = File::open(&self.path).and_then(|file| file.read_exact_at(&mut bytes, start as u64));
        read.map_err(|error| self.note(unreadable(&self.path, error)))?;
        let (pages, footer) = bytes.split_at(pages_end - start);
        (start / PAGE_BYTES..).zip(pages.chunks(PAGE_BYTES)).try_for_each(|(page, bytes)| self.compare(page, bytes))?;
        if is_last && crc32fast::hash(footer) != self.footer_checksum {
            return Err(self.note(corrupt(&self.path, "the checksum of its footer does not match")));
        }
        Ok((!is_last).then_some(pages_end))
    }

    #[inline]
    fn check(&self, bytes: &Range<usize>) -> Result<()> {
        if bytes.start > bytes.end || bytes.end > self.checksums.len {
            return Err(corrupt(&self.path, "it points past its end"));
        }
        let mut page = bytes.start / PAGE_BYTES;
        while page * PAGE_BYTES < bytes.end {
            page += match (self.trusted[page / 64].load(Relaxed) >> (page % 64)).trailing_ones() {
                0 => self.check_page(page).map(|()| 1)?,
                trusted => trusted as usize,
            };
        }
        Ok(())
    }

    #[cold]
    fn check_page(&self, page: usize) -> Result<()> {
        self.compare(page, &self.map[page * PAGE_BYTES..self.checksums.len.min((page + 1) * PAGE_BYTES)])?;
        self.trusted[page / 64].fetch_or(1 << (page % 64), Relaxed);
        Ok(())
    }

    fn compare(&self, page: usize, bytes: &[u8]) -> Result<()> {
        if self.checksums.pages.get(page) == Some(&crc32fast::hash(bytes)) {
            return Ok(());
        }
        let (start, end) = (page * PAGE_BYTES, page * PAGE_BYTES + bytes.len());
        Err(self.note(corrupt(&self.path, format!("the checksum of bytes {start} to {end} does not match"))))
    }

    fn note(&self, error: Error) -> Error {
        if error.kind == ErrorKind::Corrupt {
            self.distrust();
            self.damage.get_or_init(|| error.clone());
        }
        error
    }
}

impl HasLen for Pages {
    fn len(&self) -> usize {
        self.checksums.len
    }
}

impl FileHandle for Pages {
    fn read_bytes(&self, bytes: Range<usize>) -> io::Result<OwnedBytes> {
        self.check(&bytes).map_err(io::Error::other)?;
        Ok(self.map.slice(bytes))
    }
}

impl Part {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn read(&self, bytes: Range<usize>) -> Result<&[u8]> {
        let bytes = self.in_file(bytes);
        self.pages.check(&bytes)?;
        Ok(&self.pages.map[bytes])
    }

    /// All of it, of which the caller uses only what it has [read](Self::read).
    #[inline]
    pub fn unchecked(&self) -> &[u8] {
        &self.pages.map[self.bytes.clone()]
    }

    /// For tantivy. What it reads is checked.
    pub fn slice(&self, bytes: Range<usize>) -> FileSlice {
        FileSlice::new(self.pages.clone()).slice(self.in_file(bytes))
    }

    pub fn distrust(&self, bytes: Range<usize>) {
        let Range { start, end } = self.in_file(bytes);
        for page in start / PAGE_BYTES..end.div_ceil(PAGE_BYTES) {
            self.pages.trusted[page / 64].fetch_and(!(1 << (page % 64)), Relaxed);
        }
    }

    #[inline]
    fn in_file(&self, bytes: Range<usize>) -> Range<usize> {
        self.bytes.start.saturating_add(bytes.start)..self.bytes.start.saturating_add(bytes.end)
    }
}

#[cfg(test)]
impl Part {
    /// Holds `found`, and the checksums of `written`.
    pub fn in_memory(written: &[u8], found: Vec<u8>) -> Self {
        let mut checksums = Checksums::default();
        written.chunks(PAGE_BYTES / 3).for_each(|chunk| checksums.add(chunk));
        Pages::new("memory".into(), OwnedBytes::new(found), checksums).unwrap().part(0..written.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reads_of_the_damaged_page_fail() {
        let written: Vec<u8> = (0..70 * PAGE_BYTES + 5).map(|place| (place % 251) as u8).collect();
        for page in [0, 63, 64, 70] {
            let (mut found, start) = (written.clone(), page * PAGE_BYTES);
            found[start + 4] ^= 1;
            let (part, end) = (Part::in_memory(&written, found), written.len().min(start + PAGE_BYTES));
            assert!(part.read(0..start).is_ok() && (page == 70 || part.read(end..written.len()).is_ok()));
            assert!(part.pages.damage().is_none());
            assert!(part.read(0..written.len()).is_err() && part.slice(end - 1..end).read_bytes().is_err());
            assert!(part.pages.damage().unwrap().reason.contains(&format!("bytes {start} to {end}")));
        }
    }
}
