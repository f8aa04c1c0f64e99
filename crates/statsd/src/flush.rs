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
use crate::aggregator::{Aggregator, Closed, Records};
use crate::backlog::{Backlog, Waiting};
use crate::context::Horizon;
use crate::settings::Settings;
use crate::sink::Sink;

const BATCH_BYTES: usize = 2 << 20;
/// What a tag holds beside its text.
const TAG_BYTES: usize = 48;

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
                while let Some(from) = next.filter(|_| !closed.is_full()) {
                    let mut aggregator = self.aggregator.lock();
                    next = aggregator.flush(from, horizon, &mut closed);
                    MutexGuard::unlock_fair(aggregator);
                }
                let charged_bytes = closed.charged_bytes;
                self.store(&self.series, closed.into_samples(self.settings.clone()), charged_bytes).await;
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
        read: fn(Vec<Waiting>, Arc<Settings>) -> Records<R>,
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
                self.store(sink(&self), read(lines, self.settings.clone()), bytes).await;
            }
            if is_last {
                return;
            }
        }
    }

    async fn store<R: Record + Send + 'static>(&self, sink: &Sink, records: Records<R>, charged_bytes: usize) {
        let mut rest = Some(records);
        while let Some(records) = rest.take() {
            match offload(BATCH_BYTES, || Ok(next_batch(records))).await {
                Ok((batch, left)) => {
                    sink.store(batch).await;
                    rest = left;
                }
                Err(error) => tracing::error!(%error, "a batch of StatsD's documents is lost"),
            }
        }
        self.aggregator.lock().budget.used -= charged_bytes;
    }

    /// Ends early, and with true, once the sockets are closed.
    async fn pause(&self, millis: i64) -> bool {
        _ = self.closed.run_until_cancelled(tokio::time::sleep(Duration::from_millis(millis.cast_unsigned()))).await;
        self.closed.is_cancelled()
    }
}

/// Also gives back the records, unless they have come to their end.
fn next_batch<R: Record>(mut records: Records<R>) -> (Vec<R>, Option<Records<R>>) {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES {
        let Some(record) = records.next() else { return (batch, None) };
        bytes += record.bytes() + TAG_BYTES * record.tags().iter().count();
        batch.push(record);
    }
    (batch, Some(records))
}
