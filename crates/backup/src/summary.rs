//! What listings show of a snapshot.

use std::collections::BTreeMap;
use std::iter::Sum;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_model::index::is_system_name;

use crate::repository::Entry;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Summary {
    pub name: String,
    pub uuid: String,
    pub state: SnapshotState,
    /// Why it failed.
    pub reason: Option<String>,
    pub started_millis: i64,
    /// When it ended, or last reported.
    pub updated_millis: i64,
    pub include_global_state: bool,
    /// The user's notes.
    pub metadata: Option<Value>,
    pub indices: BTreeMap<String, IndexSummary>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum SnapshotState {
    InProgress,
    Success,
    /// Restorable, but some shards are missing.
    Partial,
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct IndexSummary {
    pub source: String,
    pub shards: Vec<ShardSummary>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ShardSummary {
    pub stage: ShardStage,
    /// Why it failed.
    pub reason: Option<String>,
    pub started_millis: i64,
    pub took_millis: i64,
    /// What this snapshot copied.
    pub incremental: Volume,
    /// That, and what it shares with earlier ones.
    pub total: Volume,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ShardStage {
    #[default]
    Init,
    Started,
    Done,
    Failure,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Volume {
    pub file_count: u64,
    pub size_in_bytes: u64,
}

impl Summary {
    /// Each with its index and its number.
    pub fn shards(&self) -> impl Iterator<Item = (&str, usize, &ShardSummary)> + Clone {
        self.indices.iter().flat_map(|(name, index)| {
            index.shards.iter().enumerate().map(move |(number, shard)| (name.as_str(), number, shard))
        })
    }

    pub fn user_indices(&self) -> impl Iterator<Item = &String> {
        self.indices.keys().filter(|name| !is_system_name(name))
    }

    pub fn count(&self, stage: ShardStage) -> usize {
        self.shards().filter(|(_, _, shard)| shard.stage == stage).count()
    }

    pub fn ended_millis(&self) -> Option<i64> {
        (self.state != SnapshotState::InProgress).then_some(self.updated_millis)
    }

    pub fn took_millis(&self) -> i64 {
        self.updated_millis.saturating_sub(self.started_millis).max(0)
    }

    /// All that the catalog alone tells.
    pub(crate) fn begun(entry: &Entry) -> Self {
        Self {
            name: entry.name.clone(),
            uuid: entry.uuid.clone(),
            state: SnapshotState::InProgress,
            reason: None,
            started_millis: entry.started_millis,
            updated_millis: entry.started_millis,
            include_global_state: false,
            metadata: None,
            indices: BTreeMap::new(),
        }
    }

    pub(crate) fn failed(self, reason: impl Into<String>) -> Self {
        Self { state: SnapshotState::Failed, reason: Some(reason.into()), ..self }
    }
}

impl Volume {
    pub(crate) fn of_file(size_in_bytes: u64) -> Self {
        Self { file_count: 1, size_in_bytes }
    }
}

impl Sum for Volume {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            file_count: sum.file_count.saturating_add(part.file_count),
            size_in_bytes: sum.size_in_bytes.saturating_add(part.size_in_bytes),
        })
    }
}
