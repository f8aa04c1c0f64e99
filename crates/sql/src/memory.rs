//! The memory of one query that DataFusion does not ask for.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::Mutex;
use shardfold_coordinator::Reservation;

use crate::error::{Fallible, wrap};

/// Goes back when the last clone is dropped.
#[derive(Debug, Clone)]
pub struct QueryMemory(Arc<Mutex<Held>>);

#[derive(Debug)]
struct Held {
    all: Reservation,
    /// The part of it that is for the batch which each thread is computing.
    in_batches: HashMap<ThreadId, usize>,
}

impl QueryMemory {
    pub fn new(all: Reservation) -> Self {
        Self(Arc::new(Mutex::new(Held { all, in_batches: HashMap::new() })))
    }

    /// Charges `bytes` until the query ends.
    pub fn keep(&self, bytes: usize) -> Fallible<()> {
        self.0.lock().all.add(bytes).map_err(wrap)
    }

    pub fn borrow(&self, bytes: usize) -> Fallible<Reservation> {
        let mut memory = self.0.lock().all.limits().reservation();
        memory.add(bytes).map(|()| memory).map_err(wrap)
    }

    /// Charges `bytes` until this thread calls [`Self::end_batch`]. A batch's expressions are computed without a pause.
    pub fn add_to_batch(&self, bytes: usize) -> Fallible<()> {
        let mut held = self.0.lock();
        held.all.add(bytes).map_err(wrap)?;
        *held.in_batches.entry(thread::current().id()).or_default() += bytes;
        Ok(())
    }

    pub fn end_batch(&self) {
        let mut held = self.0.lock();
        let bytes = held.in_batches.remove(&thread::current().id()).unwrap_or(0);
        held.all.give_back(bytes);
    }
}
