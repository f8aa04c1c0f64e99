//! Sealing, refreshing, flushing and merging. Each builds without blocking writes, and publishes in one step.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;
use std::{fs, mem};

use shardfold_model::{Error, ErrorKind, Result};

use super::manifest::Manifest;
use super::{Checkpoint, Flushed, Shard, State, merge_policy};
use crate::disk::allow_missing;
use crate::segment::{self, Medium, Merged, Segment};
use crate::snapshot::{SegmentView, Snapshot};
use crate::write::{Buffer, Known};

impl Shard {
    /// Moves the committed operations from memory into segments, without showing them to searches.
    pub fn seal(&self) -> Result<()> {
        self.seal_unless(|| self.check_open())
    }

    /// More writes would only fill the indexing memory of all shards. Does not block.
    pub fn check_room(&self) -> Result<()> {
        if !self.lacks_room.load(SeqCst) {
            return Ok(());
        }
        let reason = "a node's disk has no room for the last writes' segment; delete indices or add space, then retry";
        Err(Error::new(ErrorKind::DiskFull, reason).in_index(&self.definition().name))
    }

    pub fn refresh(&self) -> Result<()> {
        let (started, _timed) = (Instant::now(), self.meters.refreshes.start());
        self.seal()?;
        let mut state = self.state.lock();
        state.schedule.note_refresh(started);
        let replaced = self.searchable.send_replace(state.sealed.clone());
        // Dropping a snapshot may remove files.
        drop(state);
        drop(replaced);
        Ok(())
    }

    pub fn flush(&self) -> Result<()> {
        self.flush_unless(|| self.check_open())
    }

    /// Stops and flushes, so that the next start has nothing to replay.
    pub fn close(&self) -> Result<()> {
        self.stop();
        self.flush_unless(|| Ok(()))
    }

    /// Runs the merge that is most due, if any is.
    pub fn merge(&self) -> Result<()> {
        let _merging = self.merging.lock();
        let inputs = self.state.lock().due_merge(Instant::now());
        inputs.map_or(Ok(()), |inputs| self.merge_segments(&inputs))
    }

    pub fn force_merge(&self, max_segments: u32) -> Result<()> {
        self.seal()?;
        let _merging = self.merging.lock();
        let snapshot = self.state.lock().sealed.snapshot.clone();
        merge_policy::choose_forced(&snapshot.segments, max_segments)
            .iter()
            .try_for_each(|inputs| self.merge_segments(inputs))?;
        self.flush()
    }

    fn seal_unless(&self, refusal: impl Fn() -> Result<()>) -> Result<()> {
        let _sealing = self.sealing.lock();
        refusal()?;
        // A buffer whose segment could not be written is still frozen, and goes first.
        self.seal_frozen()?;
        {
            let state = &mut *self.state.lock();
            if !state.buffer.is_empty() {
                state.frozen = Some((Arc::new(mem::take(&mut state.buffer)), state.next_seq_no));
            }
        }
        self.seal_frozen()
    }

    fn seal_frozen(&self) -> Result<()> {
        let Some((buffer, next_seq_no)) = self.state.lock().frozen.clone() else { return Ok(()) };
        let segment = segment::build(&self.folder, Medium::Disk, &buffer, self.definition().time_field.as_deref());
        self.lacks_room.store(segment.as_ref().is_err_and(|error| error.kind == ErrorKind::DiskFull), SeqCst);
        self.state.lock().publish_sealed(&buffer, segment?, next_seq_no)
    }

    fn flush_unless(&self, refusal: impl Fn() -> Result<()>) -> Result<()> {
        self.move_segments_to_disk()?;
        let mut flushed = self.flushed.lock();
        refusal()?;
        let _timed = self.meters.flushes.start();
        self.log.lock().roll()?;
        self.unflushed_bytes.store(0, SeqCst);
        self.seal_unless(refusal)?;
        let Checkpoint { snapshot, next_seq_no } = self.state.lock().sealed.clone();
        let trim_point = self.trim_point(&self.log.lock(), next_seq_no);
        let is_listed =
            |segment: &Arc<Segment>| snapshot.segments.iter().any(|view| Arc::ptr_eq(&view.segment, segment));
        let is_trimming = self.log.lock().closed_files().first().is_some_and(|file| file.next_seq_no() <= trim_point);
        if is_trimming || self.state.lock().schedule.is_unflushed(next_seq_no) {
            // If writing the manifest fails, either may be the one on disk, so the files of both stay.
            self.persist_segments(&snapshot, &mut flushed)?;
            let (epochs, forgotten_arrival) = (self.state.lock().epochs.clone(), self.forgotten_arrival.load(SeqCst));
            Manifest {
                definition: self.definition(),
                snapshot: snapshot.clone(),
                next_seq_no,
                epochs,
                forgotten_arrival,
            }
            .write(&self.folder)?;
            flushed.segments.extract_if(.., |segment| !is_listed(segment)).for_each(|segment| segment.discard());
            flushed.checkpoint = Checkpoint { snapshot: snapshot.clone(), next_seq_no };
        }
        let trimmed = {
            let (mut log, mut state) = (self.log.lock(), self.state.lock());
            let is_current = Arc::ptr_eq(&snapshot, &state.sealed.snapshot);
            state.schedule.note_flush(Instant::now(), next_seq_no, is_current);
            let trimmed = log.trim(trim_point);
            state.schedule.note_kept_log(Instant::now(), !log.closed_files().is_empty());
            self.log_bytes.store(log.bytes_from(0), SeqCst);
            trimmed
        };
        Ok(trimmed.into_iter().try_for_each(|file| fs::remove_file(file).or_else(allow_missing))?)
    }

    /// A file whose sync has failed may never reach the disk, whatever a later sync says, so it is made again.
    fn persist_segments(&self, snapshot: &Snapshot, flushed: &mut Flushed) -> Result<()> {
        let mut fresh: Vec<_> = snapshot.segments.iter().map(|view| view.segment.clone()).collect();
        fresh.retain(|segment| !flushed.segments.iter().any(|known| Arc::ptr_eq(known, segment)));
        if let Err(error) = fresh.iter().try_for_each(|segment| segment.persist()) {
            fresh.iter().for_each(|segment| segment.discard());
            if let Err(error) = self.rebuild(&flushed.checkpoint) {
                tracing::warn!(index = self.definition().name, %error, "cannot replace a segment that failed to sync yet");
            }
            return Err(error);
        }
        flushed.segments.extend(fresh);
        Ok(())
    }

    fn merge_segments(&self, inputs: &[SegmentView]) -> Result<()> {
        self.check_open()?;
        let (definition, _timed) = (self.definition(), self.meters.merges.start());
        let merged = segment::merge(&self.folder, inputs, definition.time_field.as_deref(), || self.check_open())?;
        self.publish_merged(inputs, merged);
        Ok(())
    }

    pub(super) fn publish_merged(&self, inputs: &[SegmentView], Merged { segment, new_docs }: Merged) {
        let mut state = self.state.lock();
        let before = state.sealed.snapshot.clone();
        let mut output = SegmentView::new(segment);
        let mut segments = before.segments.clone();
        let mut output_place = segments.len();
        for (input, new_docs) in inputs.iter().zip(new_docs) {
            // Carry over the deletes that came during the merge. A segment that lost every document is gone.
            let place = segments.iter().position(|view| Arc::ptr_eq(&view.segment, &input.segment));
            output_place = output_place.min(place.unwrap_or(output_place));
            let deleted: Vec<u32> = match place {
                Some(place) => segments.remove(place).deleted_docs().collect(),
                None => (0..input.segment.max_doc()).collect(),
            };
            deleted.into_iter().filter(|&doc| input.is_live(doc)).for_each(|doc| output.delete(new_docs[doc as usize]));
        }
        segments.insert(output_place.min(segments.len()), output);
        state.sealed.snapshot = Snapshot::new(segments);
        state.schedule.note_merge();
        // A merge changes no answer, so searches get it at once unless it would show them unrefreshed writes.
        if Arc::ptr_eq(&before, &self.snapshot()) {
            self.searchable.send_replace(state.sealed.clone());
        }
    }
}

impl State {
    pub(super) fn publish_sealed(
        &mut self,
        buffer: &Buffer,
        segment: Option<Arc<Segment>>,
        next_seq_no: u64,
    ) -> Result<()> {
        let before = &self.sealed.snapshot;
        let mut segments = before.segments.clone();
        for entry in buffer.entries().iter().filter(|entry| entry.replaces) {
            if let Some((place, doc)) = before.find(buffer.id(entry))? {
                let view = &mut segments[place];
                view.segment.block(doc)?.for_each(|doc| view.delete(doc));
            }
        }
        for entry in buffer.entries() {
            if let Known::Deleted { version } = buffer.known(entry) {
                self.tombstones.insert(buffer.id(entry), version);
            }
        }
        segments.extend(segment.map(SegmentView::new));
        self.sealed = Checkpoint { snapshot: Snapshot::new(segments), next_seq_no };
        self.frozen = None;
        Ok(())
    }
}
