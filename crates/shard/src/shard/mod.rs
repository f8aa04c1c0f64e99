//! One shard: its log, its buffer and its segments. Methods block unless they say otherwise.
//!
//! An operation is *logged*, *committed* to the buffer once every in-sync copy has logged it, *sealed* into a segment,
//! *refreshed* into the view of searches, and *flushed* when the manifest lists that segment and the log can forget it.

mod commit;
mod damage;
mod decide;
mod epochs;
mod export;
mod manifest;
mod merge_policy;
mod repeats;
mod replay;
mod retention;
mod schedule;
mod staging;
#[cfg(test)]
pub(crate) mod tests;
mod upkeep;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Checksum, Figures, Meters, Progress, Run, StoredDocument};
use tokio::sync::watch;

use crate::segment::Segment;
use crate::snapshot::Snapshot;
use crate::write::{Buffer, DefinitionCodec, Entry, Log, Tombstones};
pub(crate) use decide::Answers;
use epochs::Epochs;
pub use export::PinnedCommit;
pub(crate) use manifest::Manifest;
use replay::Output;
pub(crate) use retention::LogHold;
pub(crate) use schedule::Chore;
pub(crate) use staging::Staging;

/// Locks are taken in the order of these fields.
pub(crate) struct Shard {
    merging: Mutex<()>,
    /// Held throughout a flush.
    flushed: Mutex<Flushed>,
    sealing: Mutex<()>,
    log: Mutex<Log>,
    state: Mutex<State>,
    definition: RwLock<Arc<IndexDefinition>>,
    searchable: watch::Sender<Checkpoint>,
    progress: watch::Sender<Progress>,
    codec: Mutex<DefinitionCodec>,
    folder: PathBuf,
    log_bytes: AtomicU64,
    /// What has been logged since the last flush began.
    unflushed_bytes: AtomicU64,
    keeps_log: AtomicBool,
    log_holds: LogHold,
    /// Operations with arrival stamps before this may have left the log.
    forgotten_arrival: AtomicU64,
    /// No operation with this arrival stamp or a later one has come as a retry.
    retried_before: AtomicU64,
    is_in_doubt: AtomicBool,
    is_closed: AtomicBool,
    /// Whether the frozen buffer found the disk full.
    lacks_room: AtomicBool,
    damage: OnceLock<Error>,
    /// Has a flush keep none of the log.
    distrusts_log: AtomicBool,
    pub meters: Meters,
}

struct State {
    buffer: Buffer,
    /// The first operation that is not committed.
    next_seq_no: u64,
    epochs: Epochs,
    /// The previous buffer while its segment is being built, and the sequence number after it.
    frozen: Option<(Arc<Buffer>, u64)>,
    sealed: Checkpoint,
    tombstones: Tombstones,
    refusals: repeats::Refusals,
    schedule: schedule::Schedule,
}

struct Flushed {
    /// That of the last manifest which is known to be durable. The log has everything after it.
    checkpoint: Checkpoint,
    /// Those that a manifest on disk may list.
    segments: Vec<Arc<Segment>>,
}

/// The segments that hold every operation before `next_seq_no`.
#[derive(Clone)]
struct Checkpoint {
    snapshot: Arc<Snapshot>,
    next_seq_no: u64,
}

impl Shard {
    pub fn create(folder: PathBuf, definition: Arc<IndexDefinition>) -> Result<Self> {
        if !Manifest::exists(&folder)? {
            Manifest::create_empty(&folder, definition.clone())?;
        }
        Self::open(folder, definition)
    }

    /// Recovers every acknowledged write, and makes those searchable that it knows to be committed.
    pub fn open(folder: PathBuf, definition: Arc<IndexDefinition>) -> Result<Self> {
        if !Manifest::exists(&folder)? {
            let reason = format!("this node has no shard at [{}]", folder.display());
            return Err(Error::new(ErrorKind::ShardUnavailable, reason));
        }
        let Manifest { definition: mut newest, snapshot, next_seq_no, epochs, forgotten_arrival } =
            Manifest::read(&folder)?;
        let segments = snapshot.segments.iter().map(|view| view.segment.clone()).collect();
        let flushed = Flushed { checkpoint: Checkpoint { snapshot, next_seq_no }, segments };
        let mut state = State::new(flushed.checkpoint.clone(), epochs);
        adopt(&mut newest, &definition);
        let mut codec = DefinitionCodec::default();
        let log = Log::recover(&folder, next_seq_no, |run| {
            let definition = codec.decode(&run.definition)?;
            adopt(&mut newest, &definition);
            state.replay(run, definition, &Output::anywhere(&folder, &newest))
        })?;
        state.seal_buffer(&Output::anywhere(&folder, &newest))?;
        let committed = state.epochs.position(state.next_seq_no);
        let progress = Progress { committed, logged: log.tail().last().map_or(committed, Run::end) };
        state.schedule.note_kept_log(Instant::now(), log.bytes_from(0) > 0);
        let shard = Self {
            merging: Mutex::default(),
            flushed: Mutex::new(flushed),
            sealing: Mutex::default(),
            searchable: watch::Sender::new(state.sealed.clone()),
            state: Mutex::new(state),
            progress: watch::Sender::new(progress),
            codec: Mutex::new(codec),
            log_bytes: log.bytes_from(0).into(),
            unflushed_bytes: log.bytes_from(next_seq_no).into(),
            keeps_log: AtomicBool::new(false),
            log_holds: LogHold::default(),
            forgotten_arrival: forgotten_arrival.into(),
            retried_before: AtomicU64::new(0),
            is_in_doubt: progress.has_uncommitted().into(),
            log: Mutex::new(log),
            definition: RwLock::new(newest),
            folder,
            is_closed: AtomicBool::new(false),
            lacks_room: AtomicBool::new(false),
            damage: OnceLock::new(),
            distrusts_log: AtomicBool::new(false),
            meters: Meters::default(),
        };
        shard.refresh()?;
        Ok(shard)
    }

    /// Does not block.
    pub fn definition(&self) -> Arc<IndexDefinition> {
        self.definition.read().clone()
    }

    /// Takes `definition` if it is newer. Does not block.
    pub fn adopt(&self, definition: &Arc<IndexDefinition>) {
        if definition.version > self.definition.read().version {
            adopt(&mut self.definition.write(), definition);
        }
    }

    /// What searches see. Does not block.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.searchable.borrow().snapshot.clone()
    }

    /// Waits, without blocking, for a refresh that shows the operation `seq_no`.
    pub async fn searchable(&self, seq_no: u64) {
        // The sender lives as long as `self`.
        let _ = self.searchable.subscribe().wait_for(|searchable| searchable.next_seq_no > seq_no).await;
    }

    /// Does not block.
    pub fn stats(&self) -> Figures {
        let (log_bytes, Progress { committed, logged }) = (self.log_bytes.load(SeqCst), self.progress());
        let (committed, activity) = (committed.next_seq_no, self.meters.read());
        let lag = logged.next_seq_no - committed;
        let mut stats = Figures { disk_bytes: log_bytes, log_bytes, committed, lag, activity, ..Figures::default() };
        for view in &self.snapshot().segments {
            stats.docs += u64::from(view.live_docs());
            stats.deleted_docs += u64::from(view.deleted);
            stats.segments += 1;
            stats.disk_bytes += view.segment.disk_bytes();
        }
        stats
    }

    /// Of the committed documents, refreshed or not.
    pub fn checksum(&self) -> Result<Checksum> {
        self.seal()?;
        let Checkpoint { snapshot, next_seq_no } = self.state.lock().sealed.clone();
        let mut checksum = Checksum { next_seq_no, docs: 0, hash: 0 };
        for view in &snapshot.segments {
            checksum.docs += u64::from(view.live_docs());
            checksum.hash = checksum.hash.wrapping_add(view.segment.checksum(|doc| view.is_live(doc))?);
        }
        Ok(checksum)
    }

    /// The latest committed version of `id`.
    pub fn get(&self, id: &str) -> Result<Option<StoredDocument>> {
        let snapshot = {
            let state = self.state.lock();
            if let Some((buffer, entry)) = state.buffered(id) {
                return Ok(buffer.document(entry));
            }
            state.sealed.snapshot.clone()
        };
        let read = || snapshot.find(id)?.map(|(place, doc)| snapshot.segments[place].segment.document(doc)).transpose();
        read().map_err(|error| snapshot.explain(error))
    }

    /// Refuses further work, and waits until nothing is writing to the folder.
    pub fn stop(&self) {
        self.is_closed.store(true, SeqCst);
        let _quiet = (self.merging.lock(), self.flushed.lock(), self.sealing.lock(), self.log.lock());
    }

    fn check_open(&self) -> Result<()> {
        if self.is_closed.load(SeqCst) {
            let reason = "the shard was closed, because it was deleted or moved, or its node is stopping";
            return Err(Error::new(ErrorKind::ShardUnavailable, reason).in_index(&self.definition().name));
        }
        Ok(())
    }
}

impl State {
    fn new(sealed: Checkpoint, epochs: Epochs) -> Self {
        Self {
            buffer: Buffer::default(),
            next_seq_no: sealed.next_seq_no,
            epochs,
            frozen: None,
            tombstones: Tombstones::default(),
            refusals: repeats::Refusals::default(),
            schedule: schedule::Schedule::new(Instant::now(), sealed.next_seq_no),
            sealed,
        }
    }

    /// Newest first.
    fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        [&self.buffer].into_iter().chain(self.frozen.as_ref().map(|(buffer, _)| &**buffer))
    }

    fn buffered(&self, id: &str) -> Option<(&Buffer, &Entry)> {
        self.buffers().find_map(|buffer| Some((buffer, buffer.find(id)?)))
    }
}

fn adopt(own: &mut Arc<IndexDefinition>, offered: &Arc<IndexDefinition>) {
    if offered.version > own.version {
        *own = offered.clone();
    }
}
