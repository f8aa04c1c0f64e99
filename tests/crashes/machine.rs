//! One node with its data and its backups on one disk.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;

use tempfile::TempDir;

use super::disk::Disk;
use crate::support::{Client, Process, spawn_server};

/// Takes requests through its [`Client`]. Its parts are dropped in this order.
pub struct Machine {
    process: Option<Process>,
    client: Option<Client>,
    disk: Option<Disk>,
    root: TempDir,
}

impl Machine {
    pub fn on_real_disk() -> Self {
        Self::new(TempDir::new().unwrap(), None)
    }

    pub fn on_simulated_disk(seed: u64) -> Self {
        let root = TempDir::new().unwrap();
        let disk = Disk::mount(root.path(), seed);
        Self::new(root, Some(disk))
    }

    pub fn disk(&self) -> &Disk {
        self.disk.as_ref().expect("the disk is simulated")
    }

    pub fn data(&self) -> PathBuf {
        self.root.path().join("data")
    }

    /// Does not wait for the node to recover.
    pub fn launch(&mut self) {
        let backups = self.root.path().join("backups");
        fs::create_dir_all(&backups).unwrap();
        self.process = Some(spawn_server(&self.data(), &["--repo-path".into(), backups.display().to_string()]));
    }

    pub fn start(&mut self) {
        self.launch();
        self.client = Some(Client::new(&self.process().address("http")));
    }

    pub fn log(&self) -> String {
        self.process().log()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        assert_eq!(self.process().exit_status(), None, "the node ended by itself");
        let process = self.process.as_mut().unwrap();
        match &self.disk {
            Some(disk) => disk.frozen(|| process.kill()),
            None => process.kill(),
        }
    }

    /// For a node that was killed. See [`Disk::lose_power`].
    pub fn lose_power(&mut self, luck: f64) {
        self.disk.as_mut().expect("the disk is simulated").lose_power(luck);
    }

    pub fn restart_after_power_loss(&mut self, luck: f64) {
        self.kill();
        self.lose_power(luck);
        self.start();
    }

    fn new(root: TempDir, disk: Option<Disk>) -> Self {
        let mut machine = Self { process: None, client: None, disk, root };
        machine.start();
        machine
    }

    fn process(&self) -> &Process {
        self.process.as_ref().unwrap()
    }
}

impl Deref for Machine {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.client.as_ref().unwrap()
    }
}
