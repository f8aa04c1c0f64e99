//! What a node's shards say of themselves, for operators.

use std::collections::BTreeSet;
use std::ops::AddAssign;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use shardfold_agg_core::limits::MemoryPool;
use shardfold_metrics::{Meter, Reading};
use shardfold_model::{Error, ErrorKind, Result};

use crate::{Checksum, Outcome, Written};

/// Knows the copies of shards in this process.
#[async_trait]
pub trait ReportsShards: Send + Sync {
    /// Neither blocks nor opens a shard.
    fn report(&self) -> ShardsReport;

    /// For each open copy of the indices with these uuids: the uuid, the shard, and a checksum of what it has
    /// committed. Reads a few columns of every document.
    async fn checksums(&self, uuids: &BTreeSet<String>) -> Vec<(String, u32, Checksum)>;
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ShardsReport {
    pub copies: Vec<CopyReport>,
    pub indexing_memory: Usage,
    pub column_cache: Usage,
    pub search_contexts: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub bytes: u64,
    pub limit: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CopyReport {
    pub index_uuid: String,
    pub shard: u32,
    pub state: CopyState,
    pub figures: Figures,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum CopyState {
    Started,
    /// Opening, catching up or being promoted.
    Starting,
    /// Why it cannot serve.
    Failed(String),
}

/// Those of one copy, or the sums of several.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Figures {
    pub docs: u64,
    pub deleted_docs: u64,
    pub segments: u64,
    /// Segments and log.
    pub disk_bytes: u64,
    pub log_bytes: u64,
    /// Operations, since the shard was created.
    pub committed: u64,
    /// Operations in this copy's log that it does not know every in-sync copy to hold.
    pub lag: u64,
    pub activity: Activity,
}

/// What a copy has done since it was opened.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Activity {
    pub indexed: u64,
    pub deleted: u64,
    pub refused: u64,
    /// In batches.
    pub writes: Reading,
    pub gets: Reading,
    pub queries: Reading,
    pub refreshes: Reading,
    pub flushes: Reading,
    pub merges: Reading,
}

/// Where a copy counts its [`Activity`].
#[derive(Debug, Default)]
pub struct Meters {
    indexed: AtomicU64,
    deleted: AtomicU64,
    refused: AtomicU64,
    pub writes: Meter,
    pub gets: Meter,
    pub queries: Meter,
    pub refreshes: Meter,
    pub flushes: Meter,
    pub merges: Meter,
}

impl Usage {
    pub fn of(pool: &MemoryPool) -> Self {
        Self { bytes: pool.used() as u64, limit: pool.capacity() as u64 }
    }
}

impl Meters {
    /// Counts the answers to a batch.
    pub fn count_answers(&self, answers: &[Result<Written>]) {
        let is_index = |written: &&Written| matches!(written.outcome, Outcome::Created | Outcome::Updated);
        let (applied, indexed) = (answers.iter().flatten().count(), answers.iter().flatten().filter(is_index).count());
        self.count_applied(indexed, applied - indexed);
        // Those are sent again once the mapping has grown.
        let is_refusal = |error: &&Error| error.kind != ErrorKind::MappingOutdated;
        let refused = answers.iter().filter_map(|answer| answer.as_ref().err()).filter(is_refusal).count();
        self.refused.fetch_add(refused as u64, Relaxed);
    }

    pub fn count_applied(&self, indexed: usize, deleted: usize) {
        self.indexed.fetch_add(indexed as u64, Relaxed);
        self.deleted.fetch_add(deleted as u64, Relaxed);
    }

    pub fn read(&self) -> Activity {
        Activity {
            indexed: self.indexed.load(Relaxed),
            deleted: self.deleted.load(Relaxed),
            refused: self.refused.load(Relaxed),
            writes: self.writes.read(),
            gets: self.gets.read(),
            queries: self.queries.read(),
            refreshes: self.refreshes.read(),
            flushes: self.flushes.read(),
            merges: self.merges.read(),
        }
    }
}

impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.docs += other.docs;
        self.deleted_docs += other.deleted_docs;
        self.segments += other.segments;
        self.disk_bytes += other.disk_bytes;
        self.log_bytes += other.log_bytes;
        self.committed += other.committed;
        self.lag += other.lag;
        self.activity += other.activity;
    }
}

impl AddAssign for Activity {
    fn add_assign(&mut self, other: Self) {
        self.indexed += other.indexed;
        self.deleted += other.deleted;
        self.refused += other.refused;
        self.writes += other.writes;
        self.gets += other.gets;
        self.queries += other.queries;
        self.refreshes += other.refreshes;
        self.flushes += other.flushes;
        self.merges += other.merges;
    }
}

impl std::iter::Sum for Figures {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|figures| sum += figures);
        sum
    }
}
