//! Where the processes of a cluster run: all on loopback, or each in a network namespace of its own.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use super::{command, run};

/// Below the ports that the system hands out, so that a process which restarts finds its own still free.
const FIRST_PORT: u16 = 10_000;
const PORTS: u16 = 20_000;

#[derive(Clone)]
pub struct Host {
    ip: Ipv4Addr,
    namespace: Option<String>,
}

/// What a partition does to the packets from one host to another.
#[derive(Debug, Clone, Copy)]
pub enum Cut {
    /// All are lost.
    Packets,
    /// Calls are lost, but the answers to calls in the other direction arrive.
    Calls,
    /// Calls are refused at once.
    Refusal,
}

impl Host {
    pub const LOOPBACK: Self = Self { ip: Ipv4Addr::LOCALHOST, namespace: None };

    /// Makes the bridge that joins the test to its hosts. Only inside [`isolated`](super::isolated).
    pub(super) fn make_bridge() {
        run("ip link add hub up type bridge");
        run("ip address add 10.77.0.254/24 dev hub");
    }

    pub(super) fn on_bridge(number: u8) -> Self {
        let (ip, name) = (Ipv4Addr::new(10, 77, 0, number), format!("host{number}"));
        run(&format!("ip netns add {name}"));
        run(&format!("ip link add {name} up master hub type veth peer name eth0 netns {name}"));
        run(&format!("ip -netns {name} address add {ip}/24 dev eth0"));
        run(&format!("ip -netns {name} link set eth0 up"));
        run(&format!("ip -netns {name} link set lo up"));
        let host = Self { ip, namespace: Some(name) };
        host.nft("add table ip faults; add chain ip faults cuts { type filter hook input priority 0; }");
        host
    }

    pub fn is_loopback(&self) -> bool {
        self.namespace.is_none()
    }

    pub fn command(&self, program: &str) -> Command {
        let Some(namespace) = &self.namespace else { return command(program) };
        let mut command = command("ip");
        command.args(["netns", "exec", namespace, program]);
        command
    }

    pub fn free_address(&self) -> SocketAddr {
        static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| rand::random_range(0..PORTS).into());
        let ports = std::iter::repeat_with(|| FIRST_PORT + NEXT.fetch_add(1, Ordering::Relaxed) % PORTS);
        let port = ports.take(PORTS.into()).find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok());
        (self.ip, port.expect("a port is free")).into()
    }

    pub fn cut_path_to(&self, other: &Self, cut: Cut) {
        let calls = format!("tcp dport {FIRST_PORT}-{}", FIRST_PORT + PORTS);
        let verdict = match cut {
            Cut::Packets => "drop".to_owned(),
            Cut::Calls => format!("{calls} drop"),
            Cut::Refusal => format!("{calls} reject with tcp reset"),
        };
        other.nft(&format!("add rule ip faults cuts ip saddr {} {verdict}", self.ip));
    }

    /// Mends every path to this host.
    pub fn heal(&self) {
        self.nft("flush chain ip faults cuts");
    }

    fn nft(&self, script: &str) {
        let namespace = self.namespace.as_ref().expect("only a partitionable cluster has a firewall");
        run(&format!("ip netns exec {namespace} nft {script}"));
    }
}
