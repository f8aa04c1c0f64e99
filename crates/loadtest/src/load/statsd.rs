//! StatsD lines over UDP.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Failure, Prepared, Source, Target};
use crate::workload::{Burst, Workload};
use crate::{Error, Result};

/// What clients send over a network of the usual packet size.
const PACKET_BYTES: usize = 1_432;
/// More than any line and the closing line of its packet need.
const LINE_ROOM: usize = 136;
/// Each packet ends by adding its number of lines to this counter, so any server can show how many it took.
const TALLY: &str = "loadtest.lines";

pub struct Bursts {
    target: Arc<Target>,
    socket: UdpSocket,
    burst: Burst,
    seed: u64,
}

impl Bursts {
    pub fn new(target: Arc<Target>, burst: Burst, workload: &Workload) -> Result<Self> {
        let connect = |address: SocketAddr| {
            let any = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
            let socket = UdpSocket::bind(SocketAddr::new(any, 0))?;
            socket.connect(address).map(|()| socket)
        };
        let socket = connect(workload.statsd.address)
            .map_err(|error| Error::Server { action: "open a socket for StatsD", reason: error.to_string() })?;
        Ok(Self { target, socket, burst, seed: workload.events.seed })
    }

    /// Of 20 contexts, 12 are counters, 5 gauges, 2 timers and one a set.
    fn write_line(&self, rng: &mut StdRng, packet: &mut Vec<u8>) -> std::io::Result<()> {
        let (context, value) = (rng.random_range(0..self.burst.contexts), rng.random_range(1..10_000));
        let (group, place) = (context / 20, context % 20);
        match self.burst.tags {
            true => write!(packet, "loadtest.requests.metric{place}:")?,
            false => write!(packet, "loadtest.host{group}.requests.metric{place}:")?,
        }
        match place {
            0..12 => write!(packet, "{}|c", value % 10 + 1)?,
            12..17 => write!(packet, "{value}|g")?,
            17..19 => write!(packet, "{}.{}|ms", value / 10, value % 10)?,
            _ => write!(packet, "user{value}|s")?,
        }
        if self.burst.tags {
            write!(packet, "|#host:host{group},env:test,service:service{}", group % 50)?;
        }
        writeln!(packet)
    }

    /// Each with its number of lines.
    fn packets(&self, turn: u64) -> std::io::Result<Vec<(Vec<u8>, u64)>> {
        let mut rng = StdRng::seed_from_u64(self.seed.rotate_left(32) ^ turn);
        let (mut packets, mut left) = (Vec::new(), u64::from(self.burst.lines));
        while left > 0 {
            let (mut packet, mut lines) = (Vec::with_capacity(PACKET_BYTES), 1);
            while lines < left && packet.len() + LINE_ROOM <= PACKET_BYTES {
                self.write_line(&mut rng, &mut packet)?;
                lines += 1;
            }
            writeln!(packet, "{TALLY}:{lines}|c")?;
            packets.push((packet, lines));
            left -= lines;
        }
        Ok(packets)
    }
}

impl Source for Bursts {
    fn unit(&self) -> &'static str {
        "lines"
    }

    fn prepare(&self, turn: u64) -> Option<Prepared<'_>> {
        let (packets, units) = (self.packets(turn).ok()?, self.burst.lines.into());
        let send = move || {
            let mut unsent = units;
            for (packet, lines) in packets {
                self.socket
                    .send(&packet)
                    .map_err(|error| Failure { reason: error.to_string(), units: Some(unsent) })?;
                self.target.statsd_lines.fetch_add(lines, Relaxed);
                unsent -= lines;
            }
            Ok(())
        };
        Some(Prepared { part: None, units, send: Box::new(send) })
    }
}
