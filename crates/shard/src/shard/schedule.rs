//! When a shard's upkeep is due.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use shardfold_model::Result;

use super::retention::KEPT_TIME;
use super::{Shard, State, merge_policy};
use crate::snapshot::SegmentView;

/// How long a shard goes without writes before it tidies up.
const IDLE_AFTER: Duration = Duration::from_secs(5);
/// These two bound the time that recovery takes.
const MAX_LOG_BYTES: u64 = 128 << 20;
const MAX_LOG_AGE: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chore {
    Seal,
    Refresh,
    Flush,
    Merge,
}

pub(super) struct Schedule {
    written_at: Instant,
    refreshed_at: Instant,
    flushed_at: Instant,
    /// The first operation that the manifest lacks.
    flushed_seq_no: u64,
    /// When to see if the log that the last flush kept can go.
    trim_at: Option<Instant>,
    /// Whether the manifest lacks the result of a merge.
    has_merged: bool,
    /// Nothing is due until the next write or merge, which makes an idle shard nearly free.
    is_settled: bool,
}

impl Shard {
    /// What is due, and the memory that the buffer holds. Does not block: a busy shard is asked again later.
    pub fn due_chores(&self, now: Instant) -> (Vec<Chore>, usize) {
        let Some(mut state) = self.state.try_lock() else { return (Vec::new(), 0) };
        state.tombstones.expire(now);
        let is_trim_due = state.schedule.trim_at.is_some_and(|trim_at| now >= trim_at);
        if state.schedule.is_settled && !is_trim_due {
            return (Vec::new(), 0);
        }
        let (schedule, log_bytes) = (&state.schedule, self.unflushed_bytes.load(SeqCst));
        let is_stale =
            state.next_seq_no > state.sealed.next_seq_no || !Arc::ptr_eq(&state.sealed.snapshot, &self.snapshot());
        let interval = self.definition().refresh_interval_millis.map(Duration::from_millis);
        let is_unflushed = schedule.is_unflushed(state.next_seq_no);
        let is_old = schedule.is_idle(now) || now - schedule.flushed_at >= MAX_LOG_AGE;
        let chores = [
            (Chore::Seal, state.frozen.is_some() && !self.sealing.is_locked()),
            (Chore::Refresh, is_stale && interval.is_some_and(|interval| now - schedule.refreshed_at >= interval)),
            (Chore::Flush, log_bytes >= MAX_LOG_BYTES || (is_unflushed && is_old) || is_trim_due),
            (Chore::Merge, state.due_merge(now).is_some()),
        ];
        let due: Vec<_> = chores.into_iter().filter_map(|(chore, is_due)| is_due.then_some(chore)).collect();
        state.schedule.is_settled = due.is_empty() && !is_stale && schedule.is_idle(now);
        (due, state.buffer.reserved_bytes())
    }

    pub fn run(&self, chore: Chore) -> Result<()> {
        match chore {
            Chore::Seal => self.seal(),
            Chore::Refresh => self.refresh(),
            Chore::Flush => self.flush(),
            Chore::Merge => self.merge(),
        }
    }
}

impl State {
    pub(super) fn due_merge(&self, now: Instant) -> Option<Vec<SegmentView>> {
        merge_policy::choose(&self.sealed.snapshot.segments, self.schedule.is_idle(now))
    }
}

impl Schedule {
    pub fn new(now: Instant, flushed_seq_no: u64) -> Self {
        Self {
            written_at: now,
            refreshed_at: now,
            flushed_at: now,
            flushed_seq_no,
            trim_at: None,
            has_merged: false,
            is_settled: false,
        }
    }

    /// Whether the manifest lacks a merge, or an operation before `next_seq_no`.
    pub fn is_unflushed(&self, next_seq_no: u64) -> bool {
        self.has_merged || next_seq_no > self.flushed_seq_no
    }

    pub fn note_write(&mut self, now: Instant) {
        (self.written_at, self.is_settled) = (now, false);
    }

    pub fn note_refresh(&mut self, started: Instant) {
        self.refreshed_at = started;
    }

    pub fn note_merge(&mut self) {
        (self.has_merged, self.is_settled) = (true, false);
    }

    /// `is_current` says that no segment changed during the flush.
    pub fn note_flush(&mut self, now: Instant, next_seq_no: u64, is_current: bool) {
        (self.flushed_at, self.flushed_seq_no) = (now, next_seq_no);
        self.has_merged &= !is_current;
    }

    pub fn note_kept_log(&mut self, now: Instant, is_any_kept: bool) {
        self.trim_at = is_any_kept.then(|| now + KEPT_TIME);
    }

    fn is_idle(&self, now: Instant) -> bool {
        now - self.written_at >= IDLE_AFTER
    }
}
