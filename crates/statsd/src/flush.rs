//! Moves what is due from the aggregator to the indices.
//!
//! A flush takes one batch, and the next only when that is stored. While an index fails, windows therefore stay in their
//! contexts, inside the memory limit, and the sockets are read as ever.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::MutexGuard;
use shardfold_coordinator::offload;
use shardfold_model::date::now_millis;
use shardfold_series::Record;

use crate::Statsd;
use crate::aggregator::{Aggregator, Closed};
use crate::backlog::{Backlog, Waiting};
use crate::context::Horizon;
use crate::settings::Settings;
use crate::sink::Sink;

const BATCH_BYTES: usize = 2 << 20;

impl Statsd {
    /// Runs until the sockets are closed and the last windows stored.
    pub(crate) async fn flush_windows(self: Arc<Self>) {
        let interval = self.settings.primary_flush_interval.millis;
        loop {
            let is_last = self.pause(interval - now_millis().rem_euclid(interval)).await;
            let open = self.settings.window_start(now_millis());
            let horizon = Horizon { open, takes_open: is_last && self.settings.flush_open_windows };
            let mut next = Some(0);
            while next.is_some() {
                let mut closed = Closed::default();
                while let Some(from) = next.filter(|_| closed.output_bytes < BATCH_BYTES) {
                    let mut aggregator = self.aggregator.lock();
                    next = aggregator.flush(from, horizon, &mut closed);
                    MutexGuard::unlock_fair(aggregator);
                }
                let (size, charged) = (closed.output_bytes, closed.charged_bytes);
                self.store(&self.series, closed, Closed::into_samples, size, charged).await;
            }
            if is_last {
                return;
            }
        }
    }

    /// Likewise for the lines of one backlog.
    pub(crate) async fn flush_backlog<R: Record + Send + 'static>(
        self: Arc<Self>,
        backlog: fn(&mut Aggregator) -> &mut Backlog,
        read: fn(Vec<Waiting>, &Settings) -> Vec<R>,
        sink: fn(&Self) -> &Sink,
    ) {
        let timeout = self.settings.passthrough_idle_flush_timeout.millis;
        loop {
            let left = backlog(&mut self.aggregator.lock()).millis_left(now_millis(), timeout);
            let is_last = self.pause(left).await;
            let mut due = backlog(&mut self.aggregator.lock()).len();
            while due > 0 {
                let (lines, bytes) = backlog(&mut self.aggregator.lock()).take();
                due = due.saturating_sub(lines.len());
                self.store(sink(&self), lines, read, bytes, bytes).await;
            }
            if is_last {
                return;
            }
        }
    }

    async fn store<T: Send + 'static, R: Record + Send + 'static>(
        &self,
        sink: &Sink,
        taken: T,
        to_records: fn(T, &Settings) -> Vec<R>,
        size: usize,
        charged_bytes: usize,
    ) {
        let settings = self.settings.clone();
        match offload(size, move || Ok(to_records(taken, &settings))).await {
            Ok(records) => sink.store(records).await,
            Err(error) => tracing::error!(%error, "a batch of StatsD's documents is lost"),
        }
        self.aggregator.lock().budget.used -= charged_bytes;
    }

    /// Ends early, and with true, once the sockets are closed.
    async fn pause(&self, millis: i64) -> bool {
        _ = self.closed.run_until_cancelled(tokio::time::sleep(Duration::from_millis(millis.cast_unsigned()))).await;
        self.closed.is_cancelled()
    }
}
