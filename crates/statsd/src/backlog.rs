//! Lines that are not aggregated, while they wait to be written.

use std::collections::VecDeque;

use crate::budget::Budget;
use crate::loss::Loss;

/// An entry of a queue that may be half empty, and what the allocator rounds up.
const LINE_OVERHEAD: usize = 2 * size_of::<Waiting>() + 16;
const BATCH_BYTES: usize = 512 << 10;

#[derive(Default)]
pub struct Backlog(VecDeque<Waiting>);

pub struct Waiting {
    pub arrival_millis: i64,
    pub line: Box<str>,
}

impl Backlog {
    pub fn push(&mut self, line: &str, arrival_millis: i64, budget: &mut Budget) -> Result<(), Loss> {
        budget.check_spare(line.len() + LINE_OVERHEAD)?;
        budget.used += line.len() + LINE_OVERHEAD;
        self.0.push_back(Waiting { arrival_millis, line: line.into() });
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// How long from `now` the oldest line, or one that is yet to come, may still wait.
    pub fn millis_left(&self, now: i64, timeout: i64) -> i64 {
        self.0.front().map_or(timeout, |oldest| (oldest.arrival_millis + timeout - now).clamp(0, timeout))
    }

    /// The oldest lines, and the bytes that they stay charged with.
    pub fn take(&mut self) -> (Vec<Waiting>, usize) {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(waiting) = self.0.pop_front()
        {
            bytes += waiting.line.len() + LINE_OVERHEAD;
            lines.push(waiting);
        }
        if self.0.len() < self.0.capacity() / 4 {
            self.0.shrink_to(2 * self.0.len());
        }
        (lines, bytes)
    }
}
