//! Finds the operations that were applied before, so that a retried write takes effect once.
//!
//! An operation is known by its id and its arrival stamp. The log indexes stamps by section, so first attempts cost
//! nothing, and every copy can answer, also after a restart.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::SeqCst;

use hashbrown::{HashMap, HashSet};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::Written;

use super::Shard;
use crate::write::{Batch, Record};

pub(super) struct Repeats<'a> {
    /// The operations of a group, with their first results.
    results: HashMap<(&'a str, u64), Option<Written>>,
    /// Operations with stamps before this may have left the log.
    forgotten_arrival: u64,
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
        let mut repeats = Repeats { results: keys.collect(), forgotten_arrival: self.forgotten_arrival.load(SeqCst) };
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

    /// For each operation of the batch, its answer unless it is to be applied now.
    pub fn answers(&self, batch: &Batch) -> Vec<Option<Result<Written>>> {
        let refuse = |kind, reason| Some(Err(Error::new(kind, reason).in_index(&batch.definition.name)));
        let mut written_later = HashSet::new();
        let answers = batch.operations.iter().rev().map(|operation| {
            let (id, arrival) = operation.as_ref().map(|found| (batch.text(found.id), found.arrival)).ok()?;
            if let Some(&Some(written)) = self.results.get(&Key(id, arrival)) {
                written_later.insert(id);
                Some(Ok(written))
            } else if written_later.contains(id) {
                // A batch is logged whole, so this one was refused. Applying it now would change their order.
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

/// Looks up an id that lives shorter than those in the table.
#[derive(Hash)]
struct Key<'a>(&'a str, u64);

impl hashbrown::Equivalent<(&str, u64)> for Key<'_> {
    fn equivalent(&self, other: &(&str, u64)) -> bool {
        (self.0, self.1) == *other
    }
}

fn arrivals(batch: &Batch) -> Option<RangeInclusive<u64>> {
    let stamps = || batch.operations.iter().flatten().map(|operation| operation.arrival);
    Some(stamps().min()?..=stamps().max()?)
}
