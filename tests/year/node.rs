//! A real node whose clocks the test moves, through libfaketime. Its timers see the time pass too.

use std::ops::Deref;
use std::path::PathBuf;
use std::{fs, str};

use shardfold_model::date::now_millis;
use tempfile::TempDir;

use crate::support::{Client, Process, command, require, shardfold};

pub struct TimedNode {
    running: Option<(Process, Client)>,
    library: String,
    folder: TempDir,
}

impl TimedNode {
    /// It does not run yet. Without `faketime` the test is skipped, and should return.
    pub fn new() -> Option<Self> {
        require("faketime").then(|| {
            let printed = command("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output().unwrap();
            let library = str::from_utf8(&printed.stdout).unwrap().trim().to_owned();
            Self { running: None, library, folder: TempDir::new().unwrap() }
        })
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// The clock runs on from there. Give only times that are later than its last, and than the real one.
    pub fn set_time(&mut self, millis: i64) {
        let draft = self.folder.path().join("offset.new");
        fs::write(&draft, format!("+{}\n", (millis - now_millis()) / 1000)).unwrap();
        fs::rename(draft, self.offset_file()).unwrap();
        if let Some((_, client)) = &mut self.running {
            // To the node, the old connection has now been idle for long.
            *client = Client::new(client.url());
        }
    }

    pub fn ensure_running(&mut self) {
        if self.running.is_none() {
            let mut serve = shardfold();
            serve.args(["serve", "--http=127.0.0.1:0", "--grpc=127.0.0.1:0", "--data"]).arg(self.data());
            serve.env("LD_PRELOAD", &self.library).env("FAKETIME_TIMESTAMP_FILE", self.offset_file());
            let process =
                Process::spawn(serve.envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "0")]));
            let client = Client::new(&process.address("http"));
            self.running = Some((process, client));
        }
    }

    pub fn terminate(&mut self) {
        assert!(self.running.as_mut().unwrap().0.terminate().success());
        self.kill();
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let Some((process, _)) = self.running.take() else { return };
        let id = process.id();
        drop(process);
        // The library removes these only at an orderly exit, and they would stop a later process with this id.
        for file in [format!("/dev/shm/faketime_shm_{id}"), format!("/dev/shm/sem.faketime_sem_{id}")] {
            _ = fs::remove_file(file);
        }
    }

    fn offset_file(&self) -> PathBuf {
        self.folder.path().join("offset")
    }
}

impl Deref for TimedNode {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.running.as_ref().expect("the node runs").1
    }
}

impl Drop for TimedNode {
    fn drop(&mut self) {
        self.kill();
    }
}
