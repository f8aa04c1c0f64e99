//! Counts a machine's steps and bytes.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Cause, Error, Result};

const STEPS_BETWEEN_CHECKS: usize = 1 << 20;
const MIN_GRANT_BYTES: usize = 1 << 16;

/// What one machine may use.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    /// In each run. A step is an expression evaluated in a loop, or an item or 16 bytes that a method handles.
    pub steps: usize,
    /// In all, the current run's garbage included. Handles have 32 bits, so [`Self::LARGE`] is the ceiling.
    pub bytes: usize,
}

/// Is told the bytes that a machine may soon hold, as it grows and about every million steps. An error ends the run.
pub type Supervisor = Box<dyn FnMut(usize) -> shardfold_model::Result<()> + Send>;

impl Allowance {
    /// For a script that gives a value for one document or bucket.
    pub const SMALL: Self = Self { steps: 20_000_000, bytes: 256 << 20 };
    /// For a script that gathers or sums up many documents.
    pub const LARGE: Self = Self { steps: 2_000_000_000, bytes: 2 << 30 };
}

/// Reading a value costs steps too, so they are counted through `&self`. Only one thread ever counts: the atomics
/// are plain loads and stores, there so that a script's constants can be shared.
pub(crate) struct Meter {
    allowance: Allowance,
    supervisor: Mutex<Supervisor>,
    steps: AtomicUsize,
    next_check: AtomicUsize,
    run_start: usize,
    bytes: usize,
    granted: usize,
}

impl Default for Meter {
    fn default() -> Self {
        Self::new(Allowance::LARGE, Box::new(|_| Ok(())))
    }
}

impl Meter {
    pub fn new(allowance: Allowance, supervisor: Supervisor) -> Self {
        Self {
            allowance: Allowance { bytes: allowance.bytes.min(Allowance::LARGE.bytes), ..allowance },
            supervisor: Mutex::new(supervisor),
            steps: AtomicUsize::new(0),
            next_check: AtomicUsize::new(STEPS_BETWEEN_CHECKS.min(allowance.steps)),
            run_start: 0,
            bytes: 0,
            granted: 0,
        }
    }

    #[inline]
    pub fn start_run(&mut self) {
        self.run_start = *self.steps.get_mut();
    }

    #[inline]
    pub fn spend(&self, steps: usize) -> Result<()> {
        let steps = self.steps.load(Relaxed).saturating_add(steps);
        self.steps.store(steps, Relaxed);
        if steps > self.next_check.load(Relaxed) { self.check_steps(steps) } else { Ok(()) }
    }

    #[inline]
    pub fn scan(&self, bytes: usize) -> Result<()> {
        self.spend(bytes / 16)
    }

    #[inline]
    pub fn allocate(&mut self, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > self.granted { self.grant() } else { Ok(()) }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn reset_bytes(&mut self, bytes: usize) {
        self.bytes = bytes;
    }

    #[cold]
    fn check_steps(&self, steps: usize) -> Result<()> {
        let most = self.allowance.steps;
        if steps - self.run_start > most {
            return Err(Error::runtime(format!("the script took more than {most} steps; look for an endless loop")));
        }
        self.next_check.store(steps + STEPS_BETWEEN_CHECKS.min(most), Relaxed);
        self.consult(self.granted)
    }

    #[cold]
    fn grant(&mut self) -> Result<()> {
        let most = self.allowance.bytes;
        if self.bytes > most {
            return Err(Error::runtime(format!("the script needs more than {most} bytes of memory")));
        }
        let wanted = most.min(self.bytes + MIN_GRANT_BYTES.max(self.bytes / 8));
        self.consult(wanted)?;
        self.granted = wanted;
        Ok(())
    }

    fn consult(&self, bytes: usize) -> Result<()> {
        let mut supervisor = self.supervisor.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        supervisor(bytes).map_err(|error| Cause::Stopped(error).into())
    }
}
