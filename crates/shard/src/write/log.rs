//! The write-ahead log: files of checksummed frames, each named by its first sequence number.
//!
//! A frame is synced before the next is begun, so a crash can tear only the last frame of the last file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardfold_model::Result;
use shardfold_model::index::IndexDefinition;

use super::Stamp;
use crate::disk::{Format, corrupt, files_in, replace_file, storage_error};

const FORMAT: Format = Format { magic: *b"SFLG", version: 1 };
const FILE_HEADER_LEN: usize = 12;
/// The length of the payload (8 bytes), its checksum (4), and a checksum of those and of the frame's offset (4).
const FRAME_HEADER_LEN: usize = 16;

pub(crate) struct Log {
    folder: PathBuf,
    closed: Vec<LogFile>,
    open: Option<OpenFile>,
    next_seq_no: u64,
}

/// An operation with its outcome, so that replaying it decides nothing.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record<'a> {
    pub stamp: Stamp,
    pub id: &'a str,
    pub routing: Option<&'a str>,
    pub arrival: u64,
    /// Whether the id had a document.
    pub replaces: bool,
    /// `None` for a delete.
    pub source: Option<&'a str>,
}

/// The records of one batch. A frame is a list of these.
#[derive(Serialize, Deserialize)]
struct Run<'a> {
    /// The JSON of the definition that the records were parsed under, unless the file's previous run had the same.
    /// A later mapping might refuse them.
    definition: Option<String>,
    #[serde(borrow)]
    records: Vec<Record<'a>>,
}

struct LogFile {
    path: PathBuf,
    len: u64,
    next_seq_no: u64,
}

struct OpenFile {
    file: File,
    durable: LogFile,
    definition_version: Option<u64>,
    /// Whether an append failed and may have left bytes past `durable.len`.
    is_torn: bool,
}

impl Log {
    /// Gives `replay` the records from `next_seq_no` on, and cuts off a torn tail.
    pub fn recover(
        folder: &Path,
        next_seq_no: u64,
        mut replay: impl FnMut(&Arc<IndexDefinition>, &[Record]) -> Result<()>,
    ) -> Result<Self> {
        let mut log = Self { folder: folder.into(), closed: Vec::new(), open: None, next_seq_no };
        let paths = files_in(folder, "log")?;
        for path in &paths {
            let bytes = fs::read(path)?;
            let len = log.replay_file(path, &bytes, &mut replay)?;
            let is_followed =
                Some(path) != paths.last() || (len + 1..bytes.len()).any(|at| header_at(&bytes, at).is_some());
            if len < bytes.len() && is_followed {
                return Err(corrupt(path, format!("the checksum at byte {len} does not match")));
            }
            // What was replayed may never have been synced, and must not vanish after it has been seen.
            truncate(&File::options().write(true).open(path)?, len as u64)?;
            if len == FILE_HEADER_LEN {
                fs::remove_file(path)?;
            } else {
                log.closed.push(LogFile { path: path.clone(), len: len as u64, next_seq_no: log.next_seq_no });
            }
        }
        Ok(log)
    }

    pub fn next_seq_no(&self) -> u64 {
        self.next_seq_no
    }

    /// The size of the frames.
    pub fn bytes(&self) -> u64 {
        let files = self.closed.iter().chain(self.open.as_ref().map(|open| &open.durable));
        files.map(|file| file.len - FILE_HEADER_LEN as u64).sum()
    }

    /// Makes all of the records durable with one sync, or none of them. They continue from [`Self::next_seq_no`].
    pub fn append(&mut self, batches: &[(&IndexDefinition, Vec<Record>)]) -> Result<()> {
        let Some(last) = batches.iter().rev().find_map(|(_, records)| records.last()) else { return Ok(()) };
        let open = match &mut self.open {
            Some(open) => open,
            closed => closed.insert(OpenFile::create(&self.folder, self.next_seq_no)?),
        };
        let mut version = open.definition_version;
        let mut runs = Vec::new();
        for (definition, records) in batches.iter().filter(|(_, records)| !records.is_empty()) {
            let is_new = version.replace(definition.version) != Some(definition.version);
            let definition = is_new.then(|| serde_json::to_string(definition)).transpose()?;
            runs.push(Run { definition, records: records.clone() });
        }
        open.append(&frame(&runs, open.durable.len)?).map_err(|error| {
            storage_error(format!(
                "could not write to [{}], so nothing was stored: {error}",
                open.durable.path.display()
            ))
        })?;
        self.next_seq_no = last.stamp.seq_no + 1;
        (open.durable.next_seq_no, open.definition_version) = (self.next_seq_no, version);
        Ok(())
    }

    /// Has later records go to a new file, so that the present ones can be trimmed.
    pub fn roll(&mut self) -> Result<()> {
        if let Some(open) = &mut self.open {
            open.repair()?;
        }
        // A file without records stays open, since its successor would have the same name.
        let open = self.open.take_if(|open| open.durable.len > FILE_HEADER_LEN as u64);
        self.closed.extend(open.map(|open| open.durable));
        Ok(())
    }

    /// Forgets the closed files whose records all precede `seq_no`, and returns them for the caller to remove.
    pub fn trim(&mut self, seq_no: u64) -> Vec<PathBuf> {
        self.closed.extract_if(.., |file| file.next_seq_no <= seq_no).map(|file| file.path).collect()
    }

    /// Returns the length of the file's intact beginning.
    fn replay_file(
        &mut self,
        path: &Path,
        bytes: &[u8],
        replay: &mut impl FnMut(&Arc<IndexDefinition>, &[Record]) -> Result<()>,
    ) -> Result<usize> {
        FORMAT.unseal::<()>(path, bytes.get(..FILE_HEADER_LEN).unwrap_or_default())?;
        let (mut offset, mut definition) = (FILE_HEADER_LEN, None);
        while let Some(payload) = payload_at(bytes, offset) {
            for run in postcard::from_bytes::<Vec<Run>>(payload).map_err(|error| corrupt(path, error))? {
                if let Some(json) = run.definition {
                    definition = Some(serde_json::from_str(&json).map_err(|error| corrupt(path, error))?);
                }
                let flushed = run.records.partition_point(|record| record.stamp.seq_no < self.next_seq_no);
                let records @ [first, ..] = &run.records[flushed..] else { continue };
                if first.stamp.seq_no != self.next_seq_no {
                    return Err(corrupt(
                        path,
                        format!("operations from {} on are missing before it", self.next_seq_no),
                    ));
                }
                replay(definition.as_ref().ok_or_else(|| corrupt(path, "it has no mapping"))?, records)?;
                self.next_seq_no += records.len() as u64;
            }
            offset += FRAME_HEADER_LEN + payload.len();
        }
        Ok(offset)
    }
}

impl OpenFile {
    fn create(folder: &Path, next_seq_no: u64) -> Result<Self> {
        let name = format!("{next_seq_no:020}.log");
        replace_file(folder, &name, &FORMAT.seal(&())?)?;
        let durable = LogFile { path: folder.join(name), len: FILE_HEADER_LEN as u64, next_seq_no };
        let file = File::options().append(true).open(&durable.path)?;
        Ok(Self { file, durable, definition_version: None, is_torn: false })
    }

    fn append(&mut self, frame: &[u8]) -> io::Result<()> {
        self.repair()?;
        if let Err(error) = self.file.write_all(frame).and_then(|()| self.file.sync_data()) {
            self.is_torn = true;
            // If this fails too, the next append tries again.
            let _ = self.repair();
            return Err(error);
        }
        self.durable.len += frame.len() as u64;
        Ok(())
    }

    fn repair(&mut self) -> io::Result<()> {
        if self.is_torn {
            truncate(&self.file, self.durable.len)?;
            self.is_torn = false;
        }
        Ok(())
    }
}

fn truncate(file: &File, len: u64) -> io::Result<()> {
    file.set_len(len)?;
    file.sync_all()
}

fn frame(runs: &[Run], offset: u64) -> Result<Vec<u8>> {
    let sources = runs.iter().flat_map(|run| &run.records).map(|record| 64 + record.source.map_or(0, str::len));
    let mut frame = Vec::with_capacity(FRAME_HEADER_LEN + sources.sum::<usize>());
    frame.resize(FRAME_HEADER_LEN, 0);
    let mut frame = postcard::to_io(runs, frame).map_err(storage_error)?;
    let (header, payload) = frame.split_at_mut(FRAME_HEADER_LEN);
    header.copy_from_slice(&frame_header(offset, payload.len() as u64, crc32fast::hash(payload)));
    Ok(frame)
}

/// The offset is part of the checksum, so that a document cannot hold something that passes for a frame.
fn frame_header(offset: u64, len: u64, payload_checksum: u32) -> [u8; FRAME_HEADER_LEN] {
    let fields = u128::from(len) | u128::from(payload_checksum) << 64;
    let checksum = crc32fast::hash([fields.to_le_bytes(), u128::from(offset).to_le_bytes()].as_flattened());
    (fields | u128::from(checksum) << 96).to_le_bytes()
}

/// The length and the checksum of the payload, if an intact header starts at `offset`.
fn header_at(bytes: &[u8], offset: usize) -> Option<(u64, u32)> {
    let header = *bytes.get(offset..)?.first_chunk()?;
    let fields = u128::from_le_bytes(header);
    let (len, checksum) = (fields as u64, (fields >> 64) as u32);
    // Testing the length first makes a search through torn bytes fast.
    ((1..1 << 40).contains(&len) && header == frame_header(offset as u64, len, checksum)).then_some((len, checksum))
}

fn payload_at(bytes: &[u8], offset: usize) -> Option<&[u8]> {
    let (len, checksum) = header_at(bytes, offset)?;
    bytes[offset + FRAME_HEADER_LEN..].get(..len as usize).filter(|payload| crc32fast::hash(payload) == checksum)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shard::tests::unmapped;

    #[test]
    fn what_a_failed_append_wrote_is_never_replayed() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Log::recover(folder.path(), 0, |_, _| Ok(())).unwrap();
        let append = |log: &mut Log, id| {
            let stamp = Stamp { version: 1, primary_term: 1, seq_no: log.next_seq_no() };
            let record = Record { stamp, id, routing: None, arrival: 0, replaces: false, source: None };
            log.append(&[(&unmapped(), vec![record])])
        };
        append(&mut log, "before").unwrap();

        let open = log.open.as_mut().unwrap();
        let mut writable = std::mem::replace(&mut open.file, File::open(&open.durable.path).unwrap());
        append(&mut log, "failed").unwrap_err();
        writable.write_all(b"the start of a frame").unwrap();
        log.open.as_mut().unwrap().file = writable;
        append(&mut log, "after").unwrap();

        let mut ids = Vec::new();
        let replay = |_: &Arc<IndexDefinition>, records: &[Record]| {
            ids.extend(records.iter().map(|record| record.id.to_owned()));
            Ok(())
        };
        assert_eq!(Log::recover(folder.path(), 0, replay).unwrap().next_seq_no(), 2);
        assert_eq!(ids, ["before", "after"]);
    }
}
