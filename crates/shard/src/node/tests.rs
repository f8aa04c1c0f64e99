use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use shardfold_agg_core::limits::MemoryPool;
use shardfold_model::index::IndexDefinition;
use shardfold_model::{ErrorKind, Result};
use shardfold_wire::{Maintenance, Operation, RefreshPolicy, ShardId, ShardNode, WriteBatch};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::{LocalNode, NodeOptions};
use crate::disk::files_in;
use crate::shard::tests::{index, unmapped};

fn open(folder: &TempDir) -> Result<Arc<LocalNode>> {
    LocalNode::open(folder.path(), NodeOptions { memory_bytes: 256 << 10, request_memory: MemoryPool::new(1 << 20) })
}

fn shard(uuid: &str, refresh_interval_millis: Option<u64>) -> ShardId {
    let index = IndexDefinition { uuid: uuid.into(), refresh_interval_millis, ..(*unmapped()).clone() };
    ShardId { index: Arc::new(index), number: 0 }
}

fn batch(operations: Vec<Operation>, refresh: RefreshPolicy) -> WriteBatch {
    WriteBatch { operations, refresh, epoch: 1, retried: false }
}

#[tokio::test]
async fn one_node_at_a_time_has_the_folder_and_closing_flushes() {
    let folder = TempDir::new().unwrap();
    let (node, id) = (open(&folder).unwrap(), shard("a", None));
    assert!(open(&folder).err().unwrap().reason.contains("another process"));
    node.create(id.clone()).await.unwrap();
    node.write(id.clone(), batch(vec![index("1", json!({}))], RefreshPolicy::None)).await.unwrap();
    assert_eq!(node.stats(id.clone()).await.unwrap().docs, 0);
    node.close().await.unwrap();
    assert_eq!(node.stats(id.clone()).await.unwrap_err().kind, ErrorKind::ShardUnavailable);
    assert!(files_in(&folder.path().join("indices/a/0"), "log").unwrap().is_empty());

    let node = open(&folder).unwrap();
    node.create(id.clone()).await.unwrap();
    assert_eq!(node.stats(id).await.unwrap().docs, 1);
}

#[tokio::test]
async fn waiting_for_a_refresh_ends_whatever_the_interval() {
    let folder = TempDir::new().unwrap();
    let node = open(&folder).unwrap();
    for id in [shard("off", None), shard("fast", Some(10)), shard("slow", Some(3_600_000))] {
        node.create(id.clone()).await.unwrap();
        node.write(id.clone(), batch(vec![index("1", json!({}))], RefreshPolicy::WaitFor)).await.unwrap();
        assert_eq!(node.stats(id).await.unwrap().docs, 1);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_writers_pass_through_a_small_buffer() {
    let folder = TempDir::new().unwrap();
    let (node, id) = (open(&folder).unwrap(), shard("a", None));
    node.create(id.clone()).await.unwrap();
    let mut writers = JoinSet::new();
    for writer in 0..40 {
        let (node, id) = (node.clone(), id.clone());
        let operations = (0..50).map(|n| index(&format!("{}", writer % 4 * 50 + n), json!({"n": n}))).collect();
        writers.spawn(async move { node.write(id, batch(operations, RefreshPolicy::None)).await.unwrap().results });
    }
    let seq_nos: HashSet<u64> =
        writers.join_all().await.into_iter().flatten().map(|written| written.unwrap().seq_no).collect();
    assert_eq!(seq_nos, (0..2000).collect());
    assert_eq!(node.stats(id.clone()).await.unwrap().docs, 0);
    node.maintain(id.clone(), Maintenance::Refresh).await.unwrap();
    assert_eq!(node.stats(id.clone()).await.unwrap().docs, 200);
    let documents = node.get(id, (0..200).map(|n| n.to_string()).collect()).await.unwrap();
    assert!(documents.into_iter().all(|document| document.unwrap().version == 10));
}

#[tokio::test]
async fn a_deleted_index_is_gone_for_good() {
    let folder = TempDir::new().unwrap();
    let node = open(&folder).unwrap();
    assert_eq!(node.stats(shard("a", None)).await.unwrap_err().kind, ErrorKind::ShardUnavailable);
    for uuid in ["a", "c"] {
        node.create(shard(uuid, None)).await.unwrap();
    }
    node.delete_index("a".into()).await.unwrap();
    assert_eq!(node.create(shard("a", None)).await.unwrap_err().kind, ErrorKind::IndexNotFound);
    assert_eq!(["a", "c"].map(|uuid| folder.path().join("indices").join(uuid).exists()), [false, true]);
    for uuid in ["", "..", "c/0"] {
        assert_eq!(node.delete_index(uuid.into()).await.unwrap_err().kind, ErrorKind::IllegalArgument);
    }
}

#[tokio::test]
async fn a_panic_fails_only_its_job() {
    let folder = TempDir::new().unwrap();
    let node = open(&folder).unwrap();
    for _ in 0..3 {
        let failed = node.workers.merging.run::<()>(|| panic!("on purpose")).await;
        assert_eq!(failed.unwrap_err().kind, ErrorKind::Internal);
    }
}
