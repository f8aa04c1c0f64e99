//! Makes segments from the log: after a restart, and in place of those that could not be synced.

use std::path::Path;
use std::sync::Arc;
use std::{mem, slice};

use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, Result};
use shardfold_wire::Run;

use super::epochs::Epochs;
use super::{Checkpoint, Shard, State};
use crate::segment;
use crate::write::Accepted;

const BUFFER_BYTES: usize = 64 << 20;

impl Shard {
    /// Replaces every segment that was made since `flushed`. Writes go on meanwhile.
    pub(super) fn rebuild(&self, flushed: &Checkpoint) -> Result<()> {
        let _sealing = self.sealing.lock();
        let (end, newest) = (self.state.lock().sealed.next_seq_no, self.definition());
        let mut sections: Vec<_> = self.log.lock().sections().cloned().collect();
        sections.retain(|section| section.seq_nos.end > flushed.next_seq_no && section.seq_nos.start < end);
        let (mut rebuilt, time_field) = (State::new(flushed.clone(), Epochs::default()), newest.time_field.as_deref());
        for section in sections {
            self.check_open()?;
            for run in section.read()? {
                if run.seq_nos.start == rebuilt.next_seq_no && run.seq_nos.end <= end {
                    let definition = self.codec.lock().decode(&run.definition)?;
                    rebuilt.replay(&run, definition, &self.folder, time_field)?;
                }
            }
        }
        if rebuilt.next_seq_no != end {
            return Err(Error::internal(format!("the log lacks the operations from {} on", rebuilt.next_seq_no)));
        }
        rebuilt.seal_buffer(&self.folder, time_field)?;
        let mut state = self.state.lock();
        state.sealed = rebuilt.sealed;
        state.schedule.note_merge();
        self.searchable.send_replace(state.sealed.clone());
        Ok(())
    }
}

/// For a state that nothing else uses yet.
impl State {
    pub(super) fn replay(
        &mut self,
        run: &Run,
        definition: Arc<IndexDefinition>,
        folder: &Path,
        time_field: Option<&str>,
    ) -> Result<()> {
        self.apply(slice::from_ref(run), vec![Accepted::parse(run, definition)?]);
        if self.buffer.heap_bytes() >= BUFFER_BYTES { self.seal_buffer(folder, time_field) } else { Ok(()) }
    }

    fn seal_buffer(&mut self, folder: &Path, time_field: Option<&str>) -> Result<()> {
        let buffer = mem::take(&mut self.buffer);
        let segment = segment::build(folder, &buffer, time_field)?;
        self.publish_sealed(&buffer, segment, self.next_seq_no)
    }
}
