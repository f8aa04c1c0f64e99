//! Some faults on a fresh set of indices, and the check of all that clients saw meanwhile.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::appends::Appends;
use super::contents::contents;
use super::deletions::Deletions;
use super::journal::Journal;
use super::nemesis::Fault;
use super::registers::Registers;
use super::snapshots::Snapshots;
use crate::support::{Client, Cluster, StopOnDrop};

/// Shards and replicas. With one replica a node holds no copy of some shards; with two it can be outvoted.
const SHAPES: [(u32, u32); 2] = [(3, 1), (2, 2)];
/// The first day of 2024. A number of four digits would be read as a year.
const TIMES: Range<i64> = 1_704_067_200_000..1_704_153_600_000;

pub struct Round<'a> {
    indices: Vec<Index<'a>>,
    snapshots: &'a Snapshots<'a>,
    deletions: &'a Deletions<'a>,
    journal: &'a Journal,
}

struct Index<'a> {
    name: String,
    shards: u32,
    appends: Appends<'a>,
    registers: Registers<'a>,
}

/// A document whose time lies anywhere in one past day, so that nearly every write is late.
pub fn document(token: usize, rng: &mut StdRng) -> Value {
    json!({"token": token, "at": rng.random_range(TIMES), "color": (["red", "green", "blue"].choose(rng))})
}

impl<'a> Round<'a> {
    pub fn begin(
        cluster: &Cluster,
        number: usize,
        snapshots: &'a Snapshots,
        deletions: &'a Deletions,
        journal: &'a Journal,
    ) -> Self {
        let create = |(shards, replicas): (u32, u32)| {
            let name = format!("faults-{number}-{replicas}");
            let settings =
                json!({"number_of_shards": shards, "number_of_replicas": replicas, "max_result_window": 1_000_000});
            let properties = json!({"at": {"type": "date"}, "color": {"type": "keyword"}, "batch": {"type": "long"}});
            let mappings = json!({"properties": properties});
            cluster.client().put(&format!("/{name}"), &json!({"settings": settings, "mappings": mappings}));
            Index { shards, appends: Appends::new(&name, journal), registers: Registers::new(&name, journal), name }
        };
        let round = Self { indices: SHAPES.map(create).into(), snapshots, deletions, journal };
        cluster.wait_until_green();
        round
    }

    pub fn suffer(&self, cluster: &mut Cluster, faults: &[Fault], rng: &mut StdRng) {
        let stop = AtomicBool::new(false);
        thread::scope(|scope| {
            let _stop = StopOnDrop(&stop);
            for node in &cluster.nodes {
                let mut start = |pause, step| self.start_client(scope, &stop, node.client.clone(), rng, pause, step);
                start(150, |round, client, rng| round.any_index(rng).appends.write(client, rng));
                start(80, |round, client, rng| round.any_index(rng).registers.operate(client, rng));
                start(300, |round, client, rng| round.any_index(rng).appends.search(client, rng));
                start(1500, |round, client, rng| round.snapshots.run_or_read(client, rng, || round.bounds()));
                start(8000, Self::maintain);
                start(400, |round, client, rng| round.deletions.write(client, rng));
                start(10_000, |round, client, _| round.deletions.delete(client));
            }
            for fault in faults {
                let index = self.any_index(rng);
                let shard = rng.random_range(0..index.shards);
                // Otherwise the fault hits a cluster that is still recovering from the last.
                if rng.random_bool(0.6) {
                    cluster.wait_until_green();
                }
                thread::sleep(Duration::from_millis(rng.random_range(50..300)));
                self.check_processes(cluster);
                fault.inflict(cluster, &index.name, shard, rng, self.journal);
            }
            cluster.wait_until_green();
        });
    }

    /// Panics if a promise was broken. Otherwise deletes the indices, and says how much was checked.
    pub fn check(self, cluster: &Cluster) -> String {
        let (mut documents, mut searches, mut operations) = (0, 0, 0);
        for index in &self.indices {
            let stored = contents(cluster, &index.name, self.journal);
            let (acknowledged, answered) = index.appends.check(&stored);
            (documents, searches) = (documents + acknowledged, searches + answered);
            operations += index.registers.check(&stored);
            self.snapshots.expect(&stored);
        }
        self.snapshots.check(cluster.client(), "after the faults");
        self.check_processes(cluster);
        assert!(
            documents > 0 && searches > 0 && operations > 0,
            "the cluster answered nothing, so nothing was checked"
        );
        self.indices.iter().for_each(|index| _ = cluster.client().delete(&format!("/{}", index.name)));
        self.snapshots.check(cluster.client(), "after the deletion");
        let deletions = self.deletions.check(cluster.client());
        self.journal.assert_clean();
        format!("{documents} new documents, {operations} operations by id, {searches} searches, {deletions} deletions")
    }

    /// Repeats `step` with pauses of about `pause_millis`, which keep the suite light.
    fn start_client<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        stop: &'scope AtomicBool,
        client: Client,
        rng: &mut StdRng,
        pause_millis: u64,
        step: fn(&Self, &Client, &mut StdRng),
    ) {
        let mut rng = StdRng::from_rng(rng);
        scope.spawn(move || {
            while !stop.load(SeqCst) {
                step(self, &client, &mut rng);
                let wake = Instant::now() + Duration::from_millis(rng.random_range(0..2 * pause_millis));
                while !stop.load(SeqCst) && Instant::now() < wake {
                    thread::sleep(wake.saturating_duration_since(Instant::now()).min(Duration::from_millis(200)));
                }
            }
        });
    }

    /// Recovery takes other paths once a shard has flushed or merged.
    fn maintain(&self, client: &Client, rng: &mut StdRng) {
        let (index, task) = (&self.any_index(rng).name, ["_flush", "_forcemerge"].choose(rng).unwrap());
        self.journal.ask(client, "POST", &format!("/{index}/{task}"), "");
    }

    fn any_index(&self, rng: &mut StdRng) -> &Index<'a> {
        self.indices.choose(rng).unwrap()
    }

    fn bounds(&self) -> (usize, usize) {
        let each = self.indices.iter().map(|index| index.appends.bounds());
        each.fold((0, 0), |sum, (least, most)| (sum.0 + least, sum.1 + most))
    }

    fn check_processes(&self, cluster: &Cluster) {
        for node in &cluster.nodes {
            if let Some(status) = node.process().exit_status() {
                self.journal.violation(format!("{} ended by itself: {status}", node.name));
            }
            if let Some(line) = node.process().log().lines().find(|line| line.contains("panicked at")) {
                self.journal.violation(format!("{}: {line}", node.name));
            }
        }
        self.journal.assert_clean();
    }
}
