//! Counts the documents of a copy, for a bar on a terminal or for lines in a log.

use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use parking_lot::Mutex;

use crate::{Summary, progress_bar};

const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Progress {
    bar: ProgressBar,
    /// The counts, and when they were last logged.
    state: Mutex<(Summary, Instant)>,
}

impl Progress {
    pub fn new(documents: u64, before: Summary) -> Self {
        let bar = progress_bar("Copying").with_position(before.loaded + before.rejected);
        bar.set_length(documents);
        bar.reset_eta();
        Self { bar, state: Mutex::new((before, Instant::now())) }
    }

    pub fn add(&self, page: Summary) {
        let (summary, logged) = &mut *self.state.lock();
        summary.loaded += page.loaded;
        summary.rejected += page.rejected;
        self.bar.set_position(summary.loaded + summary.rejected);
        if self.bar.is_hidden() && logged.elapsed() >= LOG_INTERVAL {
            tracing::info!("copied {} of {} documents", summary.loaded, self.bar.length().unwrap_or(0));
            *logged = Instant::now();
        }
    }

    pub fn reset(&self) {
        self.state.lock().0 = Summary::default();
        self.bar.reset();
    }

    pub fn summary(&self) -> Summary {
        self.state.lock().0
    }

    pub fn suspend(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }
}
