use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use shardfold_agg_core::limits::MemoryPool;
use shardfold_cluster::{ControlPlane, IndexSpec, MetadataStore, Profile, ShardCopies};
use shardfold_model::index::IndexDefinition;
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Checksum, Maintenance, Operation, RefreshPolicy, ReportsShards, ShardId, ShardNode, WriteBatch};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::{LocalNode, NodeOptions};
use crate::OwnCluster;
use crate::disk::files_in;
use crate::shard::tests::{delete, index};
use crate::write::Batch;

async fn open(folder: &TempDir) -> Result<(Arc<LocalNode>, MetadataStore)> {
    let options = NodeOptions { memory_bytes: 256 << 10, request_memory: MemoryPool::new(1 << 20) };
    let node = LocalNode::open(folder.path(), options)?;
    let ControlPlane { membership, metadata, .. } = ControlPlane::single(folder.path(), Profile::default()).await?;
    node.join(Arc::new(OwnCluster { membership, peers: Arc::default() }));
    Ok((node, metadata))
}

async fn create(metadata: &MetadataStore, name: &str, refresh_interval: &str) -> ShardId {
    let spec = json!({"settings": {"refresh_interval": refresh_interval}, "mappings": {"dynamic": false}});
    let spec = IndexSpec::parse(&mut Object::new("index", &spec).unwrap()).unwrap();
    let index = metadata.update(|metadata| metadata.add_index(name, &spec)).await.unwrap();
    ShardId { index: index.definition.clone(), number: 0 }
}

async fn searchable_docs(node: &LocalNode, id: &ShardId) -> Result<u64> {
    Ok(node.serving(id).await?.shard.stats().docs)
}

async fn checksum(node: &LocalNode, id: &ShardId) -> Checksum {
    node.checksums(&[id.index.uuid.clone()].into()).await[0].2
}

fn batch(operations: Vec<Operation>, refresh: RefreshPolicy) -> WriteBatch {
    WriteBatch { operations, refresh, epoch: u64::MAX, retried: false }
}

#[tokio::test]
async fn one_node_at_a_time_has_the_folder_and_closing_flushes() {
    let folder = TempDir::new().unwrap();
    let (node, metadata) = open(&folder).await.unwrap();
    let id = create(&metadata, "a", "-1").await;
    assert!(open(&folder).await.err().unwrap().reason.contains("another process"));
    node.write(id.clone(), batch(vec![index("1", json!({}))], RefreshPolicy::None)).await.unwrap();
    assert_eq!(searchable_docs(&node, &id).await.unwrap(), 0);
    node.close().await.unwrap();
    assert_eq!(searchable_docs(&node, &id).await.unwrap_err().kind, ErrorKind::ShardUnavailable);
    assert!(files_in(&folder.path().join(format!("indices/{}/0", id.index.uuid)), "log").unwrap().is_empty());

    let (node, _) = open(&folder).await.unwrap();
    assert_eq!(searchable_docs(&node, &id).await.unwrap(), 1);
}

#[tokio::test]
async fn a_shard_is_opened_again_after_a_panic_in_the_middle_of_a_write() {
    let folder = TempDir::new().unwrap();
    let (node, metadata) = open(&folder).await.unwrap();
    let id = create(&metadata, "a", "-1").await;
    let write = |name| node.write(id.clone(), batch(vec![index(name, json!({}))], RefreshPolicy::Immediate));
    write("before").await.unwrap();

    let torn = node.serving(&id).await.unwrap();
    let half_a_write = torn.on_disk::<()>(|shard| {
        let batch = Batch::parse(shard.definition(), &[index("torn", json!({}))]);
        shard.hold(shard.decide(shard.progress().logged.epoch, vec![batch])?.runs)?;
        panic!("a bug")
    });
    assert_eq!(half_a_write.await, Err(Error::panicked()));
    while node.serving(&id).await.ok().is_none_or(|hosted| Arc::ptr_eq(&hosted, &torn)) {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    write("after").await.unwrap();
    assert_eq!(searchable_docs(&node, &id).await.unwrap(), 3);
}

#[tokio::test]
async fn waiting_for_a_refresh_ends_whatever_the_interval() {
    let folder = TempDir::new().unwrap();
    let (node, metadata) = open(&folder).await.unwrap();
    for (name, interval) in [("off", "-1"), ("fast", "10ms"), ("slow", "1h")] {
        let id = create(&metadata, name, interval).await;
        node.write(id.clone(), batch(vec![index("1", json!({}))], RefreshPolicy::WaitFor)).await.unwrap();
        assert_eq!(searchable_docs(&node, &id).await.unwrap(), 1);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_writers_pass_through_a_small_buffer() {
    let folder = TempDir::new().unwrap();
    let (node, metadata) = open(&folder).await.unwrap();
    let id = create(&metadata, "a", "-1").await;
    let mut writers = JoinSet::new();
    for writer in 0..40 {
        let (node, id) = (node.clone(), id.clone());
        let operations = (0..50).map(|n| index(&format!("{}", writer % 4 * 50 + n), json!({"n": n}))).collect();
        writers.spawn(async move { node.write(id, batch(operations, RefreshPolicy::None)).await.unwrap().results });
    }
    let seq_nos: HashSet<u64> =
        writers.join_all().await.into_iter().flatten().map(|written| written.unwrap().seq_no).collect();
    assert_eq!(seq_nos, (0..2000).collect());
    assert_eq!(searchable_docs(&node, &id).await.unwrap(), 0);
    node.maintain(id.clone(), Maintenance::Refresh).await.unwrap();
    assert_eq!(searchable_docs(&node, &id).await.unwrap(), 200);
    let documents = node.get(id, (0..200).map(|n| n.to_string()).collect()).await.unwrap();
    assert!(documents.into_iter().all(|document| document.unwrap().version == 10));
}

#[tokio::test]
async fn a_deleted_index_is_gone_for_good() {
    let folder = TempDir::new().unwrap();
    let (node, metadata) = open(&folder).await.unwrap();
    let ids = [create(&metadata, "a", "-1").await, create(&metadata, "c", "-1").await];
    for id in &ids {
        ShardNode::open(&*node, id.clone()).await.unwrap();
    }
    node.delete_index(ids[0].index.uuid.clone()).await.unwrap();
    assert_eq!(searchable_docs(&node, &ids[0]).await.unwrap_err().kind, ErrorKind::IndexNotFound);
    assert_eq!(ids.map(|id| folder.path().join("indices").join(&id.index.uuid).exists()), [false, true]);
    for uuid in ["", "..", "c/0"] {
        assert_eq!(node.delete_index(uuid.into()).await.unwrap_err().kind, ErrorKind::IllegalArgument);
    }
}

#[tokio::test]
async fn a_pinned_commit_outlives_a_merge_and_installs_as_another_index() {
    let folder = TempDir::new().unwrap();
    let (node, metadata) = open(&folder).await.unwrap();
    let id = create(&metadata, "a", "-1").await;
    for operations in [vec![index("1", json!({})), index("2", json!({}))], vec![delete("1"), index("3", json!({}))]] {
        node.write(id.clone(), batch(operations, RefreshPolicy::Immediate)).await.unwrap();
    }
    let (pinned, expected) = (node.pin(id.clone()).await.unwrap(), checksum(&node, &id).await);
    node.write(id.clone(), batch(vec![delete("2")], RefreshPolicy::None)).await.unwrap();
    node.maintain(id.clone(), Maintenance::ForceMerge { max_segments: 1 }).await.unwrap();

    let index = Arc::new(IndexDefinition { name: "b".into(), uuid: "b".into(), ..(*id.index).clone() });
    let restored = ShardId { index, number: 0 };
    let staged = node.stage(&restored).await.unwrap();
    let install = || node.install(restored.clone(), pinned.manifest.clone(), pinned.files.clone());
    pinned.files.iter().for_each(|file| std::fs::write(staged.join(&file.name), "other").unwrap());
    assert_eq!(install().await.unwrap_err().kind, ErrorKind::Corrupt);
    pinned.files.iter().for_each(|file| _ = std::fs::copy(pinned.path(file), staged.join(&file.name)).unwrap());
    install().await.unwrap();
    let name = |metadata: &mut shardfold_cluster::Metadata| {
        let mut index = (**metadata.index("a")?).clone();
        (index.definition, index.copies) =
            (restored.index.clone(), vec![ShardCopies::held_by(node.cluster()?.id().clone())]);
        Ok(metadata.indices.insert("b".into(), index.into()))
    };
    metadata.update(name).await.unwrap();
    assert_eq!(searchable_docs(&node, &restored).await.unwrap(), 2);
    assert_eq!(checksum(&node, &restored).await, expected);
    assert_ne!(checksum(&node, &id).await.hash, expected.hash);
}

#[tokio::test]
async fn a_panic_fails_only_its_job() {
    let folder = TempDir::new().unwrap();
    let (node, _) = open(&folder).await.unwrap();
    for _ in 0..3 {
        let failed = node.workers.merging.run::<()>(|| panic!("on purpose")).await;
        assert_eq!(failed.unwrap_err().kind, ErrorKind::Internal);
    }
}
