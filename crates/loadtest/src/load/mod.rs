//! The kinds of request that a load can send. A new kind implements [`Source`] and gets a variant of `Requests`.

mod bulk;
mod search;
mod statsd;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub use bulk::Bulks;

use crate::server::Server;
use crate::workload::Requests;
use crate::{Events, Result, Workload};

/// Makes the requests of one load. The driver paces, times and counts them.
pub trait Source: Send + Sync {
    /// What throughput counts, in the plural.
    fn unit(&self) -> &'static str;

    /// The names of the requests that are also reported one by one.
    fn parts(&self) -> Vec<String> {
        Vec::new()
    }

    /// Builds a request before its clock starts. `None` ends the load.
    fn prepare(&self, turn: u64) -> Option<Prepared<'_>>;
}

pub struct Prepared<'a> {
    /// A place in [`Source::parts`].
    pub part: Option<usize>,
    /// How many units it carries.
    pub units: u64,
    pub send: Box<dyn FnOnce() -> Result<(), Failure> + 'a>,
}

pub struct Failure {
    pub reason: String,
    /// How many units failed, if not all.
    pub units: Option<u64>,
}

/// The index under test, and its events.
pub struct Target {
    pub server: Server,
    pub index: String,
    pub events: Events,
    /// Shared by all loads, so that no event is sent twice.
    pub next_event: AtomicU64,
    /// Sent so far, in the warm-up too.
    pub statsd_lines: AtomicU64,
}

struct Refreshes(Arc<Target>);

pub fn source(requests: &Requests, workload: &Workload, target: &Arc<Target>) -> Result<Arc<dyn Source>> {
    let target = Arc::clone(target);
    Ok(match requests {
        Requests::Bulk(events) => Arc::new(Bulks { target, batch: (*events).into(), end: u64::MAX }),
        Requests::Searches(names) => Arc::new(search::Searches::new(target, names, workload)?),
        Requests::Refresh => Arc::new(Refreshes(target)),
        Requests::Statsd(burst) => Arc::new(statsd::Bursts::new(target, *burst, workload)?),
    })
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, units: None }
    }
}

impl Source for Refreshes {
    fn unit(&self) -> &'static str {
        "refreshes"
    }

    fn prepare(&self, _: u64) -> Option<Prepared<'_>> {
        Some(Prepared { part: None, units: 1, send: Box::new(|| Ok(self.0.server.refresh(&self.0.index)?)) })
    }
}
