//! Reads lines from TCP connections.

use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::Statsd;
use crate::loss::Loss;

/// Further clients wait until one leaves.
const MAX_CONNECTIONS: usize = 256;
/// A client that has been silent for this long makes way for one that waits.
const QUIET_TIME: Duration = Duration::from_secs(10);
const LINE_BYTES: usize = 64 << 10;
pub const BUFFER_BYTES: usize = MAX_CONNECTIONS * LINE_BYTES;
const ERROR_PAUSE: Duration = Duration::from_millis(100);
/// Frees the place of a client whose machine has gone.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_mins(1));

pub async fn accept(listener: TcpListener, statsd: Arc<Statsd>, stop: CancellationToken) {
    let (mut connections, crowded) = (JoinSet::new(), Arc::new(Notify::new()));
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((stream, _)) => {
                if connections.len() >= MAX_CONNECTIONS {
                    crowded.notify_one();
                    connections.join_next().await;
                }
                connections.spawn(read(stream, statsd.clone(), crowded.clone(), stop.clone()));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a StatsD connection");
                tokio::time::sleep(ERROR_PAUSE).await;
            }
        }
    }
    while connections.join_next().await.is_some() {}
}

async fn read(mut stream: TcpStream, statsd: Arc<Statsd>, crowded: Arc<Notify>, stop: CancellationToken) {
    if let Err(error) = SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE) {
        tracing::debug!(%error, "cannot probe a StatsD connection");
    }
    let (mut buffer, mut len, mut skips_line) = (vec![0; LINE_BYTES], 0, false);
    loop {
        let displaced = async {
            tokio::time::sleep(QUIET_TIME).await;
            crowded.notified().await;
        };
        let read = tokio::select! {
            biased;
            () = stop.cancelled() => return,
            read = stream.read(&mut buffer[len..]) => read,
            () = displaced => return,
        };
        let Ok(read) = read else { return };
        let fresh = len..len + read;
        len += read;
        // The end of the stream also ends a line.
        let last_newline = memchr::memrchr(b'\n', &buffer[fresh.clone()]).map(|place| fresh.start + place + 1);
        if let Some(end) = last_newline.or((read == 0).then_some(len)) {
            let start = if skips_line { memchr::memchr(b'\n', &buffer[..end]).unwrap_or(end) } else { 0 };
            statsd.receive(&buffer[start..end]);
            buffer.copy_within(end..len, 0);
            (len, skips_line) = (len - end, false);
        } else if len == LINE_BYTES {
            if !skips_line {
                statsd.aggregator.lock().refuse(Loss::TooLong);
            }
            (len, skips_line) = (0, true);
        }
        if read == 0 {
            return;
        }
    }
}
