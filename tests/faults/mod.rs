//! Real nodes and a real etcd suffer seeded faults while clients write and read through every node.
//!
//! `SHARDFOLD_FAULTS` is the number of faults, one of each kind by default, and `SHARDFOLD_FAULT_SEED` chooses them.

mod appends;
mod contents;
mod deletions;
mod failover;
mod journal;
mod nemesis;
mod registers;
mod round;
mod snapshots;

use std::{env, thread};

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use crate::support::{Cluster, announce, test_name};
use deletions::Deletions;
use journal::Journal;
use nemesis::Fault;
use round::Round;
use snapshots::Snapshots;

const NODES: usize = 3;

/// Says how to repeat the run if it fails.
struct Run {
    seed: u64,
    faults: usize,
}

#[test]
fn the_history_holds_under_every_fault() {
    Cluster::partitionable(NODES, |cluster| run(cluster, &[Fault::OF_PROCESSES, Fault::OF_THE_NETWORK].concat()));
}

#[test]
fn the_history_holds_without_namespaces() {
    if let Some(cluster) = Cluster::start(NODES) {
        run(cluster, Fault::OF_PROCESSES);
    }
}

/// Each round has new indices, and deals every kind of fault once.
fn run(mut cluster: Cluster, kinds: &[Fault]) {
    let run = Run { seed: setting("SHARDFOLD_FAULT_SEED", 1), faults: setting("SHARDFOLD_FAULTS", kinds.len()) };
    cluster.add(&["--roles=coordinator"]);
    let (mut rng, journal) = (StdRng::seed_from_u64(run.seed), Journal::create(cluster.folder()));
    let snapshots = Snapshots::define(cluster.client(), &journal);
    let deletions = Deletions::define(cluster.client(), &journal);
    for (number, dealt) in (0..run.faults).step_by(kinds.len()).enumerate() {
        let mut faults = kinds.to_vec();
        faults.shuffle(&mut rng);
        faults.truncate(run.faults - dealt);
        let round = Round::begin(&cluster, number, &snapshots, &deletions, &journal);
        round.suffer(&mut cluster, &faults, &mut rng);
        let summary = round.check(&cluster);
        announce(&format!("{} of {} faults passed; this round checked {summary}", dealt + faults.len(), run.faults));
    }
}

fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

impl Drop for Run {
    fn drop(&mut self) {
        if thread::panicking() {
            let Self { seed, faults } = self;
            let command = format!("cargo test --test integration {}", test_name());
            eprintln!("to repeat these faults: SHARDFOLD_FAULT_SEED={seed} SHARDFOLD_FAULTS={faults} {command}");
        }
    }
}
