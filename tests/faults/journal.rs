//! What was done to the cluster and what went wrong, in `faults.log` beside the nodes' logs.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use jiff::Timestamp;
use serde_json::Value;

use crate::support::Client;

const SHOWN_VIOLATIONS: usize = 10;

pub struct Journal {
    file: File,
    violations: Mutex<Vec<String>>,
}

/// Reads like the times in the nodes' logs, but never steps back.
pub fn now() -> Timestamp {
    static START: LazyLock<(Timestamp, Instant)> = LazyLock::new(|| (Timestamp::now(), Instant::now()));
    START.0 + START.1.elapsed()
}

impl Journal {
    pub fn create(folder: &Path) -> Self {
        Self { file: File::create(folder.join("faults.log")).unwrap(), violations: Mutex::default() }
    }

    pub fn note(&self, line: &str) {
        (&self.file).write_all(format!("{} {line}\n", now()).as_bytes()).unwrap();
    }

    pub fn violation(&self, line: String) {
        self.note(&format!("VIOLATION: {line}"));
        self.violations.lock().unwrap().push(line);
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        let violations = self.violations.lock().unwrap().clone();
        let first = violations[..violations.len().min(SHOWN_VIOLATIONS)].join("\n");
        assert!(violations.is_empty(), "faults.log lists {} violations, first:\n{first}", violations.len());
    }

    /// The status and body of an answer that settles the request. `None` means that it may or may not take effect.
    pub fn ask(&self, client: &Client, method: &str, path: &str, body: &str) -> Option<(u16, Value)> {
        let response = client.try_request(method, path, body).ok()?;
        let request = format!("{method} {}{path}", client.url());
        self.is_settled(&request, response.status, &response.body).then_some((response.status, response.body))
    }

    /// Faults excuse an unavailable service, and no other error.
    pub fn is_settled(&self, request: &str, status: u16, answer: &Value) -> bool {
        match status {
            200 | 201 | 409 => return true,
            404 if answer["error"].is_null() => return true,
            429 | 503 | 504 => self.note(&format!("{request} gave {status}: {}", answer["error"]["reason"])),
            _ => self.violation(format!("{request} gave {status}: {answer}")),
        }
        false
    }
}
