//! A running `shardfold` process and what it prints.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Only a hung process waits this long.
const PATIENCE: Duration = Duration::from_secs(300);

/// The binary under test, free of the settings in the developer's environment.
pub fn shardfold() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shardfold"));
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.starts_with("SHARDFOLD_") || upper.ends_with("_PROXY") || upper == "RUST_LOG" {
            command.env_remove(name);
        }
    }
    command.env("NO_COLOR", "1").stdin(Stdio::null());
    command
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    log: Arc<Mutex<String>>,
    readers: Vec<JoinHandle<()>>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("the binary starts");
        let log = Arc::default();
        let readers = vec![drain(child.stdout.take().unwrap(), &log), drain(child.stderr.take().unwrap(), &log)];
        Self { child, log, readers }
    }

    /// The lines of stdout and stderr so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits for the first line that holds `text`.
    pub fn wait_for_line(&self, text: &str) -> String {
        let started = Instant::now();
        loop {
            let ended = self.readers.iter().all(JoinHandle::is_finished);
            let log = self.log();
            if let Some(line) = log.lines().find(|line| line.contains(text)) {
                return line.to_owned();
            }
            assert!(!ended && started.elapsed() < PATIENCE, "the process never printed `{text}`:\n{log}");
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits until a node listens, and gives its `http` or `grpc` address.
    pub fn address(&self, protocol: &str) -> String {
        let line = self.wait_for_line("grpc=");
        let address = line.split_whitespace().find_map(|word| word.strip_prefix(protocol)?.strip_prefix('='));
        address.unwrap_or_else(|| panic!("no {protocol} address in `{line}`")).to_owned()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        // Both calls fail only when the process has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        let sent = Command::new("sh").arg("-c").arg(format!("kill -TERM {}", self.child.id())).status();
        assert!(sent.unwrap().success());
        let started = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                self.readers.drain(..).for_each(|reader| reader.join().unwrap());
                return status;
            }
            assert!(started.elapsed() < PATIENCE, "the process outlived SIGTERM:\n{}", self.log());
            thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- output of shardfold ---\n{}", self.log());
        }
    }
}

/// Keeps reading, so that the process never blocks on a full pipe.
fn drain(pipe: impl Read + Send + 'static, log: &Arc<Mutex<String>>) -> JoinHandle<()> {
    let log = Arc::clone(log);
    thread::spawn(move || {
        for line in BufReader::new(pipe).lines().map_while(Result::ok) {
            log.lock().unwrap().extend([line.as_str(), "\n"]);
        }
    })
}
