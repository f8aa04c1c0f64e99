//! Operations as the log stores them, and as replicas receive them.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Action, Operation, Outcome, Precondition, Run, Written};

use super::{Batch, Stamp};
use crate::disk::storage_error;

/// An operation with its outcome, so that replaying it decides nothing.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record<'a> {
    pub stamp: Stamp,
    pub id: &'a str,
    pub routing: Option<&'a str>,
    pub arrival: u64,
    /// Whether the id had a document.
    pub replaces: bool,
    /// `None` for a delete.
    pub source: Option<&'a str>,
}

/// A batch, and for each of its logged operations what [`Buffer::add`](super::Buffer::add) needs.
pub(crate) struct Accepted {
    pub batch: Batch,
    pub operations: Vec<(usize, Stamp, bool)>,
}

/// Converts definitions to and from JSON, and remembers the last, which seldom changes.
#[derive(Default)]
pub(crate) struct DefinitionCodec(Option<(Arc<IndexDefinition>, Bytes)>);

impl<'a> Record<'a> {
    /// `None` without records. They must be consecutive.
    pub fn encode(records: &[Self], definition: Bytes) -> Result<Option<Run>> {
        let Some(first) = records.first().map(|record| record.stamp) else { return Ok(None) };
        let (mut earliest, mut latest, mut bytes) = (u64::MAX, 0, 0);
        for record in records {
            (earliest, latest) = (earliest.min(record.arrival), latest.max(record.arrival));
            bytes += 32 + record.id.len() + record.source.map_or(0, str::len);
        }
        Ok(Some(Run {
            epoch: first.primary_term,
            seq_nos: first.seq_no..first.seq_no + records.len() as u64,
            arrivals: earliest..=latest,
            definition,
            records: postcard::to_io(records, Vec::with_capacity(bytes)).map_err(storage_error)?.into(),
        }))
    }

    pub fn decode(run: &'a Run) -> Result<Vec<Self>> {
        postcard::from_bytes(&run.records).map_err(unreadable)
    }

    pub fn written(&self) -> Written {
        let outcome = match (self.source.is_some(), self.replaces) {
            (true, false) => Outcome::Created,
            (true, true) => Outcome::Updated,
            (false, true) => Outcome::Deleted,
            (false, false) => Outcome::NotFound,
        };
        let Stamp { version, primary_term, seq_no } = self.stamp;
        Written { outcome, version, seq_no, primary_term }
    }
}

impl Accepted {
    pub fn parse(run: &Run, definition: Arc<IndexDefinition>) -> Result<Self> {
        let records = Record::decode(run)?;
        let index = |source: &str| Action::Index(run.records.slice_ref(source.as_bytes()));
        let operation = |record: &Record| Operation {
            id: record.id.into(),
            routing: record.routing.map(Into::into),
            arrival: record.arrival,
            action: record.source.map_or(Action::Delete, index),
            precondition: Precondition::None,
        };
        let batch = Batch::parse(definition, &records.iter().map(operation).collect::<Vec<_>>());
        if let Some(error) = batch.operations.iter().find_map(|operation| operation.as_ref().err()) {
            return Err(unreadable(error));
        }
        let operations = records.iter().enumerate().map(|(place, record)| (place, record.stamp, record.replaces));
        Ok(Self { batch, operations: operations.collect() })
    }

    pub fn deletes(&self) -> usize {
        let logged = self.operations.iter().filter_map(|&(place, ..)| self.batch.operations[place].as_ref().ok());
        logged.filter(|operation| operation.source.is_none()).count()
    }
}

impl DefinitionCodec {
    pub fn encode(&mut self, definition: &Arc<IndexDefinition>) -> Result<Bytes> {
        match &self.0 {
            Some((known, json)) if known.version == definition.version => Ok(json.clone()),
            _ => Ok(self.0.insert((definition.clone(), serde_json::to_vec(definition)?.into())).1.clone()),
        }
    }

    pub fn decode(&mut self, json: &Bytes) -> Result<Arc<IndexDefinition>> {
        match &self.0 {
            Some((definition, known)) if known == json => Ok(definition.clone()),
            _ => Ok(self.0.insert((serde_json::from_slice(json).map_err(unreadable)?, json.clone())).0.clone()),
        }
    }
}

fn unreadable(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Corrupt, format!("a logged operation cannot be replayed: {problem}"))
}
