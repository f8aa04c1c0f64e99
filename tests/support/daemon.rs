//! A process of a cluster, which comes back at the same addresses.

use std::path::PathBuf;
use std::process::ExitStatus;

use super::{Host, Process};

pub struct Daemon {
    pub host: Host,
    /// Those of its next start.
    pub args: Vec<String>,
    program: &'static str,
    /// What it prints once it serves.
    ready: &'static str,
    log: PathBuf,
    process: Process,
    is_paused: bool,
}

impl Daemon {
    /// Does not wait for the process to serve.
    pub(super) fn spawn(
        host: Host,
        program: &'static str,
        args: Vec<String>,
        ready: &'static str,
        log: PathBuf,
    ) -> Self {
        let process = Process::spawn_logging_to(host.command(program).args(&args), &log);
        Self { host, args, program, ready, log, process, is_paused: false }
    }

    pub fn wait_until_ready(&self) {
        self.process.wait_for_line(self.ready);
    }

    /// The latest process, with what it printed and how it ended.
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Neither ended nor paused.
    pub fn is_running(&self) -> bool {
        !self.is_paused && self.process.exit_status().is_none()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        self.process.terminate()
    }

    pub fn pause(&mut self) {
        self.process.signal("STOP");
        self.is_paused = true;
    }

    pub fn resume(&mut self) {
        self.process.signal("CONT");
        self.is_paused = false;
    }

    /// Starts again, after `kill -9` if the process still runs, and waits until it serves.
    pub fn restart(&mut self) {
        self.respawn();
        self.wait_until_ready();
    }

    /// Like `restart`, without waiting.
    pub fn respawn(&mut self) {
        self.kill();
        self.process = Process::spawn_logging_to(self.host.command(self.program).args(&self.args), &self.log);
        self.is_paused = false;
    }
}
