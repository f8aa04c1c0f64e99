//! What a primary makes of operations: their versions and sequence numbers, or why they are refused.

use hashbrown::{HashMap, HashSet};
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, Result};
use shardfold_wire::{Precondition, Run, Written};

use super::{Shard, State};
use crate::write::{Accepted, Batch, Known, Prepared, Record, Stamp, next_version};

/// Document numbers must stay below tantivy's end marker, also after a merge into one segment.
const MAX_DOCS: u64 = i32::MAX as u64 - 1;

/// For each batch, the result of each operation.
pub(crate) type Answers = Vec<Vec<Result<Written>>>;

/// A group of batches that nothing has seen or stored yet.
pub(crate) struct Decided {
    pub runs: Vec<Run>,
    pub(super) accepted: Vec<Accepted>,
    pub(super) answers: Answers,
    pub(super) refused: HashSet<u64>,
}

/// The operations of the group so far.
struct Draft<'a> {
    latest: HashMap<&'a str, Known>,
    epoch: u64,
    next_seq_no: u64,
    docs: u64,
}

impl Shard {
    /// Everything before must be committed.
    pub fn decide(&self, epoch: u64, batches: Vec<Batch>) -> Result<Decided> {
        self.check_open()?;
        self.check_settled()?;
        let mut repeats = self.find_repeats(&batches)?;
        let (newest, state) = (self.definition(), self.state.lock());
        let mut draft = Draft { latest: HashMap::new(), epoch, next_seq_no: state.next_seq_no, docs: state.docs() };
        let (mut answers, mut logged) = (Vec::new(), Vec::new());
        let mut stretches: Vec<(&Batch, Vec<Record>)> = Vec::new();
        for batch in &batches {
            let same = stretches.pop_if(|(first, _)| first.definition.version == batch.definition.version);
            let (first, mut records) = same.unwrap_or((batch, Vec::new()));
            records.reserve(batch.operations.len());
            let mut operations = Vec::with_capacity(batch.operations.len());
            let mut earlier =
                repeats.as_ref().map_or(Vec::new(), |repeats| repeats.answers(batch, &state.refusals)).into_iter();
            let answer = batch.operations.iter().enumerate().map(|(place, operation)| {
                if let Some(answer) = earlier.next().flatten() {
                    return answer;
                }
                let operation = operation.as_ref().map_err(Clone::clone)?;
                let record = draft.decide(&state, &newest, batch, operation).map_err(|error| {
                    repeats.iter_mut().for_each(|repeats| repeats.note_refusal(batch, operation, &error));
                    error.in_index(&newest.name)
                })?;
                repeats.iter_mut().for_each(|repeats| repeats.note(&record));
                operations.push((place, record.stamp, record.replaces));
                records.push(record);
                Ok(record.written())
            });
            answers.push(answer.collect());
            logged.push(operations);
            stretches.push((first, records));
        }
        drop((state, draft));
        // Another copy may be able to decide what this one could not, and without one the index has to be restored.
        self.check_sound()?;
        let refused = repeats.map(|repeats| repeats.refused).unwrap_or_default();
        let mut runs = Vec::new();
        for (first, records) in stretches {
            runs.extend(Record::encode(&records, self.codec.lock().encode(&first.definition)?)?);
        }
        let accepted = batches.into_iter().zip(logged).map(|(batch, operations)| Accepted { batch, operations });
        Ok(Decided { runs, accepted: accepted.collect(), answers, refused })
    }
}

impl<'a> Draft<'a> {
    fn decide(
        &mut self,
        state: &State,
        newest: &IndexDefinition,
        batch: &'a Batch,
        operation: &Prepared,
    ) -> Result<Record<'a>> {
        newest.check_not_deleting()?;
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
        let stamp = Stamp { version, primary_term: self.epoch, seq_no: self.next_seq_no };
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
