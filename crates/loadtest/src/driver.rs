//! Runs the loads of one phase side by side.
//!
//! Every client is a thread: an async timer wakes up to a millisecond late, which is longer than many searches take.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use crate::load::{Prepared, Source};
use crate::report::{LoadReport, PhaseReport};
use crate::tally::{Sample, Tally};
use crate::usage::Meter;
use crate::workload::{Load, Phase};
use crate::{Error, Result};

pub const POLL: Duration = Duration::from_millis(50);
const MAX_TIMELINE_STEPS: u32 = 3_600;
const BAR: &str = "{prefix} {bar:24} {percent:>3}% {elapsed_precise} {wide_msg}";

pub struct Stage {
    pub phase: Phase,
    /// One for each load of the phase.
    pub sources: Vec<Arc<dyn Source>>,
    /// If set, the phase ends when so many units are sent, or at its first error.
    pub goal: Option<u64>,
}

struct Clock {
    start: Instant,
    measured_from: Instant,
    end: Instant,
    is_over: AtomicBool,
}

struct Running {
    load: Load,
    source: Arc<dyn Source>,
    turns: AtomicU64,
    sent: AtomicU64,
    tally: Mutex<Tally>,
}

impl Stage {
    /// Waits for the requests in flight at the end, but not after `stop`.
    pub fn drive(&self, stop: &AtomicBool, server_pid: Option<u32>) -> Result<PhaseReport> {
        let length = Duration::from_secs_f64(self.phase.seconds);
        let step =
            Duration::from_secs(1).max(if self.goal.is_some() { Duration::ZERO } else { length / MAX_TIMELINE_STEPS });
        let loads: Vec<Arc<Running>> =
            self.phase.loads.iter().zip(&self.sources).map(|(load, source)| Running::new(load, source, step)).collect();
        let mut meters = [Some(std::process::id()), server_pid].map(|pid| pid.and_then(Meter::start));
        let start = Instant::now();
        let measured_from = start + Duration::from_secs_f64(self.phase.warm_up_seconds);
        let clock = Arc::new(Clock { start, measured_from, end: measured_from + length, is_over: false.into() });

        let mut clients = Vec::new();
        for running in loads.iter().flat_map(|running| std::iter::repeat_n(running, running.load.clients as usize)) {
            let (running, own_clock) = (Arc::clone(running), Arc::clone(&clock));
            let client = thread::Builder::new().spawn(move || running.work(&own_clock));
            clients.push(client.inspect_err(|_| clock.is_over.store(true, Relaxed)).map_err(Error::Thread)?);
        }
        let style = ProgressStyle::with_template(BAR).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(1_000).with_style(style).with_prefix(self.phase.name.clone());
        while !stop.load(Relaxed) && !self.is_done(&clock, &clients) {
            thread::sleep(POLL);
            meters.iter_mut().flatten().for_each(Meter::poll);
            self.watch(&clock, &loads, &bar);
        }
        clock.is_over.store(true, Relaxed);
        bar.finish_and_clear();

        let ended = Instant::now().min(clock.end);
        let elapsed = ended.saturating_duration_since(measured_from);
        let is_timed = self.goal.is_none() || stop.load(Relaxed);
        let least = if is_timed { elapsed } else { Duration::ZERO };
        let loads = loads.iter().map(|running| running.report(least, ended - start)).collect();
        let [driver, server] = meters.map(|meter| meter.map(Meter::finish));
        Ok(PhaseReport { name: self.phase.name.clone(), seconds: elapsed.as_secs_f64(), driver, server, loads })
    }

    fn is_done(&self, clock: &Clock, clients: &[JoinHandle<()>]) -> bool {
        clients.iter().all(JoinHandle::is_finished) && (self.goal.is_some() || Instant::now() >= clock.end)
    }

    fn watch(&self, clock: &Clock, loads: &[Arc<Running>], bar: &ProgressBar) {
        let mut share = clock.start.elapsed().div_duration_f64(clock.end - clock.start);
        let (mut notes, mut all_errors) = (Vec::new(), 0);
        for running in loads {
            let (units, errors) = running.tally.lock().progress();
            let rate = units as f64 / clock.measured_from.elapsed().max(POLL).as_secs_f64();
            notes.push(format!("{}: {rate:.0}/s", running.load.name));
            share = self.goal.map_or(share, |goal| units as f64 / goal as f64);
            all_errors += errors;
        }
        if Instant::now() < clock.measured_from {
            notes = vec!["warming up".to_owned()];
        }
        notes.push(format!("{all_errors} errors"));
        bar.set_message(notes.join(", "));
        bar.set_position((share * 1e3) as u64);
        if self.goal.is_some() && all_errors > 0 {
            clock.is_over.store(true, Relaxed);
        }
    }
}

impl Clock {
    /// False if the phase ends first.
    fn wait_until(&self, moment: Instant) -> bool {
        while !self.is_over.load(Relaxed) && moment.max(Instant::now()) < self.end {
            match moment.checked_duration_since(Instant::now()) {
                Some(left) => thread::sleep(left.min(POLL)),
                None => return true,
            }
        }
        false
    }
}

impl Running {
    fn new(load: &Load, source: &Arc<dyn Source>, step: Duration) -> Arc<Self> {
        let tally = Mutex::new(Tally::new(source.parts().len(), step));
        Arc::new(Self { load: load.clone(), source: Arc::clone(source), turns: 0.into(), sent: 0.into(), tally })
    }

    fn work(&self, clock: &Clock) {
        while clock.wait_until(clock.start) {
            let turn = self.turns.fetch_add(1, Relaxed);
            let due = self.load.rate.map(|rate| clock.start + Duration::from_secs_f64(turn as f64 / rate));
            // Built shortly before it is due, a request's times are fresh and its making is not timed.
            if due.is_some_and(|due| !clock.wait_until(due.checked_sub(POLL).unwrap_or(due))) {
                return;
            }
            let Some(Prepared { part, units, send }) = self.source.prepare(turn) else { return };
            // Counting from when it was due charges a stalled server for the requests that it held up.
            let started = due.unwrap_or_else(Instant::now);
            if !clock.wait_until(started) {
                return;
            }
            self.sent.fetch_add(1, Relaxed);
            let (failure, answered) = (send().err(), Instant::now());
            let has_failed = failure.is_some();
            let at = answered.checked_duration_since(clock.measured_from);
            self.tally.lock().record(Sample { at, latency: answered - started, part, units, failure });
            if has_failed && due.is_none() {
                // Without a pause, a closed loop would spin on a server that is down.
                thread::sleep(POLL);
            }
        }
    }

    fn report(&self, least: Duration, since_start: Duration) -> LoadReport {
        // A request that was due in the last moment may miss the end without anything being slow.
        let due = self.load.rate.map_or(0.0, |rate| since_start.saturating_sub(POLL).as_secs_f64() * rate);
        let unsent = (due.ceil() as u64).saturating_sub(self.sent.load(Relaxed));
        let mut tally = self.tally.lock();
        let elapsed = tally.last_answer.max(least);
        tally.report(&self.load.name, self.source.unit(), self.source.parts(), elapsed, unsent)
    }
}
