//! What the node was asked to do, and how much of that it has acknowledged.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

pub const HOUR_MILLIS: u64 = 3_600_000;
const FIRST_HOUR: u64 = 490_000;
/// A key that starts like this is sent without an id.
pub const GENERATED: &str = "generated";

#[derive(Default)]
pub struct Ledger {
    /// Those of the index `main`, which is never deleted.
    pub main: Documents,
    /// The fields that were added to its mapping.
    pub fields: BTreeSet<String>,
    /// The indices that are made, filled and deleted.
    pub passing: BTreeMap<String, Passing>,
    pub backups: BTreeMap<String, Backup>,
    pub acknowledged_writes: usize,
    last_serial: u64,
}

#[derive(Default)]
pub struct Passing {
    pub documents: Documents,
    pub creation: Step,
    pub deletion: Step,
}

pub struct Backup {
    /// How far `main` was acknowledged when it began.
    pub marks: Marks,
    pub creation: Step,
    pub deletion: Step,
}

#[derive(Default, Clone, Copy, PartialEq)]
pub enum Step {
    #[default]
    NotAsked,
    /// It may or may not have taken place.
    Asked,
    Acknowledged,
}

/// Each key has one writer.
#[derive(Default)]
pub struct Documents {
    /// The serial number of each write of a key in turn, or `None` for its absence.
    histories: BTreeMap<String, Vec<Option<u64>>>,
    marks: Marks,
}

/// For each key, the place in its history that it may not fall behind.
pub type Marks = BTreeMap<String, usize>;

/// The serial number of each key that an index holds.
pub type Found = BTreeMap<String, u64>;

impl Ledger {
    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    pub fn documents(&mut self, index: &str) -> &mut Documents {
        self.passing.get_mut(index).map_or(&mut self.main, |passing| &mut passing.documents)
    }
}

impl Documents {
    /// Returns the write's place in the key's history.
    pub fn send(&mut self, key: &str, serial: Option<u64>) -> usize {
        let history = self.histories.entry(key.to_owned()).or_insert(vec![None]);
        history.push(serial);
        history.len() - 1
    }

    pub fn acknowledge(&mut self, key: &str, place: usize) {
        self.marks.insert(key.to_owned(), place);
    }

    pub fn marks(&self) -> Marks {
        self.marks.clone()
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.histories.keys()
    }

    /// What the index holds, if every write was acknowledged.
    pub fn latest(&self) -> Found {
        self.histories.iter().filter_map(|(key, history)| Some((key.clone(), (*history.last()?)?))).collect()
    }

    /// Each key must be as the write at its mark left it, or as a later one did.
    pub fn check(&self, marks: &Marks, found: &Found) -> Result<(), String> {
        if let Some(key) = found.keys().find(|&key| !self.histories.contains_key(key)) {
            return Err(format!("{key} was never written"));
        }
        for (key, history) in &self.histories {
            let (allowed, actual) = (&history[marks.get(key).copied().unwrap_or(0)..], found.get(key).copied());
            if !allowed.contains(&actual) {
                return Err(format!("{key} is {actual:?}, and should be among {allowed:?}"));
            }
        }
        Ok(())
    }

    /// What has been seen must stay, whether or not it was acknowledged.
    pub fn settle(&mut self, found: &Found) {
        for (key, history) in &mut self.histories {
            history.push(found.get(key).copied());
            self.marks.insert(key.clone(), history.len() - 1);
        }
    }
}

/// Now and then it has a field that the mapping lacks.
pub fn source(key: &str, serial: u64) -> Value {
    json!({"key": key, "serial": serial, "at": time_of(serial), note_field(serial): format!("the note of write {serial}")})
}

pub fn time_of(serial: u64) -> u64 {
    (FIRST_HOUR + serial % 7 * 9) * HOUR_MILLIS + serial % HOUR_MILLIS
}

pub fn note_field(serial: u64) -> String {
    format!("note_{}", serial / 300 % 40)
}

#[test]
fn the_check_allows_only_what_may_have_happened() {
    let mut documents = Documents::default();
    let places = [Some(1), Some(2), Some(3)].map(|serial| documents.send("a", serial));
    documents.acknowledge("a", places[1]);
    let allows = |documents: &Documents, found: &[(&str, u64)]| {
        let found = found.iter().map(|&(key, serial)| (key.to_owned(), serial)).collect();
        documents.check(&documents.marks(), &found).is_ok()
    };
    assert!(allows(&documents, &[("a", 2)]) && allows(&documents, &[("a", 3)]));
    assert!(!allows(&documents, &[]) && !allows(&documents, &[("a", 1)]));
    assert!(!allows(&documents, &[("a", 2), ("b", 2)]));

    documents.settle(&[("a".to_owned(), 2)].into());
    assert!(!allows(&documents, &[("a", 3)]));
}
