//! DogStatsD from sockets, aggregated into windows and stored as series.
//!
//! [`datagrams`] and [`streams`] hand bytes to the [`aggregator`], which adds each [`line`] to the [`values`] of its
//! [`context`], or puts it in a [`backlog`]. A [`flush`] takes what is due to a [`sink`].

mod aggregator;
mod backlog;
mod budget;
mod context;
mod contexts;
mod datagrams;
mod flush;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod line;
mod loss;
mod notice;
mod report;
mod settings;
mod sink;
mod sockets;
mod streams;
#[cfg(test)]
mod tests;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;
use shardfold_cluster::keep_running;
use shardfold_coordinator::Coordinator;
use shardfold_model::Result;
use shardfold_model::date::now_millis;
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::field::display;

use aggregator::{Aggregator, points_to_samples, to_notices};
use notice::Notice;
pub use report::Listing;
pub use settings::Settings;
use sink::Sink;
use sockets::SocketFile;
pub use sockets::Sockets;

/// What the batches that are being written hold, beside the values that they are charged with.
const FLUSH_BYTES: usize = 48 << 20;
/// How long a failing index may delay a stop.
const STOP_TIME: Duration = Duration::from_secs(20);

pub struct Statsd {
    settings: Arc<Settings>,
    aggregator: Mutex<Aggregator>,
    series: Sink,
    notices: Sink,
    memory_bound: usize,
    udp_inode: Option<u64>,
    /// Cancelled once no more lines can come.
    closed: CancellationToken,
}

/// The tasks of a [`Statsd`].
pub struct Running {
    pub statsd: Arc<Statsd>,
    readers: JoinSet<()>,
    flushes: JoinSet<()>,
    stop_reading: DropGuard,
    _file: Option<SocketFile>,
}

impl Statsd {
    /// `memory_bytes` is for contexts, their values and waiting lines.
    pub async fn start(
        settings: Settings,
        memory_bytes: usize,
        sockets: Sockets,
        coordinator: Arc<Coordinator>,
    ) -> Result<Running> {
        let settings = Arc::new(settings);
        let aggregator = Aggregator::new(settings.clone(), memory_bytes);
        if aggregator.contexts.limit < settings.context_limit.get() {
            let contexts = aggregator.contexts.limit;
            tracing::warn!(contexts, "StatsD's memory_limit holds fewer contexts than its context_limit");
        }
        let sink = |prefix, spec| Sink::new(coordinator.clone(), prefix, spec, settings.retention.as_deref());
        let statsd = Arc::new(Self {
            aggregator: Mutex::new(aggregator),
            series: sink("series-statsd", shardfold_series::series_index()?)?,
            notices: sink("statsd-events", Notice::index()?)?,
            memory_bound: memory_bytes + sockets.buffer_bytes() + FLUSH_BYTES,
            udp_inode: sockets.udp_inode,
            closed: CancellationToken::new(),
            settings,
        });
        statsd.series.apply_retention().await;
        statsd.notices.apply_retention().await;
        shardfold_metrics::on_scrape(&statsd, Self::scrape);

        let (udp, tcp) = (sockets.udp_address.map(display), sockets.tcp_address.map(display));
        let socket = statsd.settings.socket.as_ref().map(|path| display(path.display()));
        tracing::info!(udp, tcp, socket, memory_bound = %ByteSize(statsd.memory_bound as u64), "taking StatsD");

        let (mut readers, mut flushes, stop) = (JoinSet::new(), JoinSet::new(), CancellationToken::new());
        if let Some(listener) = sockets.tcp {
            readers.spawn(streams::accept(listener.try_into()?, statsd.clone(), stop.clone()));
        }
        for socket in sockets.datagrams {
            let (statsd, stop) = (statsd.clone(), stop.clone());
            readers.spawn_blocking(move || socket.run(&statsd, &stop));
        }
        let [windows, points, notices] = [(); 3].map(|()| statsd.clone());
        flushes.spawn(keep_running(move || windows.clone().flush_windows()));
        flushes.spawn(keep_running(move || {
            points.clone().flush_backlog(|all| &mut all.points, points_to_samples, |own| &own.series)
        }));
        flushes.spawn(keep_running(move || {
            notices.clone().flush_backlog(|all| &mut all.notices, to_notices, |own| &own.notices)
        }));
        Ok(Running { statsd, readers, flushes, stop_reading: stop.drop_guard(), _file: sockets.file })
    }

    /// A panic loses these lines, but not the socket that they came from.
    fn receive(&self, lines: &[u8]) {
        if catch_unwind(AssertUnwindSafe(|| self.aggregator.lock().receive(lines, now_millis()))).is_err() {
            tracing::error!(bytes = lines.len(), "a batch of StatsD's lines hit a bug, and may be lost");
        }
    }
}

impl Running {
    /// Reads what the sockets still hold, and stores what is due. Call while the shards take writes.
    pub async fn shutdown(self) {
        drop(self.stop_reading);
        self.readers.join_all().await;
        self.statsd.closed.cancel();
        if tokio::time::timeout(STOP_TIME, self.flushes.join_all()).await.is_err() {
            let left = self.statsd.aggregator.lock();
            let (contexts, lines) = (left.contexts.len(), left.points.len() + left.notices.len());
            tracing::error!(
                contexts,
                lines,
                "an index failed for too long; StatsD loses these and the batches under way"
            );
        }
    }
}
