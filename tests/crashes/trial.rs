//! Work, crash, restart and audit, over and over.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::audit::audit;
use super::disk::Call;
use super::ledger::Ledger;
use super::machine::Machine;
use super::workload::{self, Activity, Event, Workload};
use crate::support::{Client, StopOnDrop, announce, wait_for};

/// Then a new disk is begun, so that a run stays cheap.
const RUNS_PER_DISK: u64 = 10;
/// A failing disk may keep the activity that a run waits for from ever beginning.
const MAX_EVENTS: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hazard {
    Kill,
    /// Also kills without one, whose unsynced leavings a later power loss can take.
    PowerLoss,
    /// Calls fail at random until the power is lost.
    FailingDisk,
}

struct Trial {
    hazard: Hazard,
    rng: StdRng,
    /// How long each activity, and a start, took the last time. Crashes are spread over that.
    durations: BTreeMap<Activity, Duration>,
    start_time: Duration,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    interrupted: BTreeMap<Activity, usize>,
    recoveries: usize,
    writes: usize,
    restores: usize,
    failed_calls: usize,
}

/// The seed fixes what is asked and when the crash is aimed. How the node's threads interleave is left to chance.
pub fn run(hazard: Hazard, default_runs: u64) {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (runs, seed) = (setting("CRASH_RUNS", default_runs), setting("CRASH_SEED", 1));
    let rng = StdRng::seed_from_u64(seed);
    let mut trial =
        Trial { hazard, rng, durations: BTreeMap::new(), start_time: Duration::ZERO, tally: Tally::default() };
    for first in (0..runs).step_by(RUNS_PER_DISK as usize) {
        let mut machine = match hazard {
            Hazard::Kill => Machine::on_real_disk(),
            _ => Machine::on_simulated_disk(trial.rng.random()),
        };
        let ledger = Mutex::default();
        workload::prepare(&machine);
        for run in first..runs.min(first + RUNS_PER_DISK) {
            let target = Activity::ALL[(run + run / RUNS_PER_DISK) as usize % Activity::ALL.len()];
            trial.work_until_crash(&mut machine, &ledger, target);
            trial.restart(&mut machine);
            trial.tally.restores += audit(&machine, &mut ledger.lock());
        }
        trial.tally.writes += ledger.lock().acknowledged_writes;
        if hazard == Hazard::FailingDisk {
            trial.tally.failed_calls += machine.disk().failures();
        }
    }
    announce(&format!("{hazard:?}: {runs} runs with seed {seed}. {}", trial.tally));
    assert!(trial.tally.writes > 0 && !trial.tally.interrupted.is_empty(), "the crashes met no work");
}

impl Trial {
    fn work_until_crash(&mut self, machine: &mut Machine, ledger: &Mutex<Ledger>, target: Activity) {
        let (sender, events) = channel();
        let workload = Workload::new(Client::clone(machine), ledger, sender);
        if self.hazard == Hazard::FailingDisk {
            self.break_disk(machine);
        }
        thread::scope(|scope| {
            let stop = StopOnDrop(&workload.is_over);
            workload.spawn(scope, &mut self.rng);
            self.wait_for_start(target, &events);
            if self.hazard == Hazard::FailingDisk && self.rng.random() {
                machine.disk().heal();
                workload.paused(|| wait_for_flush(machine));
                events.try_iter().for_each(drop);
                self.wait_for_start(target, &events);
            }
            thread::sleep(self.durations.get(&target).copied().unwrap_or_default().mul_f64(self.rng.random()));
            drop(stop);
            machine.kill();
        });
        assert!(!machine.log().contains("panicked"), "the node panicked");
        let refusals = workload.refusals.into_inner();
        assert!(self.hazard == Hazard::FailingDisk || refusals.is_empty(), "a healthy node refused {refusals:#?}");
        for activity in workload.interrupted.into_inner() {
            *self.tally.interrupted.entry(activity).or_default() += 1;
        }
    }

    fn break_disk(&mut self, machine: &Machine) {
        let mut rng = StdRng::from_rng(&mut self.rng);
        let kinds: [&[Call]; 4] = [
            &[Call::SyncFile],
            &[Call::SyncFolder],
            &[Call::Write],
            &[Call::SyncFile, Call::SyncFolder, Call::Write, Call::Truncate, Call::Rename, Call::Remove],
        ];
        let (calls, chance) = (*kinds.choose(&mut rng).unwrap(), rng.random_range(0.01..0.15));
        machine.disk().let_failed_syncs_write(rng.random());
        machine.disk().fail_when(move |call, _| calls.contains(&call) && rng.random_bool(chance));
    }

    /// Lets some work pass first.
    fn wait_for_start(&mut self, target: Activity, events: &Receiver<Event>) {
        let lead = self.rng.random_range(10..80);
        for (count, event) in events.iter().take(MAX_EVENTS).enumerate() {
            match event {
                Event::Took(activity, duration) => drop(self.durations.insert(activity, duration)),
                Event::Began(activity) if activity == target && count >= lead => return,
                Event::Began(_) => {}
            }
        }
    }

    /// One start in three is itself cut short.
    fn restart(&mut self, machine: &mut Machine) {
        self.strike(machine);
        while self.rng.random_ratio(1, 3) {
            machine.launch();
            thread::sleep(self.start_time.mul_f64(self.rng.random_range(0.2..1.0)));
            machine.kill();
            self.tally.recoveries += usize::from(!machine.log().contains("serving"));
            self.strike(machine);
        }
        let began = Instant::now();
        machine.start();
        self.start_time = began.elapsed();
    }

    fn strike(&mut self, machine: &mut Machine) {
        if self.hazard != Hazard::Kill && self.rng.random_ratio(3, 4) {
            machine.lose_power(*[0.0, 0.5, 0.9].choose(&mut self.rng).unwrap());
        }
    }
}

/// A disk that works again needs no restart.
pub fn wait_for_flush(client: &Client) {
    wait_for("every shard to flush again", || {
        let response = client.request("POST", "/_flush", "");
        if response.body["_shards"]["failed"] == 0 { Ok(()) } else { Err(response.body) }
    });
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { interrupted, recoveries, writes, restores, failed_calls } = self;
        write!(formatter, "Crashes during {interrupted:?}, and {recoveries} more during recovery. ")?;
        write!(formatter, "Checked {writes} acknowledged writes and {restores} restores; failed {failed_calls} calls.")
    }
}
