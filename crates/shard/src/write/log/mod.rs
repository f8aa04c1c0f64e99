//! The write-ahead log: files of checksummed frames, each named by its first sequence number.
//!
//! A frame is synced before the next is begun, so a crash can tear only the last frame of the last file. It is also
//! committed before the next is begun, so only the last frame, the *tail*, can ever be taken back.

mod check;
mod file;
mod frame;

use std::fs::{self, File};
use std::mem;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;
use shardfold_model::{Error, Result};
use shardfold_wire::Run;

use crate::disk::{corrupt, files_in};
use file::mark_end;
pub(crate) use file::{LogFile, Section};
#[cfg(test)]
pub(crate) use frame::END_MARK_LEN;
use frame::Frame;

pub(crate) struct Log {
    folder: PathBuf,
    closed: Vec<LogFile>,
    open: Option<OpenFile>,
    next_seq_no: u64,
    /// The last frame and its offset, until it is known to be committed.
    tail: Option<(Vec<Run>, u64)>,
}

struct OpenFile {
    file: File,
    durable: LogFile,
    /// That of the last run.
    definition: Bytes,
    /// Whether an append failed and may have left bytes past the end of `durable`.
    is_torn: bool,
}

impl Log {
    /// Gives `replay` the committed runs from `next_seq_no` on.
    pub fn recover(folder: &Path, next_seq_no: u64, mut replay: impl FnMut(&Run) -> Result<()>) -> Result<Self> {
        let mut log = Self { folder: folder.into(), closed: Vec::new(), open: None, next_seq_no, tail: None };
        let paths = files_in(folder, "log")?;
        for path in &paths {
            let file = LogFile::recover(path.clone(), Some(path) == paths.last(), |mut frame, offset| {
                log.next_seq_no = frame.follow(next_seq_no, log.next_seq_no, path)?;
                log.take_tail().iter().try_for_each(&mut replay)?;
                if frame.is_committed || frame.runs.is_empty() {
                    return frame.runs.iter().try_for_each(&mut replay);
                }
                log.tail = Some((frame.runs, offset));
                Ok(())
            })?;
            log.keep(file)?;
        }
        Ok(log)
    }

    /// Empty if everything is committed.
    pub fn tail(&self) -> &[Run] {
        self.tail.as_ref().map_or(&[], |(runs, _)| runs)
    }

    /// Takes the tail to be committed.
    pub fn take_tail(&mut self) -> Vec<Run> {
        self.tail.take().map_or(Vec::new(), |(runs, _)| runs)
    }

    /// From the oldest to the newest.
    pub fn closed_files(&self) -> &[LogFile] {
        &self.closed
    }

    pub fn sections(&self) -> impl Iterator<Item = &Section> {
        self.files().flat_map(|file| &file.sections)
    }

    /// The size of the files that have operations from `seq_no` on.
    pub fn bytes_from(&self, seq_no: u64) -> u64 {
        self.files().filter(|file| file.next_seq_no() > seq_no).map(LogFile::len).sum()
    }

    /// Makes all of the runs durable with one sync, or none of them. Unless they are committed they become the tail.
    pub fn append(&mut self, runs: Vec<Run>, is_committed: bool) -> Result<()> {
        let Some(definition) = runs.last().map(|run| run.definition.clone()) else { return Ok(()) };
        let next_seq_no = continued(self.next_seq_no, &runs).filter(|_| self.tail.is_none()).ok_or_else(|| {
            Error::internal(format!("the operations do not continue the log, which ends before {}", self.next_seq_no))
        })?;
        let open = match &mut self.open {
            Some(open) => open,
            closed => closed.insert(OpenFile::create(&self.folder, self.next_seq_no)?),
        };
        let (frame, offset) = (Frame { is_committed, runs }, open.durable.len());
        let bytes = frame.encode(offset, open.definition.clone())?;
        open.append(&bytes).map_err(|error| {
            let outcome =
                if open.is_torn { "and the writes may appear after a restart" } else { "so nothing was stored" };
            Error {
                reason: format!("could not write to [{}], {outcome}: {error}", open.durable.path.display()),
                ..error
            }
        })?;
        open.durable.note(&frame.runs, offset + bytes.len() as u64);
        (open.durable.written_at, open.definition, self.next_seq_no) = (SystemTime::now(), definition, next_seq_no);
        self.tail = (!is_committed).then_some((frame.runs, offset));
        Ok(())
    }

    /// Durably takes back the tail.
    pub fn discard_tail(&mut self) -> Result<()> {
        let Some((seq_no, offset)) = self.tail.as_ref().map(|(runs, offset)| (runs[0].seq_nos.start, *offset)) else {
            return Ok(());
        };
        self.roll()?;
        self.closed.last_mut().map(|file| file.cut(offset, seq_no)).transpose()?;
        (self.tail, self.next_seq_no) = (None, seq_no);
        self.closed.pop().map_or(Ok(()), |file| self.keep(file))
    }

    /// Has later records go to a new file, so that the present ones can be trimmed.
    pub fn roll(&mut self) -> Result<()> {
        self.open.as_mut().map(OpenFile::repair).transpose()?;
        self.open.take().map_or(Ok(()), |open| self.keep(open.durable))
    }

    /// Forgets the closed files whose records all precede `seq_no`, and returns them for the caller to remove.
    pub fn trim(&mut self, seq_no: u64) -> Vec<PathBuf> {
        self.closed.extract_if(.., |file| file.next_seq_no() <= seq_no).map(|file| file.path).collect()
    }

    fn files(&self) -> impl Iterator<Item = &LogFile> {
        self.closed.iter().chain(self.open.as_ref().map(|open| &open.durable))
    }

    /// A file without records goes, since its successor would have the same name.
    fn keep(&mut self, file: LogFile) -> Result<()> {
        if file.sections.is_empty() {
            return Ok(fs::remove_file(file.path)?);
        }
        self.closed.push(file);
        Ok(())
    }
}

impl OpenFile {
    fn create(folder: &Path, next_seq_no: u64) -> Result<Self> {
        let durable = LogFile::create(folder, next_seq_no)?;
        let file = File::options().write(true).open(&durable.path)?;
        Ok(Self { file, durable, definition: Bytes::new(), is_torn: false })
    }

    fn append(&mut self, frame: &[u8]) -> Result<()> {
        self.repair()?;
        let offset = self.durable.len();
        let synced = self.file.write_all_at(frame, offset).and_then(|()| self.file.sync_data());
        Ok(synced.map(|()| mark_end(&self.file, offset + frame.len() as u64)).inspect_err(|_| {
            self.is_torn = true;
            // If this fails too, the next append tries again.
            let _ = self.repair();
        })?)
    }

    fn repair(&mut self) -> Result<()> {
        if self.is_torn {
            self.durable.sync_to(self.durable.len())?;
            self.is_torn = false;
        }
        Ok(())
    }
}

impl Frame {
    /// Drops the runs before `flushed`, and returns where the others end. They must start at `seq_no`.
    fn follow(&mut self, flushed: u64, seq_no: u64, path: &Path) -> Result<u64> {
        self.runs.retain(|run| run.seq_nos.end > flushed);
        continued(seq_no, &self.runs)
            .ok_or_else(|| corrupt(path, format!("operations from {seq_no} on are missing before it")))
    }
}

/// Where `runs` end, if they follow each other from `seq_no` on.
fn continued(mut seq_no: u64, runs: &[Run]) -> Option<u64> {
    runs.iter().all(|run| mem::replace(&mut seq_no, run.seq_nos.end) == run.seq_nos.start).then_some(seq_no)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn append(log: &mut Log, text: &'static str, is_committed: bool) -> Result<()> {
        let seq_nos = log.next_seq_no..log.next_seq_no + 1;
        let run = Run { epoch: 1, seq_nos, arrivals: 0..=0, definition: "{}".into(), records: text.into() };
        log.append(vec![run], is_committed)
    }

    /// The log, and the records of its committed runs.
    fn recover(folder: &Path) -> (Log, Vec<Bytes>) {
        let mut replayed = Vec::new();
        let replay = |run: &Run| {
            assert_eq!(run.definition, "{}");
            replayed.push(run.records.clone());
            Ok(())
        };
        (Log::recover(folder, 0, replay).unwrap(), replayed)
    }

    #[test]
    fn what_a_failed_append_wrote_is_never_replayed() {
        let folder = tempfile::tempdir().unwrap();
        let (mut log, _) = recover(folder.path());
        append(&mut log, "before", true).unwrap();

        let open = log.open.as_mut().unwrap();
        let writable = mem::replace(&mut open.file, File::open(&open.durable.path).unwrap());
        append(&mut log, "failed", true).unwrap_err();
        let open = log.open.as_mut().unwrap();
        writable.write_all_at(&[b'x'; 200], open.durable.len()).unwrap();
        (open.file, open.is_torn) = (writable, true);
        append(&mut log, "after", true).unwrap();

        assert_eq!(recover(folder.path()).1, ["before", "after"]);
    }

    #[test]
    fn only_the_last_frame_is_in_doubt_and_can_be_taken_back() {
        for is_rolled in [false, true] {
            let folder = tempfile::tempdir().unwrap();
            let (mut log, _) = recover(folder.path());
            append(&mut log, "first", false).unwrap();
            append(&mut log, "too early", false).unwrap_err();
            log.take_tail();
            if is_rolled {
                log.roll().unwrap();
            }
            append(&mut log, "doubtful", false).unwrap();

            let (mut log, replayed) = recover(folder.path());
            assert_eq!(replayed, ["first"]);
            assert_eq!(log.tail()[0].records, "doubtful");
            log.discard_tail().unwrap();
            append(&mut log, "second", true).unwrap();
            let read = log.sections().flat_map(|section| section.read().unwrap());
            assert_eq!(read.map(|run| run.records).collect::<Vec<_>>(), ["first", "second"]);
            assert_eq!(recover(folder.path()).1, ["first", "second"]);
        }
    }
}
