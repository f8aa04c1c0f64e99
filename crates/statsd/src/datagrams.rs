//! Reads a UDP or Unix socket on a thread of its own.
//!
//! Waking up costs more than reading a packet. So under load the thread takes all that the socket holds as one batch,
//! and then sleeps for less time than the socket's buffer needs to fill.

use std::io::{self, ErrorKind, Read};
use std::time::Duration;

use socket2::Socket;
use tokio_util::sync::CancellationToken;

use crate::Statsd;
use crate::loss::Loss;

/// More than a UDP packet can hold.
const DATAGRAM_BYTES: usize = 64 << 10;
pub const BUFFER_BYTES: usize = 2 * DATAGRAM_BYTES + 1;
/// The kernel gives at most its own limit, `net.core.rmem_max` on Linux.
const KERNEL_BUFFER_BYTES: usize = 8 << 20;
const STOP_CHECK: Duration = Duration::from_millis(100);
/// No sender fills a socket's buffer faster.
const BYTES_PER_NANOSECOND: usize = 4;
/// How many batches are still read after a stop, which is enough for a full socket.
const LAST_BATCHES: usize = 2 * KERNEL_BUFFER_BYTES / DATAGRAM_BYTES;

pub struct Datagrams {
    socket: Socket,
    nap: Duration,
}

impl Datagrams {
    pub fn udp(socket: Socket) -> io::Result<Self> {
        if let Err(error) = socket.set_recv_buffer_size(KERNEL_BUFFER_BYTES) {
            tracing::warn!(%error, "cannot enlarge the buffer of StatsD's socket");
        }
        let nap = Duration::from_nanos((socket.recv_buffer_size()? / BYTES_PER_NANOSECOND) as u64);
        Ok(Self { nap, ..Self::unix(socket)? })
    }

    /// Its queue holds only a few packets, so it is never left to fill.
    pub fn unix(socket: Socket) -> io::Result<Self> {
        socket.set_read_timeout(Some(STOP_CHECK))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, nap: Duration::ZERO })
    }

    pub fn run(&self, statsd: &Statsd, stop: &CancellationToken) {
        let (mut buffer, mut is_idle, mut last_batches) = (vec![0; BUFFER_BYTES], true, LAST_BATCHES);
        while last_batches > 0 {
            let is_stopping = stop.is_cancelled();
            let batch = self.fill(&mut buffer, is_idle && !is_stopping, statsd);
            if batch.len > 0 {
                statsd.receive(&buffer[..batch.len]);
            }
            is_idle = batch.len == 0;
            match (is_stopping, batch.is_full) {
                (true, true) => last_batches -= 1,
                (true, false) => return,
                (false, false) if !is_idle && !self.nap.is_zero() => std::thread::sleep(self.nap),
                (false, _) => {}
            }
        }
    }

    /// Puts a newline after each datagram.
    fn fill(&self, buffer: &mut [u8], mut waits: bool, statsd: &Statsd) -> Batch {
        let mut len = 0;
        while let Some(room) = buffer.get_mut(len..=len + DATAGRAM_BYTES) {
            match self.read(&mut room[..DATAGRAM_BYTES], std::mem::take(&mut waits)) {
                Ok(mut read) => {
                    if read == DATAGRAM_BYTES {
                        read = memchr::memrchr(b'\n', &room[..read]).unwrap_or(0);
                        statsd.aggregator.lock().refuse(Loss::TooLong);
                    }
                    room[read] = b'\n';
                    len += read + 1;
                }
                Err(error) => {
                    if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) {
                        tracing::warn!(%error, "cannot read StatsD's socket");
                        std::thread::sleep(STOP_CHECK);
                    }
                    return Batch { len, is_full: false };
                }
            }
        }
        Batch { len, is_full: true }
    }

    fn read(&self, room: &mut [u8], waits: bool) -> io::Result<usize> {
        if !waits {
            return (&self.socket).read(room);
        }
        self.socket.set_nonblocking(false)?;
        let read = (&self.socket).read(room);
        self.socket.set_nonblocking(true).and(read)
    }
}

struct Batch {
    len: usize,
    /// Otherwise the socket is empty.
    is_full: bool,
}
