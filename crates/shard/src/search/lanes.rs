//! The threads that searches run on. Large collections have their own, so that a small search never queues behind one.

use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// About a millisecond of one core, in [`shardfold_agg_core::search::Matches::work`] summed over a node's shards.
const MAX_BRIEF_WORK: usize = 1 << 20;
/// Matching is not always brief, so a few slow queries must not take every thread.
const BRIEF_THREADS_PER_CORE: usize = 2;

static BRIEF: LazyLock<ThreadPool> = LazyLock::new(|| {
    let builder = ThreadPoolBuilder::new().num_threads(BRIEF_THREADS_PER_CORE * rayon::current_num_threads());
    builder.thread_name(|number| format!("search-{number}")).build().expect("the search threads start")
});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    /// Matches every query, and finishes those with few documents.
    Brief,
    /// rayon's own pool, with a thread for each core.
    Long,
}

impl Lane {
    pub fn for_work(work: usize) -> Self {
        if work <= MAX_BRIEF_WORK { Self::Brief } else { Self::Long }
    }

    pub fn spawn(self, job: impl FnOnce() + Send + 'static) {
        match self {
            Self::Brief => BRIEF.spawn(job),
            Self::Long => rayon::spawn(job),
        }
    }
}
