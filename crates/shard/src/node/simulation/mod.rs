//! The replication protocol under crashes, lost and late messages, partitions and promotions.

mod cases;
mod random;
mod world;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use shardfold_model::Result;
use shardfold_wire::{Checksum, Operation, RefreshPolicy, ReportsShards, ShardNode, WriteAnswer, WriteBatch, Written};
use tokio::time::sleep;

use crate::LocalNode;
use world::{NODES, World};

/// Only a condition that will never hold takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = attempt().await {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_millis(5)).await;
    }
}

/// Gives the operations their arrival stamps, as a coordinator does.
fn stamped(operations: impl IntoIterator<Item = Operation>) -> Vec<Operation> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    operations.into_iter().map(|operation| Operation { arrival: NEXT.fetch_add(1, SeqCst), ..operation }).collect()
}

impl World {
    /// One attempt.
    async fn send(&self, node: usize, batch: WriteBatch) -> Result<WriteAnswer> {
        let shard = self.shard.clone();
        self.call(None, node, |node: Arc<LocalNode>| Box::pin(async move { node.write(shard, batch).await })).await
    }

    fn batch(&self, operations: &[Operation], retried: bool) -> WriteBatch {
        WriteBatch {
            operations: operations.to_vec(),
            refresh: RefreshPolicy::None,
            epoch: self.copies().epoch,
            retried,
        }
    }

    /// Retries until there is an answer. Now and then it asks a node that may only think it is the primary.
    async fn write(&self, operations: &[Operation], refresh: RefreshPolicy) -> Vec<Result<Written>> {
        let (mut retried, mut known_epoch, started) = (false, 0, Instant::now());
        loop {
            let mut batch = WriteBatch { refresh, ..self.batch(operations, retried) };
            let node = self.primary().filter(|_| self.below(4) > 0).unwrap_or_else(|| {
                batch.epoch -= self.below(2) as u64;
                self.below(NODES)
            });
            known_epoch = batch.epoch.max(known_epoch);
            match self.send(node, WriteBatch { epoch: known_epoch, ..batch }).await {
                Ok(answer) => return answer.results,
                Err(error) => {
                    assert!(error.kind.http_status() == 503, "{error}");
                    assert!(started.elapsed() < PATIENCE, "a write never succeeds: {error}");
                }
            }
            retried = true;
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// Whether a search on the node sees the document, if the node serves.
    async fn sees(&self, node: usize, id: &str) -> Option<bool> {
        let hosted = self.node(node)?.serving(&self.shard).await.ok()?;
        Some(hosted.shard.snapshot().find(id).unwrap().is_some())
    }

    /// Waits until all copies are in sync, serve, and have committed the same.
    async fn agreed(&self) -> Checksum {
        let checksums = eventually("the copies are level", async || {
            let mut checksums = Vec::new();
            for node in 0..NODES {
                let node = self.node(node)?;
                node.get(self.shard.clone(), Vec::new()).await.ok()?;
                checksums.push(node.checksums(&[self.shard.index.uuid.clone()].into()).await.pop()?.2);
            }
            let is_level = checksums.iter().all(|checksum| checksum.next_seq_no == checksums[0].next_seq_no);
            (is_level && self.copies().in_sync.len() == NODES).then_some(checksums)
        });
        let checksums = checksums.await;
        assert_eq!(checksums, [checksums[0]; NODES]);
        checksums[0]
    }
}
