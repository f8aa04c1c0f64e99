//! Whether an index's shards answer, and what they hold.

use std::ops::AddAssign;

use futures::future::join_all;
use serde::Serialize;
use shardfold_cluster::IndexMetadata;

use crate::{Coordinator, shard_id};

/// From best to worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Green,
    /// Replicas were asked for, and there is no other node to hold them.
    Yellow,
    /// A shard does not answer.
    Red,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Health {
    pub status: Status,
    pub active_shards: u64,
    pub unassigned_shards: u64,
    pub docs: u64,
    pub deleted_docs: u64,
    pub disk_bytes: u64,
}

impl Coordinator {
    pub async fn health(&self, index: &IndexMetadata) -> Health {
        let shards = index.definition.shards;
        let stats = async |shard| {
            let shard = &shard_id(index, shard);
            let stats = |attempt: crate::placement::Attempt| async move { attempt.node.stats(shard.clone()).await };
            self.placement.on_primary(shard, crate::placement::Errand::Read, stats).await
        };
        let unassigned_shards = u64::from(shards) * u64::from(index.settings.replicas());
        let status = if unassigned_shards > 0 { Status::Yellow } else { Status::Green };
        let mut health = Health { status, unassigned_shards, ..Health::default() };
        for stats in join_all((0..shards).map(stats).collect::<Vec<_>>()).await {
            health += match stats {
                Ok(stats) => Health {
                    active_shards: 1,
                    docs: stats.docs,
                    deleted_docs: stats.deleted_docs,
                    disk_bytes: stats.disk_bytes,
                    ..Health::default()
                },
                Err(_) => Health { status: Status::Red, unassigned_shards: 1, ..Health::default() },
            };
        }
        health
    }
}

impl Health {
    pub fn active_percent(&self) -> f64 {
        match self.active_shards + self.unassigned_shards {
            0 => 100.0,
            all => 100.0 * self.active_shards as f64 / all as f64,
        }
    }
}

impl AddAssign for Health {
    fn add_assign(&mut self, other: Self) {
        self.status = self.status.max(other.status);
        self.active_shards += other.active_shards;
        self.unassigned_shards += other.unassigned_shards;
        self.docs += other.docs;
        self.deleted_docs += other.deleted_docs;
        self.disk_bytes += other.disk_bytes;
    }
}
