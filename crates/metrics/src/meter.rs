//! Counts and times one kind of work.

use std::ops::AddAssign;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use serde::{Deserialize, Serialize};

#[derive(Debug, Default)]
pub struct Meter {
    total: AtomicU64,
    current: AtomicU64,
    nanos: AtomicU64,
}

/// Work in progress, which counts as done when this is dropped.
#[must_use]
pub struct Running<'a> {
    meter: &'a Meter,
    start: Instant,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub total: u64,
    pub current: u64,
    pub nanos: u64,
}

impl Meter {
    pub fn start(&self) -> Running<'_> {
        self.current.fetch_add(1, Relaxed);
        Running { meter: self, start: Instant::now() }
    }

    pub fn read(&self) -> Reading {
        Reading {
            total: self.total.load(Relaxed),
            current: self.current.load(Relaxed),
            nanos: self.nanos.load(Relaxed),
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.meter.nanos.fetch_add(self.start.elapsed().as_nanos() as u64, Relaxed);
        self.meter.total.fetch_add(1, Relaxed);
        self.meter.current.fetch_sub(1, Relaxed);
    }
}

impl AddAssign for Reading {
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.current += other.current;
        self.nanos += other.nanos;
    }
}
