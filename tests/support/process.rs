//! A running process and what it prints.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex};
use std::thread;

use tempfile::{NamedTempFile, TempPath};

use super::wait_for;

/// The binary under test: this build's, or the one that `SHARDFOLD_TEST_BINARY` names.
pub static SHARDFOLD: LazyLock<String> =
    LazyLock::new(|| std::env::var("SHARDFOLD_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_shardfold").to_owned()));

pub fn shardfold() -> Command {
    command(&SHARDFOLD)
}

/// A command that is free of the settings in the developer's environment.
pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.starts_with("SHARDFOLD_") || upper.starts_with("ETCD") || upper.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    command.envs(std::env::var_os("SHARDFOLD_TEST_LOG").map(|filter| ("SHARDFOLD_LOG", filter)));
    command.env("NO_COLOR", "1").stdin(Stdio::null());
    command
}

/// Runs a line of words to its end, and panics unless it succeeds.
#[track_caller]
pub fn run(line: &str) {
    let mut words = line.split_whitespace();
    let output = Command::new(words.next().unwrap()).args(words).output().unwrap();
    assert!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
}

/// Killed when dropped.
pub struct Process {
    child: Mutex<Child>,
    log: PathBuf,
    /// Where this process's output starts in the log.
    offset: usize,
    temporary_log: Option<TempPath>,
}

impl Process {
    /// A test that fails prints the process's output.
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap().into_temp_path();
        let mut process = Self::spawn_logging_to(command, &log);
        process.temporary_log = Some(log);
        process
    }

    pub fn spawn_logging_to(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).unwrap();
        let offset = file.metadata().unwrap().len() as usize;
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().expect("the program starts");
        Self { child: Mutex::new(child), log: log.to_owned(), offset, temporary_log: None }
    }

    /// The stdout and stderr so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()[self.offset..]).into_owned()
    }

    /// Waits for the first line that holds `text`.
    pub fn wait_for_line(&self, text: &str) -> String {
        wait_for(&format!("the process to print `{text}`"), || {
            let (status, log) = (self.exit_status(), self.log());
            let line = log.split_inclusive('\n').find(|line| line.contains(text) && line.ends_with('\n'));
            assert!(line.is_some() || status.is_none(), "the process ended before it printed `{text}`:\n{log}");
            line.map(|line| line.trim_end().to_owned()).ok_or(log.clone())
        })
    }

    /// Waits until a node listens, and gives its `http` or `grpc` address.
    pub fn address(&self, protocol: &str) -> String {
        self.address_in("grpc=", protocol)
    }

    /// The address that the first line with `text` gives for `protocol`.
    pub(super) fn address_in(&self, text: &str, protocol: &str) -> String {
        let line = self.wait_for_line(text);
        let address = line.split_whitespace().find_map(|word| word.strip_prefix(protocol)?.strip_prefix('='));
        address.unwrap_or_else(|| panic!("no {protocol} address in `{line}`")).to_owned()
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let child = self.child.get_mut().unwrap();
        // Both calls fail only when the process has already ended.
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        wait_for("the process to end after SIGTERM", || self.exit_status().ok_or_else(|| self.log()))
    }

    pub(super) fn signal(&self, name: &str) {
        assert_eq!(self.exit_status(), None, "the process has ended:\n{}", self.log());
        let id = self.child.lock().unwrap().id();
        assert!(Command::new("sh").arg("-c").arg(format!("kill -{name} {id}")).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() && self.temporary_log.is_some() {
            eprintln!("--- output of the process ---\n{}", self.log());
        }
    }
}
