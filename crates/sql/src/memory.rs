//! The memory of one query that DataFusion does not ask for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use shardfold_coordinator::Reservation;

use crate::error::{Fallible, wrap};

/// Goes back when the last clone is dropped.
#[derive(Debug, Clone)]
pub struct QueryMemory(Arc<Mutex<Reservation>>);

/// Keeps enough for the largest of a series of things, each of which replaces the last.
#[derive(Debug)]
pub struct Largest {
    pub memory: QueryMemory,
    bytes: AtomicUsize,
}

impl QueryMemory {
    pub fn new(reservation: Reservation) -> Self {
        Self(Arc::new(Mutex::new(reservation)))
    }

    /// Charges `bytes` until the query ends.
    pub fn keep(&self, bytes: usize) -> Fallible<()> {
        self.0.lock().add(bytes).map_err(wrap)
    }

    pub fn borrow(&self, bytes: usize) -> Fallible<Reservation> {
        let mut memory = self.0.lock().limits().reservation();
        memory.add(bytes).map(|()| memory).map_err(wrap)
    }
}

impl Largest {
    pub fn new(memory: QueryMemory) -> Self {
        Self { memory, bytes: AtomicUsize::new(0) }
    }

    /// Returns how much more it keeps now.
    pub fn fit(&self, bytes: usize) -> Fallible<usize> {
        let more = bytes.saturating_sub(self.bytes.load(Relaxed));
        self.memory.keep(more)?;
        self.bytes.fetch_max(bytes, Relaxed);
        Ok(more)
    }
}
