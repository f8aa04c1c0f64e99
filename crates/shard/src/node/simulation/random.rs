//! Seeded faults under concurrent writers and readers. `SIMULATION_SEEDS=FIRST..END` runs others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use shardfold_model::ErrorKind;
use shardfold_wire::{Maintenance, Operation, Outcome, Precondition, RefreshPolicy, ShardNode, Written};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::stamped;
use super::world::{Faults, LEASE, NODES, World};
use crate::shard::tests::{delete, index};

const FAULTS: usize = 12;

#[derive(Default)]
struct History {
    /// Each acknowledged operation's id and result, by its sequence number.
    applied: BTreeMap<u64, (String, Written)>,
    /// The last ids of documents that are never deleted.
    acknowledged: Option<String>,
    refreshed: Option<String>,
    reads: usize,
}

struct Run {
    world: Arc<World>,
    history: Mutex<History>,
    is_over: AtomicBool,
}

#[test]
fn every_write_is_applied_once_and_no_read_is_stale() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or("0..4".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap().block_on(run(seed));
    }
}

async fn run(seed: u64) {
    let run = Arc::new(Run { world: World::start(seed), history: Mutex::default(), is_over: AtomicBool::new(false) });
    let (world, mut clients) = (&run.world, JoinSet::new());
    for client in 0..NODES {
        clients.spawn(run.clone().write(client));
        clients.spawn(run.clone().read(client));
    }
    for _ in 0..FAULTS {
        sleep(LEASE * world.below(100) as u32 / 70).await;
        disturb(world).await;
    }
    heal(world);
    run.is_over.store(true, SeqCst);
    clients.join_all().await;

    let (checksum, history) = (world.agreed().await, std::mem::take(&mut *run.history.lock()));
    let unknown: Vec<_> = (0..checksum.next_seq_no).filter(|seq_no| !history.applied.contains_key(seq_no)).collect();
    assert!(unknown.is_empty(), "no client was told of the operations {unknown:?}: {:?}", history.applied);
    assert_eq!(history.applied.len() as u64, checksum.next_seq_no, "a write was lost");
    let latest: BTreeMap<_, _> = history.applied.into_values().collect();
    let node = world.node(0).unwrap();
    let found = super::eventually("a copy serves", async || {
        node.get(world.shard.clone(), latest.keys().cloned().collect()).await.ok()
    });
    for ((id, written), found) in latest.iter().zip(found.await) {
        let is_live = matches!(written.outcome, Outcome::Created | Outcome::Updated);
        let expected = is_live.then_some((written.seq_no, written.primary_term, written.version));
        assert_eq!(found.map(|found| (found.seq_no, found.primary_term, found.version)), expected, "{id}");
    }
    println!("{} writes, {} reads, epoch {}", checksum.next_seq_no, history.reads, world.copies().epoch);
}

async fn disturb(world: &Arc<World>) {
    let node = world.primary().filter(|_| world.below(2) == 0).unwrap_or_else(|| world.below(NODES));
    let other = (node + 1 + world.below(NODES - 1)) % NODES;
    match world.below(14) {
        0 => world.kill(node).await,
        1 | 2 => {
            world.kill(node).await;
            world.restart(node);
        }
        3 => {
            for node in 0..NODES {
                world.kill(node).await;
            }
            heal(world);
        }
        4 => world.promote(other),
        5 => _ = world.faults.lock().cuts.insert((node, other)),
        6 | 7 => {
            let (is_early, mut faults) = (world.below(2) == 0, world.faults.lock());
            faults.ends_leases_early = is_early;
            faults.without_etcd.insert(node);
            faults.cuts.extend((0..NODES).flat_map(|other| [(node, other), (other, node)]));
        }
        8 => _ = world.faults.lock().without_etcd.insert(node),
        9 => world.faults.lock().is_etcd_down = true,
        10 => world.faults.lock().loss = 0.05,
        _ => heal(world),
    }
}

fn heal(world: &Arc<World>) {
    *world.faults.lock() = Faults::default();
    (0..NODES).for_each(|node| world.restart(node));
}

impl Run {
    async fn write(self: Arc<Self>, client: usize) {
        let (world, mut seen) = (&self.world, Precondition::None);
        for number in (0..).take_while(|_| !self.is_over.load(SeqCst)) {
            let (lasting, shared) = (format!("{client}-{number}"), format!("shared-{}", world.below(2)));
            let precondition = [Precondition::GeneratedId, Precondition::Absent][world.below(2)];
            let contended = match world.below(4) {
                0 => delete(&shared),
                choice => Operation {
                    precondition: [Precondition::None, Precondition::Absent, seen][choice - 1],
                    ..index(&shared, json!({"by": lasting}))
                },
            };
            let operations = stamped([Operation { precondition, ..index(&lasting, json!({})) }, contended]);
            let refresh = [RefreshPolicy::None, RefreshPolicy::None, RefreshPolicy::Immediate][world.below(3)];
            let results = world.write(&operations, refresh).await;
            assert_eq!(results[0].as_ref().unwrap().outcome, Outcome::Created);
            if let Some(node) = world.primary().and_then(|node| world.node(node)).filter(|_| world.below(30) == 0) {
                let _ = node.maintain(world.shard.clone(), Maintenance::Flush).await;
            }

            let mut history = self.history.lock();
            for (operation, result) in operations.into_iter().zip(results) {
                match result {
                    Ok(written @ Written { seq_no, primary_term, .. }) => {
                        assert_eq!(history.applied.insert(seq_no, (operation.id, written)), None);
                        seen = Precondition::SeqNo { seq_no, primary_term };
                    }
                    Err(error) => assert_eq!(error.kind, ErrorKind::VersionConflict),
                }
            }
            if refresh == RefreshPolicy::Immediate {
                history.refreshed = Some(lasting.clone());
            }
            history.acknowledged = Some(lasting);
        }
    }

    /// Asks one node, whatever the metadata says of it.
    async fn read(self: Arc<Self>, node: usize) {
        while !self.is_over.load(SeqCst) {
            sleep(Duration::from_millis(5)).await;
            let refreshed = self.history.lock().refreshed.clone();
            if let Some(id) = refreshed {
                assert_ne!(self.world.sees(node, &id).await, Some(false), "a search on node {node} misses {id}");
            }
            let acknowledged = self.history.lock().acknowledged.clone();
            if let Some((id, local)) = acknowledged.zip(self.world.node(node))
                && let Ok(found) = local.get(self.world.shard.clone(), vec![id.clone()]).await
            {
                assert!(found[0].is_some(), "a get on node {node} misses {id}");
                self.history.lock().reads += 1;
            }
        }
    }
}
