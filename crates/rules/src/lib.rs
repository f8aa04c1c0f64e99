//! Rules: an aggregation for each window and group, and then a condition.
//!
//! A rule's [`job`] has a [`runner`], which follows the clock, and a [`delivery`] loop for its [`webhook`]. The runner
//! takes a [`survey`] of the documents, and has an [`evaluation`] made of each window that is due or has changed. What
//! that finds goes to the [`ledger`], where each group's [`history`] decides which [`firing`]s there are. A [`replay`]
//! does the same with histories of its own. All that must outlive a node is in the [`store`].

mod catalog;
mod clock;
mod delivery;
mod evaluation;
mod fault;
mod firing;
mod history;
mod job;
mod judge;
mod ledger;
mod originals;
mod replay;
mod runner;
mod shared;
mod spec;
mod status;
mod store;
mod survey;
mod sweep;
mod template;
mod webhook;
mod windows;

use std::sync::Arc;

use shardfold_cluster::Scheduler;
use shardfold_coordinator::Coordinator;
use tokio::sync::Semaphore;

pub use clock::Clock;
pub use replay::Replay;
pub use status::Status;

/// Searches for each core that rules may have under way. More would only lengthen the queue that users' searches join.
const SEARCHES_PER_CORE: usize = 4;

pub struct Rules {
    coordinator: Arc<Coordinator>,
    clock: Clock,
    store: store::Store,
    surveys: survey::Surveys,
    courier: webhook::Courier,
    searches: Semaphore,
    /// The turn to evaluate a window again.
    late_turn: Arc<Semaphore>,
}

impl Rules {
    pub fn start(coordinator: Arc<Coordinator>, scheduler: &Scheduler, clock: Clock) -> Arc<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let rules = Arc::new(Self {
            store: store::Store::new(coordinator.clone()),
            coordinator,
            clock,
            surveys: Default::default(),
            courier: Default::default(),
            searches: Semaphore::new(SEARCHES_PER_CORE * cores),
            late_turn: Semaphore::new(1).into(),
        });
        scheduler.register("rule", rules.clone());
        scheduler.register("rules", Arc::new(sweep::Sweeper(rules.clone())));
        rules
    }
}
