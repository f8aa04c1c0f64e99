//! Decides operations, logs them, and only then lets anything see them.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use hashbrown::HashMap;
use shardfold_model::{Error, Result};
use shardfold_wire::{Outcome, Precondition, Written};

use super::{Shard, State};
use crate::write::{Batch, Known, Prepared, Record, Stamp, next_version};

/// Document numbers must stay below tantivy's end marker, also after a merge into one segment.
const MAX_DOCS: u64 = i32::MAX as u64 - 1;

/// A shard with one copy never changes its primary.
const PRIMARY_TERM: u64 = 1;

/// The operations of a group that are decided but not yet durable.
struct Draft<'a> {
    latest: HashMap<&'a str, Known>,
    next_seq_no: u64,
    docs: u64,
}

impl Shard {
    /// Commits the batches in order, with one sync. If that fails, none of their operations took place.
    pub fn commit(&self, batches: Vec<Batch>) -> Result<Vec<Vec<Result<Written>>>> {
        let mut log = self.log.lock();
        self.check_open()?;
        let (mut answers, mut logged) = (Vec::new(), Vec::new());
        {
            let state = self.state.lock();
            let mut draft = Draft { latest: HashMap::new(), next_seq_no: log.next_seq_no(), docs: state.docs() };
            for batch in &batches {
                let mut records = Vec::with_capacity(batch.operations.len());
                let answer = batch.operations.iter().map(|operation| {
                    let record = draft.decide(&state, batch, operation.as_ref().map_err(Clone::clone)?);
                    let record = record.map_err(|error| error.in_index(&batch.definition.name))?;
                    records.push(record);
                    Ok(written(&record))
                });
                answers.push(answer.collect::<Vec<_>>());
                logged.push((&*batch.definition, records));
            }
        }
        log.append(&logged)?;
        self.log_bytes.store(log.bytes(), SeqCst);

        let mut state = self.state.lock();
        for (batch, answer) in batches.into_iter().zip(&answers) {
            let accepted = answer.iter().enumerate().filter_map(|(place, written)| {
                let &Written { outcome, version, seq_no, primary_term } = written.as_ref().ok()?;
                let replaces = matches!(outcome, Outcome::Updated | Outcome::Deleted);
                Some((place, Stamp { version, primary_term, seq_no }, replaces))
            });
            state.buffer.add(batch, accepted);
        }
        state.next_seq_no = log.next_seq_no();
        state.schedule.note_write(Instant::now());
        Ok(answers)
    }
}

impl<'a> Draft<'a> {
    fn decide(&mut self, state: &State, batch: &'a Batch, operation: &Prepared) -> Result<Record<'a>> {
        let id = batch.text(operation.id);
        let is_generated = operation.precondition == Precondition::GeneratedId;
        let known = match self.latest.get(id) {
            Some(&known) => known,
            None if is_generated => Known::Nothing,
            None => state.known(id)?,
        };
        let version = next_version(id, operation.precondition, known)?;
        let docs = batch.objects(operation).len() as u64;
        if docs > 0 && self.docs + docs > MAX_DOCS {
            return Err(Error::illegal_argument(format!(
                "a shard cannot hold more than {MAX_DOCS} documents and nested objects; use an index with more shards"
            )));
        }
        let stamp = Stamp { version, primary_term: PRIMARY_TERM, seq_no: self.next_seq_no };
        self.next_seq_no += 1;
        self.docs += docs;
        if !is_generated {
            self.latest.insert(id, operation.source.map_or(Known::Deleted { version }, |_| Known::Live(stamp)));
        }
        Ok(Record {
            stamp,
            id,
            routing: operation.routing.map(|routing| batch.text(routing)),
            arrival: operation.arrival,
            replaces: matches!(known, Known::Live(_)),
            source: operation.source.map(|source| batch.text(source)),
        })
    }
}

impl State {
    fn known(&self, id: &str) -> Result<Known> {
        if let Some((buffer, entry)) = self.buffered(id) {
            return Ok(buffer.known(entry));
        }
        let snapshot = &self.sealed.snapshot;
        match snapshot.find(id)? {
            Some((place, doc)) => snapshot.segments[place].segment.stamp(doc).map(Known::Live),
            None => Ok(self.tombstones.get(id)),
        }
    }

    fn docs(&self) -> u64 {
        let sealed = self.sealed.snapshot.segments.iter().map(|view| u64::from(view.segment.max_doc()));
        sealed.chain(self.buffers().map(|buffer| buffer.docs())).sum()
    }
}

fn written(record: &Record) -> Written {
    let outcome = match (record.source.is_some(), record.replaces) {
        (true, false) => Outcome::Created,
        (true, true) => Outcome::Updated,
        (false, true) => Outcome::Deleted,
        (false, false) => Outcome::NotFound,
    };
    let Stamp { version, primary_term, seq_no } = record.stamp;
    Written { outcome, version, seq_no, primary_term }
}
