//! A node's flags for StatsD, and the `[statsd]` table that they override.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use shardfold_statsd::Settings;

const DEFAULT_PORT: u16 = 8125;

#[derive(Debug, Clone)]
pub struct StatsdConfig {
    pub settings: Settings,
    /// Its part of the node's memory.
    pub memory_bytes: usize,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "StatsD")]
pub struct StatsdArgs {
    /// Take DogStatsD over UDP, usually on 127.0.0.1:8125
    #[arg(long, env = "SHARDFOLD_STATSD", value_name = "IP:PORT")]
    statsd: Option<SocketAddr>,
    /// Take it over TCP
    #[arg(long, env = "SHARDFOLD_STATSD_TCP", value_name = "IP:PORT")]
    statsd_tcp: Option<SocketAddr>,
    /// Take it as datagrams on a Unix socket
    #[arg(long, env = "SHARDFOLD_STATSD_SOCKET", value_name = "FILE")]
    statsd_socket: Option<PathBuf>,
}

impl StatsdArgs {
    /// `None` unless a flag or the file asks for StatsD.
    pub(crate) fn resolve(
        self,
        file: Option<Settings>,
        memory: ByteSize,
        insecure: bool,
    ) -> Result<Option<StatsdConfig>> {
        let is_in_file = file.is_some();
        let mut settings = file.unwrap_or_default();
        settings.udp = self.statsd.or(settings.udp);
        settings.tcp = self.statsd_tcp.or(settings.tcp);
        settings.socket = self.statsd_socket.or(settings.socket);
        match (settings.udp, settings.tcp, &settings.socket) {
            (None, None, None) if is_in_file => settings.udp = Some((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into()),
            (None, None, None) => return Ok(None),
            _ => {}
        }
        for address in settings.udp.iter().chain(&settings.tcp) {
            ensure!(
                address.ip().to_canonical().is_loopback() || settings.allow_remote || insecure,
                "StatsD on {address} is reachable from other machines, and has no credentials; \
                 set allow_remote = true under [statsd] if all who can reach it may write metrics"
            );
        }
        let limit = settings.memory_limit.unwrap_or(ByteSize(memory.0 / 4));
        let allowed = ByteSize::mib(1)..=ByteSize(memory.0 / 4 * 3);
        ensure!(
            allowed.contains(&limit),
            "memory_limit under [statsd] is a part of --memory, and must be from {} to {}",
            allowed.start(),
            allowed.end()
        );
        Ok(Some(StatsdConfig { settings, memory_bytes: limit.0.try_into()? }))
    }
}
