//! Which primary made which operations.

use serde::{Deserialize, Serialize};
use shardfold_wire::{Position, Run};

/// A copy that is older than this many primaries takes files.
const MAX_EPOCHS: usize = 1024;

/// Each epoch that has committed operations, with the sequence number of its first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Epochs(Vec<(u64, u64)>);

impl Epochs {
    pub fn note(&mut self, run: &Run) {
        if self.0.last().is_none_or(|&(epoch, _)| epoch != run.epoch) {
            self.0.drain(..self.0.len().saturating_sub(MAX_EPOCHS));
            self.0.push((run.epoch, run.seq_nos.start));
        }
    }

    /// The end of the operations before `next_seq_no`, in epoch 0 if there are none or they are too old.
    pub fn position(&self, next_seq_no: u64) -> Position {
        Position { epoch: self.before(next_seq_no).0.last().map_or(0, |&(epoch, _)| epoch), next_seq_no }
    }

    pub fn before(&self, seq_no: u64) -> Self {
        Self(self.0.iter().copied().take_while(|&(_, first)| first < seq_no).collect())
    }
}
