//! Makes segments from the log: after a restart, and in place of those that could not be stored.

use std::path::Path;
use std::sync::Arc;
use std::{mem, slice};

use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::Run;

use super::epochs::Epochs;
use super::{Checkpoint, Shard, State};
use crate::segment::{self, Medium, Segment};
use crate::write::{Accepted, Buffer};

const BUFFER_BYTES: usize = 64 << 20;

/// Where the segments go.
pub(super) struct Output<'a> {
    folder: &'a Path,
    definition: &'a IndexDefinition,
    may_use_memory: bool,
}

impl Shard {
    /// Those that found no room when the shard was opened.
    pub(super) fn move_segments_to_disk(&self) -> Result<()> {
        let is_any_in_memory =
            self.state.lock().sealed.snapshot.segments.iter().any(|view| view.segment.is_in_memory());
        if is_any_in_memory { self.rebuild(&self.flushed.lock().checkpoint) } else { Ok(()) }
    }

    /// Replaces every segment that was made since `flushed`. Writes go on meanwhile.
    pub(super) fn rebuild(&self, flushed: &Checkpoint) -> Result<()> {
        let _sealing = self.sealing.lock();
        let (end, newest) = (self.state.lock().sealed.next_seq_no, self.definition());
        let mut sections: Vec<_> = self.log.lock().sections().cloned().collect();
        sections.retain(|section| section.seq_nos.end > flushed.next_seq_no && section.seq_nos.start < end);
        let mut rebuilt = State::new(flushed.clone(), Epochs::default());
        let output = Output { folder: &self.folder, definition: &newest, may_use_memory: false };
        for section in sections {
            self.check_open()?;
            for run in section.read()? {
                if run.seq_nos.start == rebuilt.next_seq_no && run.seq_nos.end <= end {
                    let definition = self.codec.lock().decode(&run.definition)?;
                    rebuilt.replay(&run, definition, &output)?;
                }
            }
        }
        if rebuilt.next_seq_no != end {
            return Err(Error::internal(format!("the log lacks the operations from {} on", rebuilt.next_seq_no)));
        }
        rebuilt.seal_buffer(&output)?;
        let mut state = self.state.lock();
        state.sealed = rebuilt.sealed;
        state.schedule.note_merge();
        self.searchable.send_replace(state.sealed.clone());
        Ok(())
    }
}

impl<'a> Output<'a> {
    /// A shard must open and answer searches on a full disk too.
    pub fn anywhere(folder: &'a Path, definition: &'a IndexDefinition) -> Self {
        Self { folder, definition, may_use_memory: true }
    }

    fn build(&self, buffer: &Buffer) -> Result<Option<Arc<Segment>>> {
        let build = |medium| segment::build(self.folder, medium, buffer, self.definition.time_field.as_deref());
        match build(Medium::Disk) {
            Err(error) if error.kind == ErrorKind::DiskFull && self.may_use_memory => build(Medium::Memory),
            built => built,
        }
    }
}

/// For a state that nothing else uses yet.
impl State {
    pub(super) fn replay(&mut self, run: &Run, definition: Arc<IndexDefinition>, output: &Output) -> Result<()> {
        self.apply(slice::from_ref(run), vec![Accepted::parse(run, definition)?]);
        if self.buffer.heap_bytes() >= BUFFER_BYTES { self.seal_buffer(output) } else { Ok(()) }
    }

    pub(super) fn seal_buffer(&mut self, output: &Output) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let buffer = mem::take(&mut self.buffer);
        self.publish_sealed(&buffer, output.build(&buffer)?, self.next_seq_no)
    }
}
