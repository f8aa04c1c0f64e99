//! Particular histories.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use shardfold_model::ErrorKind;
use shardfold_wire::{Maintenance, Operation, Outcome, Precondition, RefreshPolicy, ShardNode};

use super::world::{Faults, NODES, World, id};
use super::{eventually, stamped};
use crate::disk::files_in;
use crate::shard::tests::{delete, index};

/// Three copies of the document `first`.
async fn started() -> Arc<World> {
    let world = World::start(0);
    world.agreed().await;
    world.put("first").await;
    world.agreed().await;
    world
}

impl World {
    async fn put(&self, id: &str) {
        self.write(&stamped([index(id, json!({}))]), RefreshPolicy::Immediate).await.remove(0).unwrap();
    }

    async fn maintain(&self, task: Maintenance) {
        let attempt = async || self.node(self.primary()?)?.maintain(self.shard.clone(), task).await.ok();
        eventually("the shard is maintained", attempt).await;
    }

    fn folder(&self, node: usize) -> PathBuf {
        self.folders[node].path().join("indices").join(&self.shard.index.uuid).join("0")
    }

    fn isolate(&self, node: usize) {
        let mut faults = self.faults.lock();
        faults.without_etcd.insert(node);
        faults.cuts.extend((0..NODES).flat_map(|other| [(node, other), (other, node)]));
    }

    fn reconnect(&self) {
        *self.faults.lock() = Faults::default();
    }
}

#[tokio::test]
async fn a_retry_gets_its_first_result_from_a_new_primary_after_a_flush_and_an_overwrite() {
    let world = started().await;
    let conditional = |precondition, id| Operation { precondition, ..index(id, json!({})) };
    let operations = stamped([
        conditional(Precondition::GeneratedId, "generated"),
        conditional(Precondition::Absent, "created"),
        conditional(Precondition::Absent, "first"),
        delete("first"),
    ]);
    let first = world.write(&operations, RefreshPolicy::None).await;
    let outcomes = |results: &[shardfold_model::Result<_>]| -> Vec<_> {
        results.iter().map(|result| result.clone().map_err(|error| error.kind)).collect()
    };
    assert_eq!(first[2].as_ref().unwrap_err().kind, ErrorKind::VersionConflict);
    assert_eq!(first[3].as_ref().unwrap().outcome, Outcome::Deleted);
    world.put("created").await;
    world.maintain(Maintenance::Flush).await;
    world.kill(1).await;
    world.restart(1);
    let before = world.agreed().await;
    world.promote(1);

    for retried in [true, false] {
        let again = eventually("it answers", async || world.send(1, world.batch(&operations, retried)).await.ok());
        assert_eq!(outcomes(&again.await.results), outcomes(&first));
    }
    assert_eq!(world.agreed().await, before);
}

#[tokio::test]
async fn a_late_attempt_cannot_apply_what_its_retry_was_refused() {
    let world = started().await;
    let create = stamped([Operation { precondition: Precondition::Absent, ..index("first", json!({})) }]);
    let (late, retry) = (world.batch(&create, false), world.batch(&create, true));
    assert_eq!(world.send(0, retry).await.unwrap().results[0].as_ref().unwrap_err().kind, ErrorKind::VersionConflict);
    world.write(&stamped([delete("first")]), RefreshPolicy::None).await;
    assert!(world.send(0, late.clone()).await.unwrap().results[0].is_err());
    world.promote(1);
    world.put("second").await;
    world.send(1, late).await.unwrap_err();
    assert_eq!(world.agreed().await.docs, 1);
}

#[tokio::test]
async fn a_deposed_primary_cannot_acknowledge() {
    let world = started().await;
    let unacknowledged = world.batch(&stamped([index("unacknowledged", json!({}))]), false);
    world.faults.lock().without_etcd.insert(0);
    world.promote(1);
    world.put("second").await;
    world.send(0, unacknowledged).await.unwrap_err();
    world.reconnect();
    assert_eq!(world.agreed().await.docs, 2);
}

#[tokio::test]
async fn a_returning_copy_drops_what_was_never_acknowledged_and_catches_up_from_the_log() {
    let world = started().await;
    world.isolate(0);
    world.send(0, world.batch(&stamped([index("unacknowledged", json!({}))]), false)).await.unwrap_err();
    assert_eq!(world.node(0).unwrap().catalog.collect(|copy| copy.report())[0].figures.lag, 1);
    world.kill(0).await;
    world.put("second").await;
    world.maintain(Maintenance::Flush).await;
    assert!(!world.copies().in_sync.contains(&id(0)));

    let transferred = *world.transferred.lock();
    world.reconnect();
    world.restart(0);
    assert_eq!(world.agreed().await.docs, 2);
    assert_eq!(*world.transferred.lock(), transferred);
}

#[tokio::test]
async fn a_dropped_copy_stops_serving_before_a_write_is_acknowledged_without_it() {
    for (node, ends_leases_early) in [(2, false), (2, true), (0, true)] {
        let world = started().await;
        world.faults.lock().ends_leases_early = ends_leases_early;
        world.isolate(node);
        world.put("second").await;
        assert_eq!(world.sees(node, "second").await, None, "node {node}");
    }
}

#[tokio::test]
async fn without_etcd_healthy_copies_go_on_and_others_refuse() {
    let world = started().await;
    world.faults.lock().is_etcd_down = true;
    eventually("the leases end", async || (!world.node(1)?.cluster().ok()?.has_read_lease()).then_some(())).await;
    world.put("second").await;
    for node in 0..NODES {
        assert_eq!(world.sees(node, "second").await, Some(true));
    }

    world.isolate(2);
    let error = world.send(0, world.batch(&stamped([index("third", json!({}))]), false)).await.unwrap_err();
    assert!(error.reason.contains("nor go on without it"), "{error}");
    assert_eq!(world.sees(2, "second").await, None);
}

#[tokio::test]
async fn a_damaged_copy_reports_itself_and_is_rebuilt() {
    let world = started().await;
    let expected = world.agreed().await;
    // Meanwhile the primary cannot learn that the node was away, and so be the first to notice.
    world.faults.lock().is_etcd_down = true;
    world.kill(2).await;
    fs::write(world.folder(2).join("manifest"), "damaged").unwrap();
    world.restart(2);
    world.reconnect();
    let failure = eventually("it reports", async || world.copies().failures.get(&id(2)).cloned()).await;
    assert!(failure.reason.contains("manifest"), "{}", failure.reason);
    assert_eq!(world.agreed().await, expected);
}

#[tokio::test]
async fn a_copy_takes_only_the_files_that_it_lacks() {
    let world = started().await;
    let large = json!({"noise": (0..20_000).map(|_| world.below(1 << 30)).collect::<Vec<_>>()});
    world.write(&stamped([index("large", large)]), RefreshPolicy::None).await;
    world.maintain(Maintenance::ForceMerge { max_segments: 1 }).await;
    let rebuild = async |missed: &str, keeps_segments: bool| {
        world.kill(2).await;
        world.put(missed).await;
        fs::remove_file(world.folder(2).join("manifest")).unwrap();
        if !keeps_segments {
            fs::remove_dir_all(world.folder(2)).unwrap();
        }
        *world.transferred.lock() = 0;
        world.restart(2);
        world.agreed().await;
        *world.transferred.lock()
    };
    let (whole, later) = (rebuild("second", false).await, rebuild("third", true).await);
    let sizes = files_in(&world.folder(2), "segment").unwrap().into_iter().map(|file| file.metadata().unwrap().len());
    assert!(whole - later > sizes.max().unwrap() as usize / 2, "{whole} bytes, then {later}");
}

#[tokio::test]
async fn after_a_stale_copy_is_forced_to_be_primary_the_others_take_its_history() {
    let world = started().await;
    world.kill(2).await;
    world.put("given up").await;
    world.maintain(Maintenance::Flush).await;
    world.kill(0).await;
    world.kill(1).await;
    world.change_copies(|copies| copies.in_sync = [id(2)].into());
    world.restart(2);
    world.put("instead").await;
    world.restart(0);
    world.restart(1);
    assert_eq!(world.agreed().await.docs, 2);
    assert!(!eventually("it serves", async || world.sees(0, "given up").await).await);
}
