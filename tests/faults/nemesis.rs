//! The faults. Each is inflicted, held for a while, and undone. None destroys a shard's last in-sync copy, so none
//! excuses a lost write.

use std::thread::sleep;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};
use shardfold_cluster::LEASE;

use super::journal::Journal;
use crate::support::{Cluster, Cut, Daemon, Host, wait_for, wait_until};

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Kill(Victim),
    Pause(Victim),
    /// A primary, and then its successor while the first is still down.
    KillSuccessor,
    /// Every node and etcd at once.
    KillAll,
    KillEtcd,
    PauseEtcd,
    RollingRestart,
    /// The node comes back with an empty data directory.
    ReplaceDisk(Victim),
    /// The node's copies move away, and it is killed in the middle of that.
    KillDraining(Victim),
    Partition(Victim, Apart, Sides),
    /// A primary is cut off, and etcd ends its lease at once, as an etcd leader that wakes from a freeze can. It goes on
    /// taking requests beside its successor.
    Depose(Apart),
}

#[derive(Debug, Clone, Copy)]
pub enum Victim {
    Primary,
    Replica,
    Controller,
}

/// What a partition separates its victim from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Apart {
    Nodes,
    Etcd,
    Everything,
}

#[derive(Debug, Clone, Copy)]
pub enum Sides {
    Both,
    /// Either to or from the victim.
    One,
}

impl Fault {
    pub const OF_PROCESSES: &[Self] = &[
        Self::Kill(Victim::Primary),
        Self::Kill(Victim::Replica),
        Self::Kill(Victim::Controller),
        Self::KillSuccessor,
        Self::KillAll,
        Self::Pause(Victim::Primary),
        Self::Pause(Victim::Controller),
        Self::KillEtcd,
        Self::PauseEtcd,
        Self::RollingRestart,
        Self::ReplaceDisk(Victim::Primary),
        Self::KillDraining(Victim::Primary),
    ];

    pub const OF_THE_NETWORK: &[Self] = &[
        Self::Partition(Victim::Primary, Apart::Everything, Sides::Both),
        Self::Partition(Victim::Controller, Apart::Everything, Sides::Both),
        Self::Partition(Victim::Primary, Apart::Everything, Sides::One),
        Self::Partition(Victim::Primary, Apart::Nodes, Sides::Both),
        Self::Partition(Victim::Primary, Apart::Nodes, Sides::One),
        Self::Partition(Victim::Replica, Apart::Nodes, Sides::One),
        Self::Partition(Victim::Primary, Apart::Etcd, Sides::Both),
        Self::Partition(Victim::Primary, Apart::Etcd, Sides::One),
        Self::Partition(Victim::Replica, Apart::Etcd, Sides::Both),
        Self::Partition(Victim::Controller, Apart::Etcd, Sides::One),
        Self::Depose(Apart::Etcd),
        Self::Depose(Apart::Everything),
    ];

    /// Aims at a shard of `index`. Draws the same numbers whatever state the cluster is in.
    pub fn inflict(self, cluster: &mut Cluster, index: &str, shard: u32, rng: &mut StdRng, journal: &Journal) {
        // Too short for a lease to run out, about as long, long enough for a successor, or for the victim to give up.
        let leases = [0.05..0.3, 0.7..1.1, 1.25..1.5, 1.9..2.2].choose(rng).unwrap().clone();
        let hold = LEASE.mul_f64(rng.random_range(leases));
        let aim = |cluster: &Cluster, victim: Victim| {
            let node = victim.find(cluster, index, shard);
            journal.note(&format!("FAULT {self:?} of [{index}][{shard}] hits n{node} for {hold:.1?}"));
            node
        };
        match self {
            Self::Kill(victim) => {
                let node = aim(cluster, victim);
                kill(vec![&mut cluster.nodes[node]], hold);
            }
            Self::Pause(victim) => {
                let node = aim(cluster, victim);
                pause(&mut cluster.nodes[node], hold);
            }
            Self::KillSuccessor => {
                let (first, second) = (aim(cluster, Victim::Primary), aim(cluster, Victim::Replica));
                cluster.nodes[first].kill();
                sleep(hold);
                // The stale copy returns while the only fresh one may be away.
                cluster.nodes[second].kill();
                cluster.nodes[first].restart();
                sleep(LEASE / 3);
                cluster.nodes[second].restart();
            }
            Self::KillAll => {
                journal.note("FAULT KillAll");
                let nodes = cluster.nodes.iter_mut().map(|node| &mut **node);
                kill([&mut *cluster.etcd].into_iter().chain(nodes).collect(), Duration::ZERO);
            }
            Self::KillEtcd | Self::PauseEtcd => {
                journal.note(&format!("FAULT {self:?} for {hold:.1?}"));
                match self {
                    Self::KillEtcd => kill(vec![&mut cluster.etcd], hold),
                    _ => pause(&mut cluster.etcd, hold),
                }
            }
            Self::RollingRestart => {
                for node in 0..cluster.nodes.len() {
                    cluster.wait_until_green();
                    journal.note(&format!("FAULT RollingRestart hits n{node}"));
                    let status = cluster.nodes[node].terminate();
                    assert!(status.success(), "n{node} did not stop cleanly: {status}");
                    cluster.nodes[node].restart();
                }
            }
            Self::ReplaceDisk(victim) => {
                cluster.wait_until_green();
                let node = aim(cluster, victim);
                cluster.nodes[node].kill();
                if wait_for_departure(cluster, node)["status"] == "red" {
                    journal.note("the disk is spared, since it has a shard's only in-sync copy");
                } else {
                    std::fs::remove_dir_all(&cluster.nodes[node].data).unwrap();
                }
                cluster.nodes[node].restart();
            }
            Self::KillDraining(victim) => {
                let node = aim(cluster, victim);
                drain(cluster, Some(&cluster.nodes[node].name));
                sleep(hold / 4);
                kill(vec![&mut cluster.nodes[node]], Duration::ZERO);
                drain(cluster, None);
            }
            Self::Partition(victim, apart, sides) => {
                let node = aim(cluster, victim);
                partition(cluster, node, (apart, sides), rng, journal, || sleep(hold));
            }
            Self::Depose(apart) => {
                cluster.wait_until_green();
                let node = aim(cluster, Victim::Primary);
                let lease = lease_of(cluster, &cluster.nodes[node].name);
                partition(cluster, node, (apart, Sides::Both), rng, journal, || {
                    // On a busy machine it may have run out by itself.
                    journal.note(&format!("{:?}", cluster.etcd.try_control(&["lease", "revoke", &lease])));
                    wait_for_departure(cluster, node);
                    sleep(hold.max(LEASE));
                });
            }
        }
        journal.note("the fault is over");
    }
}

impl Victim {
    fn find(self, cluster: &Cluster, index: &str, shard: u32) -> usize {
        match self {
            Self::Primary => cluster.primary(index, shard),
            Self::Controller => cluster.controller(),
            Self::Replica => wait_for("a replica", || {
                let copies = cluster.copies(index);
                let replicas = copies.iter().filter(|copy| copy.shard == shard && !copy.is_primary);
                replicas.filter_map(|copy| copy.node).next().ok_or_else(|| format!("{copies:?}"))
            }),
        }
    }
}

/// Cuts `node` off for as long as `meanwhile` takes.
fn partition(
    cluster: &Cluster,
    node: usize,
    (apart, sides): (Apart, Sides),
    rng: &mut StdRng,
    journal: &Journal,
    meanwhile: impl FnOnce(),
) {
    let (cut, is_outward) = (*[Cut::Packets, Cut::Calls, Cut::Refusal].choose(rng).unwrap(), rng.random_bool(0.5));
    // etcd makes no calls, so only lost packets hurt in that direction.
    let from_etcd = if matches!(sides, Sides::One) { Cut::Packets } else { cut };
    let others = cluster.nodes.iter().enumerate().filter(|(other, _)| *other != node && apart != Apart::Etcd);
    let mut others: Vec<(&Host, Cut)> = others.map(|(_, other)| (&other.host, cut)).collect();
    others.extend((apart != Apart::Nodes).then_some((&cluster.etcd.host, from_etcd)));
    let (outward, inward) = if matches!(sides, Sides::One) { (is_outward, !is_outward) } else { (true, true) };
    journal.note(&format!("cut: {cut:?}, outward: {outward}, inward: {inward}"));
    let own = &cluster.nodes[node].host;
    for (other, inward_cut) in &others {
        outward.then(|| own.cut_path_to(other, cut));
        inward.then(|| other.cut_path_to(own, *inward_cut));
    }
    meanwhile();
    others.iter().map(|(other, _)| *other).chain([own]).for_each(Host::heal);
}

/// The health that another node reports once `node` has left.
fn wait_for_departure(cluster: &Cluster, node: usize) -> Value {
    let witness = &cluster.nodes[(node + 1) % cluster.nodes.len()].client;
    wait_for("the node to leave", || {
        let health = witness.try_get("/_cluster/health")?;
        if health["number_of_nodes"] == cluster.nodes.len() { Err(health.to_string()) } else { Ok(health) }
    })
}

fn lease_of(cluster: &Cluster, node: &str) -> String {
    wait_for("the node's lease", || {
        let found = cluster.etcd.try_control(&["get", &format!("/shardfold/names/{node}"), "--write-out=json"])?;
        let lease = serde_json::from_str::<Value>(&found).unwrap()["kvs"][0]["lease"].as_i64();
        lease.map(|lease| format!("{lease:x}")).ok_or(found)
    })
}

fn drain(cluster: &Cluster, node: Option<&str>) {
    let settings = json!({"persistent": {"cluster.routing.allocation.exclude._name": node}}).to_string();
    wait_until("the setting", || cluster.client().request("PUT", "/_cluster/settings", &settings).is_success());
}

fn kill(mut daemons: Vec<&mut Daemon>, hold: Duration) {
    daemons.iter_mut().for_each(|daemon| daemon.kill());
    sleep(hold);
    daemons.iter_mut().for_each(|daemon| daemon.respawn());
    daemons.iter().for_each(|daemon| daemon.wait_until_ready());
}

fn pause(daemon: &mut Daemon, hold: Duration) {
    daemon.pause();
    sleep(hold);
    daemon.resume();
}
