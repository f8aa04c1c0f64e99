//! One file of the log, and an index of what lies where in it.

use std::fs::{self, File};
use std::io;
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use shardfold_model::Result;
use shardfold_wire::Run;

use super::frame::{END_MARK_LEN, Frame, Frames, end_mark};
use crate::disk::{Format, corrupt, replace_file, unreadable};

const FORMAT: Format = Format { magic: *b"SFLG", version: 2 };
const HEADER_LEN: usize = 12;
/// A section takes frames until it is this long.
const SECTION_BYTES: u64 = 256 << 10;

pub(crate) struct LogFile {
    pub path: PathBuf,
    pub written_at: SystemTime,
    pub(super) sections: Vec<Section>,
}

/// Whole frames, which can be read without those before them.
#[derive(Clone)]
pub(crate) struct Section {
    pub seq_nos: Range<u64>,
    pub arrivals: RangeInclusive<u64>,
    pub bytes: Range<u64>,
    path: Arc<Path>,
    /// That of its first run.
    definition: Bytes,
}

impl LogFile {
    pub(super) fn create(folder: &Path, first_seq_no: u64) -> Result<Self> {
        let name = format!("{first_seq_no:020}.log");
        replace_file(folder, &name, &FORMAT.seal(&())?)?;
        Ok(Self { path: folder.join(name), written_at: SystemTime::now(), sections: Vec::new() })
    }

    /// Gives `visit` each frame with its offset, and cuts off a torn end, which only the last file may have.
    pub(super) fn recover(path: PathBuf, is_last: bool, visit: impl FnMut(Frame, u64) -> Result<()>) -> Result<Self> {
        let (file, bytes) = Self::read(path, is_last, visit)?;
        // What was replayed may never have been synced, and must not vanish after it has been seen.
        if is_last {
            if file.is_torn(&bytes) {
                let (file, at) = (file.path.display(), file.len());
                tracing::warn!(%file, at, "dropping the unfinished end of a log, which is normal only after a crash");
            }
            let start = file.sections.last().map_or(file.len(), |section| section.bytes.start);
            file.rewrite(start, &bytes[start as usize..file.len() as usize])?;
            file.sync_to(file.len())?;
        }
        Ok(file)
    }

    /// Likewise, but changes nothing. Also returns all of its bytes.
    pub(super) fn read(
        path: PathBuf,
        is_last: bool,
        mut visit: impl FnMut(Frame, u64) -> Result<()>,
    ) -> Result<(Self, Vec<u8>)> {
        let bytes = fs::read(&path).map_err(|error| unreadable(&path, error))?;
        let (header, rest) = bytes.split_at_checked(HEADER_LEN).unwrap_or_default();
        FORMAT.unseal::<()>(&path, header)?;
        let mut file = Self { written_at: fs::metadata(&path)?.modified()?, path, sections: Vec::new() };
        let mut frames = Frames { bytes: rest, offset: file.len(), definition: Bytes::new() };
        while let Some(frame) = frames.next() {
            let offset = file.len();
            file.note(&frame.runs, frames.offset);
            visit(frame, offset)?;
        }
        if frames.bytes.len() > END_MARK_LEN && (!is_last || frames.has_later_frame()) {
            return Err(corrupt(&file.path, format!("the checksum at byte {} does not match", file.len())));
        }
        Ok((file, bytes))
    }

    /// Whether `bytes`, which it was read from, go on past its last whole frame with anything but the mark.
    pub(super) fn is_torn(&self, bytes: &[u8]) -> bool {
        !end_mark(self.len()).starts_with(&bytes[self.len() as usize..])
    }

    pub fn len(&self) -> u64 {
        self.sections.last().map_or(HEADER_LEN as u64, |section| section.bytes.end)
    }

    pub fn next_seq_no(&self) -> u64 {
        self.sections.last().map_or(0, |section| section.seq_nos.end)
    }

    pub fn latest_arrival(&self) -> u64 {
        self.sections.iter().map(|section| *section.arrivals.end()).max().unwrap_or(0)
    }

    /// Indexes a frame that now ends the file, at `len`.
    pub(super) fn note(&mut self, runs: &[Run], len: u64) {
        let Some(first) = runs.first() else { return };
        let start = self.len();
        let open = self.sections.pop_if(|section| start - section.bytes.start < SECTION_BYTES);
        let mut section = open.unwrap_or_else(|| Section {
            seq_nos: first.seq_nos.clone(),
            arrivals: first.arrivals.clone(),
            bytes: start..len,
            path: self.path.as_path().into(),
            definition: first.definition.clone(),
        });
        for Run { seq_nos, arrivals, .. } in runs {
            let (earliest, latest) = section.arrivals.into_inner();
            section.arrivals = earliest.min(*arrivals.start())..=latest.max(*arrivals.end());
            (section.seq_nos.end, section.bytes.end) = (seq_nos.end, len);
        }
        self.sections.push(section);
    }

    /// Durably drops the last frame, which starts at `offset` with the operation `seq_no`.
    pub(super) fn cut(&mut self, offset: u64, seq_no: u64) -> io::Result<()> {
        self.sync_to(offset)?;
        self.sections.pop_if(|section| section.bytes.start >= offset);
        if let Some(section) = self.sections.last_mut() {
            (section.bytes.end, section.seq_nos.end) = (offset, seq_no);
        }
        Ok(())
    }

    /// If the sync of `bytes` has failed, Linux still reads them from its cache, but no later sync writes them.
    fn rewrite(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        match File::options().write(true).open(&self.path)?.write_all_at(bytes, offset) {
            // Only a file system that copies on write needs room for this, and a full one must still open.
            Err(error) if error.kind() == io::ErrorKind::StorageFull => Ok(()),
            written => written,
        }
    }

    /// Drops whatever follows `len`.
    pub(super) fn sync_to(&self, len: u64) -> io::Result<()> {
        let file = File::options().write(true).open(&self.path)?;
        if file.metadata()?.len() != len {
            file.set_len(len)?;
        }
        file.sync_all().inspect(|()| mark_end(&file, len))
    }
}

/// Says that all before `len` is synced. The mark itself need not be, and nothing is lost if it cannot be written.
pub(super) fn mark_end(file: &File, len: u64) {
    let _ = file.write_all_at(&end_mark(len), len);
}

impl Section {
    pub fn read(&self) -> Result<Vec<Run>> {
        let (mut header, mut bytes) = ([0; HEADER_LEN], vec![0; (self.bytes.end - self.bytes.start) as usize]);
        let read =
            |file: File| file.read_exact_at(&mut header, 0).and(file.read_exact_at(&mut bytes, self.bytes.start));
        File::open(&self.path).and_then(read).map_err(|error| unreadable(&self.path, error))?;
        FORMAT.unseal::<()>(&self.path, &header)?;
        let mut frames = Frames { bytes: &bytes, offset: self.bytes.start, definition: self.definition.clone() };
        let runs = frames.by_ref().flat_map(|frame| frame.runs).collect();
        if frames.offset != self.bytes.end {
            return Err(corrupt(&self.path, format!("the checksum at byte {} does not match", frames.offset)));
        }
        Ok(runs)
    }
}
