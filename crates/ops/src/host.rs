//! What the operating system says of this process, its machine and its data directory.

use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardfold_model::date::now_millis;
use shardfold_model::{Error, Result};
use sysinfo::{MINIMUM_CPU_UPDATE_INTERVAL, ProcessRefreshKind, ProcessesToUpdate, System};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostReport {
    pub version: String,
    pub timestamp_millis: i64,
    pub uptime_millis: u64,
    pub pid: u32,
    pub os: String,
    pub arch: String,
    pub processors: u64,
    /// Of the machine, since the previous report.
    pub cpu_percent: u64,
    /// Over 1, 5 and 15 minutes.
    pub load: Option<[f64; 3]>,
    pub memory: Space,
    pub process_cpu_millis: u64,
    pub resident_bytes: u64,
    pub virtual_bytes: u64,
    pub open_files: Option<u64>,
    pub max_open_files: Option<u64>,
    pub data_path: String,
    pub disk: Space,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Space {
    pub total: u64,
    pub available: u64,
}

pub(crate) struct Host {
    data: PathBuf,
    start: Instant,
    /// And when its use of CPU was last read.
    system: Mutex<(System, Instant)>,
}

impl Host {
    pub(crate) fn new(data: &Path) -> Result<Self> {
        let mut system = System::new().map_err(unreadable)?;
        system.refresh_cpu_usage();
        let start = Instant::now();
        Ok(Self { data: std::path::absolute(data)?, start, system: Mutex::new((system, start)) })
    }

    /// Blocks.
    pub(crate) fn report(&self) -> Result<HostReport> {
        let disk = fs4::statvfs(&self.data)?;
        let pid = sysinfo::get_current_pid().map_err(unreadable)?;
        let (system, cpu_read) = &mut *self.system.lock();
        if cpu_read.elapsed() > MINIMUM_CPU_UPDATE_INTERVAL {
            system.refresh_cpu_usage();
            *cpu_read = Instant::now();
        }
        system.refresh_memory();
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
        let process = system.process(pid).ok_or_else(|| unreadable("the process is not listed"))?;
        Ok(HostReport {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            timestamp_millis: now_millis(),
            uptime_millis: self.start.elapsed().as_millis() as u64,
            pid: pid.as_u32(),
            os: std::env::consts::OS.to_owned(),
            arch: std::env::consts::ARCH.to_owned(),
            processors: std::thread::available_parallelism()?.get() as u64,
            cpu_percent: system.global_cpu_usage().round() as u64,
            load: System::load_average().ok().map(|load| [load.one, load.five, load.fifteen]),
            memory: Space { total: system.total_memory(), available: system.available_memory() },
            process_cpu_millis: process.accumulated_cpu_time(),
            resident_bytes: process.memory(),
            virtual_bytes: process.virtual_memory(),
            open_files: process.open_files().map(|count| count as u64),
            max_open_files: process.open_files_limit().map(|count| count as u64),
            data_path: self.data.display().to_string(),
            disk: Space { total: disk.total_space(), available: disk.available_space() },
        })
    }
}

impl Space {
    pub fn used(self) -> u64 {
        self.total.saturating_sub(self.available)
    }

    pub fn used_percent(self) -> u64 {
        (100.0 * self.used() as f64 / self.total.max(1) as f64).round() as u64
    }
}

impl std::iter::Sum for Space {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self { total: a.total + b.total, available: a.available + b.available })
    }
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::internal(format!("cannot read the figures of the operating system: {error}"))
}
