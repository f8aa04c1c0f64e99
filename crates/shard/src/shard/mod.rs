//! One shard: its log, its buffer and its segments. Methods block unless they say otherwise.
//!
//! An operation is *committed* to the log and the buffer, *sealed* into a segment, *refreshed* into the view of
//! searches, and *flushed* when the manifest lists that segment and the log can forget it.

mod commit;
mod manifest;
mod merge_policy;
mod schedule;
#[cfg(test)]
pub(crate) mod tests;
mod upkeep;

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Action, Operation, Precondition, ShardStats, StoredDocument};
use tokio::sync::watch;

use crate::disk::corrupt;
use crate::segment::{self, Segment};
use crate::snapshot::Snapshot;
use crate::write::{Batch, Buffer, Entry, Log, Record, Tombstones};
use manifest::Manifest;
pub(crate) use schedule::Chore;

const REPLAY_BUFFER_BYTES: usize = 64 << 20;

/// Locks are taken in the order of these fields.
pub(crate) struct Shard {
    merging: Mutex<()>,
    /// Held throughout a flush: the segments that a manifest on disk may list.
    flushed: Mutex<Vec<Arc<Segment>>>,
    sealing: Mutex<()>,
    /// Held throughout a commit.
    log: Mutex<Log>,
    state: Mutex<State>,
    definition: RwLock<Arc<IndexDefinition>>,
    searchable: watch::Sender<Checkpoint>,
    folder: PathBuf,
    log_bytes: AtomicU64,
    is_closed: AtomicBool,
}

struct State {
    buffer: Buffer,
    next_seq_no: u64,
    /// The previous buffer while its segment is being built, and the sequence number after it.
    frozen: Option<(Arc<Buffer>, u64)>,
    sealed: Checkpoint,
    tombstones: Tombstones,
    schedule: schedule::Schedule,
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

    /// Recovers every acknowledged write, and makes it searchable.
    pub fn open(folder: PathBuf, definition: Arc<IndexDefinition>) -> Result<Self> {
        if !Manifest::exists(&folder)? {
            let reason = format!("this node has no shard at [{}]", folder.display());
            return Err(Error::new(ErrorKind::ShardUnavailable, reason));
        }
        let Manifest { definition: mut newest, snapshot, next_seq_no } = Manifest::read(&folder)?;
        let flushed = snapshot.segments.iter().map(|view| view.segment.clone()).collect();
        let mut state = State {
            buffer: Buffer::default(),
            next_seq_no,
            frozen: None,
            sealed: Checkpoint { snapshot, next_seq_no },
            tombstones: Tombstones::default(),
            schedule: schedule::Schedule::new(Instant::now()),
        };
        adopt(&mut newest, &definition);
        let log = Log::recover(&folder, next_seq_no, |definition, records| {
            adopt(&mut newest, definition);
            replay(&mut state.buffer, definition, records).map_err(|error| corrupt(&folder, error))?;
            state.next_seq_no += records.len() as u64;
            if state.buffer.heap_bytes() >= REPLAY_BUFFER_BYTES {
                let buffer = mem::take(&mut state.buffer);
                let segment = segment::build(&folder, &buffer, newest.time_field.as_deref())?;
                state.publish_sealed(&buffer, segment, state.next_seq_no)?;
            }
            Ok(())
        })?;
        let shard = Self {
            merging: Mutex::default(),
            flushed: Mutex::new(flushed),
            sealing: Mutex::default(),
            searchable: watch::Sender::new(state.sealed.clone()),
            state: Mutex::new(state),
            log_bytes: log.bytes().into(),
            log: Mutex::new(log),
            definition: RwLock::new(newest),
            folder,
            is_closed: AtomicBool::new(false),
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
    pub fn stats(&self) -> ShardStats {
        let mut stats = ShardStats { disk_bytes: self.log_bytes.load(SeqCst), ..ShardStats::default() };
        for view in &self.snapshot().segments {
            stats.docs += u64::from(view.live_docs());
            stats.deleted_docs += u64::from(view.deleted);
            stats.segments += 1;
            stats.disk_bytes += view.segment.disk_bytes();
        }
        stats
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
        snapshot.find(id)?.map(|(place, doc)| snapshot.segments[place].segment.document(doc)).transpose()
    }

    /// Refuses further work, and waits until nothing is writing to the folder.
    pub fn stop(&self) {
        self.is_closed.store(true, SeqCst);
        let _quiet = (self.merging.lock(), self.flushed.lock(), self.sealing.lock(), self.log.lock());
    }

    fn check_open(&self) -> Result<()> {
        if self.is_closed.load(SeqCst) {
            let reason = "the shard was closed, because its index was deleted or its node is stopping";
            return Err(Error::new(ErrorKind::ShardUnavailable, reason).in_index(&self.definition().name));
        }
        Ok(())
    }
}

impl State {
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

fn replay(buffer: &mut Buffer, definition: &Arc<IndexDefinition>, records: &[Record]) -> Result<()> {
    let operation = |record: &Record| Operation {
        id: record.id.into(),
        routing: record.routing.map(Into::into),
        arrival: record.arrival,
        action: record.source.map_or(Action::Delete, |source| Action::Index(Bytes::copy_from_slice(source.as_bytes()))),
        precondition: Precondition::None,
    };
    let batch = Batch::parse(definition.clone(), &records.iter().map(operation).collect::<Vec<_>>());
    if let Some(error) = batch.operations.iter().find_map(|operation| operation.as_ref().err()) {
        return Err(error.clone());
    }
    buffer.add(batch, records.iter().enumerate().map(|(place, record)| (place, record.stamp, record.replaces)));
    Ok(())
}
