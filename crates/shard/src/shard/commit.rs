//! Decides operations, logs them, and only once they are committed lets anything see them.
//!
//! The caller runs one of these methods at a time.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use shardfold_model::{Error, Result};
use shardfold_wire::{Position, Progress, Run};

use super::decide::{Answers, Decided};
use super::{Shard, State};
use crate::write::{Accepted, Batch, IndexingMemory, Log};

impl Shard {
    /// For a primary without replicas. Commits the batches in order, with one sync. If that fails, none of their
    /// operations took place.
    pub fn commit(&self, epoch: u64, batches: Vec<Batch>) -> Result<Answers> {
        let decided = self.decide(epoch, batches)?;
        let mut log = self.log.lock();
        self.append(&mut log, decided.runs.clone(), true)?;
        Ok(self.apply_decided(decided))
    }

    /// Logs operations that are not committed yet, as the tail.
    pub fn hold(&self, runs: Vec<Run>) -> Result<()> {
        self.append(&mut self.log.lock(), runs, false)
    }

    /// Empty if everything is committed.
    pub fn tail(&self) -> Vec<Run> {
        self.log.lock().tail().to_vec()
    }

    /// Commits the tail, which is `decided`.
    pub fn confirm_decided(&self, decided: Decided) -> Answers {
        let mut log = self.log.lock();
        log.take_tail();
        self.apply_decided(decided)
    }

    /// Commits the tail, if there is one.
    pub fn confirm(&self, memory: &IndexingMemory) -> Result<()> {
        self.replay(&self.tail(), memory, |log| {
            log.take_tail();
            Ok(())
        })?;
        self.end_doubt()
    }

    /// Logs and applies operations that the primary has committed.
    pub fn extend(&self, runs: &[Run], memory: &IndexingMemory) -> Result<()> {
        self.replay(runs, memory, |log| self.append(log, runs.to_vec(), true))
    }

    /// Takes back the tail, if there is one.
    pub fn discard_tail(&self) -> Result<()> {
        let mut log = self.log.lock();
        self.check_open()?;
        log.discard_tail()?;
        self.progress.send_modify(|progress| progress.logged = progress.committed);
        drop(log);
        self.end_doubt()
    }

    /// Does not block.
    pub fn progress(&self) -> Progress {
        *self.progress.borrow()
    }

    /// Waits, without blocking, until the present tail is committed or taken back.
    pub async fn tail_settled(&self) {
        let Progress { logged, .. } = self.progress();
        // The sender lives as long as `self`.
        let _ = self.progress.subscribe().wait_for(|now| now.logged != logged || now.committed == logged).await;
    }

    /// Whether it was opened with a tail, which searches may have seen before. Does not block.
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt.load(SeqCst)
    }

    /// Whether another copy that has committed up to `position` has the same operations as this one.
    pub fn has_history(&self, position: Position) -> bool {
        let state = self.state.lock();
        position.next_seq_no <= state.next_seq_no && state.epochs.position(position.next_seq_no) == position
    }

    fn append(&self, log: &mut Log, runs: Vec<Run>, is_committed: bool) -> Result<()> {
        self.check_open()?;
        let Some(end) = runs.last().map(Run::end) else { return Ok(()) };
        let bytes = runs.iter().map(|run| run.records.len() as u64).sum();
        log.append(runs, is_committed)?;
        self.unflushed_bytes.fetch_add(bytes, SeqCst);
        self.log_bytes.store(log.bytes_from(0), SeqCst);
        self.progress.send_modify(|progress| progress.logged = end);
        Ok(())
    }

    /// Parses `runs`, and applies them if `commit` succeeds.
    fn replay(&self, runs: &[Run], memory: &IndexingMemory, commit: impl FnOnce(&mut Log) -> Result<()>) -> Result<()> {
        let mut accepted = Vec::new();
        for run in runs {
            let definition = self.codec.lock().decode(&run.definition)?;
            // A segment is sorted by the time field of the shard's definition.
            self.adopt(&definition);
            let mut parsed = Accepted::parse(run, definition)?;
            // Waiting could deadlock: the memory may be held by writes that wait for their own replicas.
            parsed.batch.memory = memory.try_reserve(parsed.batch.heap_bytes());
            accepted.push(parsed);
        }
        let is_over_budget = accepted.iter().any(|parsed| parsed.batch.memory.is_none());
        let operations: usize = accepted.iter().map(|parsed| parsed.operations.len()).sum();
        let deletes = accepted.iter().map(Accepted::deletes).sum();
        {
            let mut log = self.log.lock();
            commit(&mut log)?;
            self.apply(runs, accepted);
        }
        self.meters.count_applied(operations - deletes, deletes);
        if is_over_budget { self.seal() } else { Ok(()) }
    }

    fn apply_decided(&self, Decided { runs, accepted, answers, refused }: Decided) -> Answers {
        self.apply(&runs, accepted);
        self.state.lock().refusals.add(refused);
        answers
    }

    fn apply(&self, runs: &[Run], accepted: Vec<Accepted>) {
        let Some(end) = runs.last().map(Run::end) else { return };
        let mut state = self.state.lock();
        state.apply(runs, accepted);
        state.schedule.note_write(Instant::now());
        self.progress.send_modify(|progress| progress.committed = end);
    }

    fn end_doubt(&self) -> Result<()> {
        if self.is_in_doubt() {
            self.refresh()?;
            self.is_in_doubt.store(false, SeqCst);
        }
        Ok(())
    }

    pub(super) fn check_settled(&self) -> Result<()> {
        match self.progress().has_uncommitted() {
            true => Err(Error::internal("a write was begun before the last one was committed")),
            false => Ok(()),
        }
    }
}

impl State {
    pub(super) fn apply(&mut self, runs: &[Run], accepted: Vec<Accepted>) {
        accepted.into_iter().for_each(|Accepted { batch, operations }| self.buffer.add(batch, operations));
        for run in runs {
            self.epochs.note(run);
            self.next_seq_no = run.seq_nos.end;
        }
    }
}
