//! A shard as a set of files that never change, for a new copy or a backup.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use bytes::Bytes;
use shardfold_model::Result;
use shardfold_model::index::IndexDefinition;
use shardfold_wire::CommitFile;
use xxhash_rust::xxh3::Xxh3;

use super::manifest::Manifest;
use super::retention::{LogHold, arrivals_end, is_older};
use super::{Checkpoint, Shard};
use crate::snapshot::Snapshot;

/// Longer than a coordinator goes on retrying a write.
const RETRY_TIME: Duration = Duration::from_secs(120);

/// Every committed operation of a shard at one moment. The files stay until it is dropped.
pub struct PinnedCommit {
    pub definition: Arc<IndexDefinition>,
    /// What an installation needs beside the files.
    pub manifest: Bytes,
    pub files: Vec<CommitFile>,
    pub docs: u64,
    folder: PathBuf,
    _snapshot: Arc<Snapshot>,
}

impl PinnedCommit {
    pub fn path(&self, file: &CommitFile) -> PathBuf {
        self.folder.join(&file.name)
    }
}

impl Shard {
    /// With a hold on the log, its recent files are included, so that the new copy can recognise retried writes.
    /// Reads and checks each segment the first time.
    pub fn pin(&self, log: Option<&LogHold>) -> Result<PinnedCommit> {
        self.check_sound()?;
        self.move_segments_to_disk()?;
        self.seal()?;
        let (Checkpoint { snapshot, next_seq_no }, epochs) = {
            let state = self.state.lock();
            (state.sealed.clone(), state.epochs.clone())
        };
        let (mut logs, mut forgotten_arrival) = (Vec::new(), 0);
        if log.is_some() {
            let mut log = self.log.lock();
            self.check_open()?;
            log.roll()?;
            let files = log.closed_files();
            let (old, recent) = files.split_at(files.iter().take_while(|file| is_older(file, RETRY_TIME)).count());
            forgotten_arrival = arrivals_end(old.iter()).max(self.forgotten_arrival.load(SeqCst));
            logs.extend(recent.iter().map(|file| file.path.clone()));
        }
        let segments = snapshot.segments.iter().map(|view| view.segment.describe(describe));
        let files = segments.chain(logs.iter().map(|path| describe(path))).collect::<Result<_>>()?;
        let definition = self.definition();
        let manifest = Manifest {
            definition: definition.clone(),
            snapshot: snapshot.clone(),
            next_seq_no,
            epochs,
            forgotten_arrival,
        };
        Ok(PinnedCommit {
            definition,
            manifest: manifest.encode()?.into(),
            files,
            docs: snapshot.segments.iter().map(|view| u64::from(view.live_docs())).sum(),
            folder: self.folder.clone(),
            _snapshot: snapshot,
        })
    }
}

/// Reads the whole file.
pub(super) fn describe(path: &Path) -> Result<CommitFile> {
    let mut hasher = Hasher(Xxh3::new());
    let bytes = io::copy(&mut BufReader::with_capacity(1 << 20, File::open(path)?), &mut hasher)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().into();
    Ok(CommitFile { name, bytes, checksum: hasher.0.digest128() })
}

struct Hasher(Xxh3);

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
