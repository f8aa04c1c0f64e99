//! Finds the operations that were applied before, so that a retried write takes effect once.
//!
//! An operation is known by its id and its arrival stamp. The log indexes stamps by section, so first attempts cost
//! nothing, and every copy can answer, also after a restart.
//!
//! Refusals are not logged. Those given to a retry are remembered, or an earlier attempt that is still on its way
//! could apply what the client was told had failed. Memory is enough, since such an attempt is void in a later epoch.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::SeqCst;

use hashbrown::{HashMap, HashSet};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::Written;

use super::Shard;
use crate::write::{Batch, Prepared, Record};

const MAX_YOUNG_REFUSALS: usize = 100_000;

/// Hashes of the latest retried operations whose condition did not hold.
#[derive(Default)]
pub(super) struct Refusals {
    young: HashSet<u64>,
    old: HashSet<u64>,
}

pub(super) struct Repeats<'a> {
    /// The operations of a group, with their first results.
    results: HashMap<(&'a str, u64), Option<Written>>,
    /// Operations with stamps before this may have left the log.
    forgotten_arrival: u64,
    /// The group's additions to the [`Refusals`].
    pub refused: HashSet<u64>,
}

impl Shard {
    /// `None` if no batch can have been here before.
    pub(super) fn find_repeats<'a>(&self, batches: &'a [Batch]) -> Result<Option<Repeats<'a>>> {
        // A first attempt may have been overtaken by its own retry.
        let retried = batches.iter().filter(|batch| batch.is_retried).filter_map(arrivals).map(|range| *range.end());
        let latest = retried.map(|arrival| arrival.saturating_add(1)).max().unwrap_or(0);
        let suspect_before = self.retried_before.fetch_max(latest, SeqCst).max(latest);
        let suspects: Vec<_> =
            batches.iter().filter_map(arrivals).filter(|range| *range.start() < suspect_before).collect();
        if suspects.is_empty() {
            return Ok(None);
        }
        let is_suspect = |found: &RangeInclusive<u64>| {
            suspects.iter().any(|range| range.start() <= found.end() && found.start() <= range.end())
        };
        let keys = batches.iter().flat_map(|batch| {
            batch.operations.iter().flatten().map(|operation| ((batch.text(operation.id), operation.arrival), None))
        });
        let log = self.log.lock();
        let forgotten_arrival = self.forgotten_arrival.load(SeqCst);
        let mut repeats = Repeats { results: keys.collect(), forgotten_arrival, refused: HashSet::new() };
        for section in log.sections().filter(|section| is_suspect(&section.arrivals)) {
            for run in section.read()?.iter().filter(|run| is_suspect(&run.arrivals)) {
                Record::decode(run)?.iter().for_each(|record| repeats.note(record));
            }
        }
        Ok(Some(repeats))
    }
}

impl Repeats<'_> {
    pub fn note(&mut self, record: &Record) {
        if let Some(result) = self.results.get_mut(&Key(record.id, record.arrival)) {
            *result = Some(record.written());
        }
    }

    pub fn note_refusal(&mut self, batch: &Batch, operation: &Prepared, error: &Error) {
        if batch.is_retried && error.kind == ErrorKind::VersionConflict {
            self.refused.insert(fingerprint(batch, operation));
        }
    }

    /// For each operation of the batch, its answer unless it is to be applied now.
    pub fn answers(&self, batch: &Batch, refusals: &Refusals) -> Vec<Option<Result<Written>>> {
        let refuse = |kind, reason| Some(Err(Error::new(kind, reason).in_index(&batch.definition.name)));
        let mut written_later = HashSet::new();
        let answers = batch.operations.iter().rev().map(|operation| {
            let operation = operation.as_ref().ok()?;
            let (id, arrival, hash) = (batch.text(operation.id), operation.arrival, fingerprint(batch, operation));
            let was_refused = [&self.refused, &refusals.young, &refusals.old].iter().any(|set| set.contains(&hash));
            if let Some(&Some(written)) = self.results.get(&Key(id, arrival)) {
                written_later.insert(id);
                Some(Ok(written))
            } else if was_refused || written_later.contains(id) {
                // A batch is logged whole, so what it lacks before a later write to the same id was refused.
                refuse(ErrorKind::VersionConflict, format!("[{id}]: version conflict, its condition did not hold"))
            } else if batch.is_retried && arrival < self.forgotten_arrival {
                let reason =
                    format!("[{id}]: the write was delayed too long to tell if it was applied; check, or resend it");
                refuse(ErrorKind::Timeout, reason)
            } else {
                None
            }
        });
        let mut answers: Vec<_> = answers.collect();
        answers.reverse();
        answers
    }
}

impl Refusals {
    pub fn add(&mut self, refused: HashSet<u64>) {
        if self.young.len() >= MAX_YOUNG_REFUSALS {
            self.old = mem::take(&mut self.young);
        }
        self.young.extend(refused);
    }
}

/// Looks up an id that lives shorter than those in the table.
#[derive(Hash)]
struct Key<'a>(&'a str, u64);

impl hashbrown::Equivalent<(&str, u64)> for Key<'_> {
    fn equivalent(&self, other: &(&str, u64)) -> bool {
        (self.0, self.1) == *other
    }
}

/// An update keeps its stamp when it tries again under a new condition.
fn fingerprint(batch: &Batch, operation: &Prepared) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    hasher.hash_one((batch.text(operation.id), operation.arrival, operation.precondition))
}

fn arrivals(batch: &Batch) -> Option<RangeInclusive<u64>> {
    let stamps = || batch.operations.iter().flatten().map(|operation| operation.arrival);
    Some(stamps().min()?..=stamps().max()?)
}
