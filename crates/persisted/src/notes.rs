//! What went wrong for a definition. It is kept in the metadata, which works when the store does not.

use serde::{Deserialize, Serialize};
use shardfold_cluster::Metadata;
use shardfold_model::Result;
use shardfold_model::date::now_millis;

use crate::Persisted;
use crate::definition::Definition;

const MAX_GAPS: usize = 100;

/// Under the name of the definition's store.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    /// Why runs fail, and since when.
    pub last_error: Option<Fault>,
    /// The latest indices that were deleted by force, whose history may be short.
    pub gaps: Vec<Fault>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub time: i64,
    pub index: Option<String>,
    pub reason: String,
}

impl shardfold_cluster::Definition for Notes {
    const KIND: &str = "persisted_notes";
}

impl Notes {
    pub fn of(metadata: &Metadata, definition: &Definition) -> Result<Self> {
        Ok(metadata.definitions.get(&definition.store)?.unwrap_or_default())
    }
}

impl Persisted {
    pub(crate) async fn note_outcome<T>(&self, definition: &Definition, outcome: &Result<T>) -> Result<()> {
        let error = outcome.as_ref().err();
        let known = Notes::of(&self.coordinator.metadata.snapshot(), definition)?.last_error;
        if known.map(|fault| fault.reason).as_ref() == error.map(|error| &error.reason) {
            return Ok(());
        }
        let fault =
            error.map(|error| Fault { time: now_millis(), index: error.index.clone(), reason: error.reason.clone() });
        self.change_notes(definition, |notes| notes.last_error = fault.clone()).await
    }

    pub(crate) async fn note_gap(&self, definition: &Definition, index: &str, reason: &str) -> Result<()> {
        let gap = Fault { time: now_millis(), index: Some(index.to_owned()), reason: reason.to_owned() };
        let add = |notes: &mut Notes| {
            notes.gaps.drain(..notes.gaps.len().saturating_sub(MAX_GAPS - 1));
            notes.gaps.push(gap.clone());
        };
        self.change_notes(definition, add).await
    }

    async fn change_notes(&self, definition: &Definition, change: impl Fn(&mut Notes)) -> Result<()> {
        let update = |metadata: &mut Metadata| {
            let current = metadata.definitions.get::<Definition>(&definition.name.index())?;
            if current.is_none_or(|current| current.store != definition.store) {
                return Ok(());
            }
            let mut notes = Notes::of(metadata, definition)?;
            change(&mut notes);
            metadata.definitions.put(&definition.store, &notes)
        };
        self.coordinator.metadata.update(update).await
    }
}
