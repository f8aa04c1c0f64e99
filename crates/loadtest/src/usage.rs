//! The CPU time and memory of a process on this machine.

use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::report::Usage;

const INTERVAL: Duration = Duration::from_millis(500);

pub struct Meter {
    system: System,
    pid: Pid,
    first: Reading,
    last: Reading,
    peak_bytes: u64,
}

#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    cpu_millis: u64,
    bytes: u64,
}

impl Meter {
    /// `None` if there is no such process.
    pub fn start(pid: u32) -> Option<Self> {
        let (mut system, pid) = (System::new().ok()?, Pid::from_u32(pid));
        let first = read(&mut system, pid)?;
        Some(Self { system, pid, first, last: first, peak_bytes: first.bytes })
    }

    pub fn poll(&mut self) {
        if self.last.at.elapsed() >= INTERVAL {
            self.update();
        }
    }

    pub fn finish(mut self) -> Usage {
        self.update();
        let cpu = Duration::from_millis(self.last.cpu_millis.saturating_sub(self.first.cpu_millis));
        let cores = cpu.div_duration_f64((self.last.at - self.first.at).max(Duration::from_millis(1)));
        Usage { cores, peak_resident_bytes: self.peak_bytes, last_resident_bytes: self.last.bytes }
    }

    fn update(&mut self) {
        self.last = read(&mut self.system, self.pid).unwrap_or(self.last);
        self.peak_bytes = self.peak_bytes.max(self.last.bytes);
    }
}

fn read(system: &mut System, pid: Pid) -> Option<Reading> {
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
    let process = system.process(pid)?;
    Some(Reading { at: Instant::now(), cpu_millis: process.accumulated_cpu_time(), bytes: process.memory() })
}
