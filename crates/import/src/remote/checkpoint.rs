//! How far a copy has come. It is kept in the target's `_meta`, so any machine can resume, and it goes with the index.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, Index, Result, Summary};

const KEY: &str = "shardfold_import";
const FORMAT: u64 = 1;
/// Each save changes the cluster's metadata.
const SAVE_INTERVAL: Duration = Duration::from_secs(2);

pub struct Checkpoint<'a> {
    target: &'a Index,
    /// The rest of the target's `_meta`, which an update would drop.
    meta: Value,
    saved: Mutex<Saved>,
    last_save: Mutex<Option<Instant>>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    format: u64,
    source: String,
    shards: Vec<Position>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Position {
    /// The first sequence number that is still to be read.
    pub next: u64,
    pub stored: u64,
    pub refused: u64,
}

impl<'a> Checkpoint<'a> {
    pub fn new(target: &'a Index, source: String, shards: usize) -> Self {
        let saved = Saved { format: FORMAT, source, shards: vec![Position::default(); shards] };
        Self { target, meta: Value::Null, saved: saved.into(), last_save: None.into() }
    }

    /// Creates the target together with its first checkpoint.
    pub fn create(&mut self, definition: &Value) -> Result<()> {
        let mut definition = definition.clone();
        self.meta = definition["mappings"]["_meta"].take();
        definition["mappings"]["_meta"] = self.to_meta();
        self.target.create(&definition)
    }

    /// Takes over a target that is empty, or that an earlier run filled. Tells whether there was such a run.
    pub fn adopt(&mut self, mappings: &[Value], restart: bool) -> Result<bool> {
        let [mapping] = mappings else { return Err(Error::TargetInUse) };
        self.meta = mapping["_meta"].clone();
        if let Some(found) = self.meta[KEY]["format"].as_u64().filter(|&found| found != FORMAT) {
            return Err(Error::CheckpointFormat { found, known: FORMAT });
        }
        let own = self.saved.get_mut();
        let earlier = Saved::deserialize(&self.meta[KEY]).ok();
        let earlier =
            earlier.filter(|earlier| earlier.source == own.source && earlier.shards.len() == own.shards.len());
        let (has_run, is_empty) = (earlier.is_some(), self.target.count()? == 0);
        match earlier {
            Some(earlier) if !restart && !is_empty => *own = earlier,
            None if !is_empty => return Err(Error::TargetInUse),
            _ => self.save()?,
        }
        Ok(has_run)
    }

    pub fn position(&self, shard: usize) -> Position {
        self.saved.lock().shards[shard]
    }

    pub fn total(&self) -> Summary {
        let add = |sum: Summary, shard: &Position| Summary {
            loaded: sum.loaded.saturating_add(shard.stored),
            rejected: sum.rejected.saturating_add(shard.refused),
        };
        self.saved.lock().shards.iter().fold(Summary::default(), add)
    }

    /// Records that all before `position` is stored, and saves that now and then.
    pub fn advance(&self, shard: usize, position: Position) -> Result<()> {
        self.saved.lock().shards[shard] = position;
        let mut last_save = self.last_save.lock();
        if last_save.is_none_or(|last| last.elapsed() >= SAVE_INTERVAL) {
            self.save()?;
            *last_save = Some(Instant::now());
        }
        Ok(())
    }

    pub fn save(&self) -> Result<()> {
        self.target.extend_mapping(&json!({"_meta": self.to_meta()}))
    }

    fn to_meta(&self) -> Value {
        let mut meta = self.meta.as_object().cloned().unwrap_or_default();
        meta.insert(KEY.to_owned(), json!(*self.saved.lock()));
        meta.into()
    }
}
