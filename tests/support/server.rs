//! One node on a temporary directory and free ports.

use std::ops::Deref;
use std::path::Path;
use std::process::ExitStatus;

use tempfile::TempDir;

use super::{Client, Process, shardfold};

/// Takes requests through its [`Client`]. Killed, and its data removed, when dropped.
pub struct Server {
    process: Process,
    client: Client,
    flags: Vec<String>,
    data: TempDir,
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts with more flags for `serve`.
    pub fn start_with(flags: &[&str]) -> Self {
        Self::start_in(TempDir::new().unwrap(), flags)
    }

    pub fn start_in(data: TempDir, flags: &[&str]) -> Self {
        let flags: Vec<String> = flags.iter().map(|&flag| flag.to_owned()).collect();
        let (process, client) = serve(data.path(), &flags);
        Self { process, client, flags, data }
    }

    pub fn data(&self) -> &Path {
        self.data.path()
    }

    pub fn grpc_address(&self) -> String {
        self.process.address("grpc")
    }

    /// That of `udp` or `tcp`, on which it takes StatsD.
    pub fn statsd_address(&self, protocol: &str) -> String {
        self.process.address_in("taking StatsD", protocol)
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        self.process.terminate()
    }

    /// Starts again on the same directory and new ports, after `kill -9` if the server still runs.
    pub fn restart(&mut self) {
        self.kill();
        (self.process, self.client) = serve(self.data.path(), &self.flags);
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// Starts a node on free ports, and does not wait for it.
pub fn spawn_server(data: &Path, flags: &[String]) -> Process {
    let mut command = shardfold();
    command.arg("serve").arg("--data").arg(data).args(["--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0"]).args(flags);
    Process::spawn(&mut command)
}

fn serve(data: &Path, flags: &[String]) -> (Process, Client) {
    let process = spawn_server(data, flags);
    let client = Client::new(&process.address("http"));
    (process, client)
}
