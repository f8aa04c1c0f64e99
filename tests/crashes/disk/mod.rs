//! A file system that can fail calls and lose power. The node reaches it through the kernel, as any other.

mod fuse;
mod tree;

use std::path::Path;
use std::sync::Arc;

use fuser::{BackgroundSession, Config};
use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::support::{isolated, require_device};
use tree::Tree;

/// Enough that one slow sync does not hold up the others.
const THREADS: usize = 4;

/// Unmounted when dropped.
pub struct Disk {
    state: Arc<Mutex<State>>,
    session: Option<BackgroundSession>,
    folder: Box<Path>,
}

/// A `Write`, which is also the making of a file or a folder, fails with `ENOSPC`, and the others with `EIO`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Call {
    Write,
    Truncate,
    Rename,
    Remove,
    SyncFile,
    SyncFolder,
}

/// Is given a path from the disk's root, such as `/data/reserve`.
type Fails = Box<dyn FnMut(Call, &str) -> bool + Send>;

struct State {
    tree: Tree,
    rng: StdRng,
    fails: Fails,
    failures: usize,
    is_failed_sync_written: bool,
    is_frozen: bool,
}

/// Runs `test` where it may mount a [`Disk`].
pub fn with_mounts(test: impl FnOnce()) {
    if require_device("/dev/fuse") {
        isolated(test);
    }
}

impl Disk {
    pub fn mount(folder: &Path, seed: u64) -> Self {
        let state = State {
            tree: Tree::new(),
            rng: StdRng::seed_from_u64(seed),
            fails: Box::new(|_, _| false),
            failures: 0,
            is_failed_sync_written: false,
            is_frozen: false,
        };
        let mut disk = Self { state: Arc::new(Mutex::new(state)), session: None, folder: folder.into() };
        disk.attach();
        disk
    }

    pub fn fail_when(&self, fails: impl FnMut(Call, &str) -> bool + Send + 'static) {
        self.state.lock().fails = Box::new(fails);
    }

    pub fn heal(&self) {
        self.fail_when(|_, _| false);
    }

    /// Whether a sync that fails has written its blocks all the same.
    pub fn let_failed_syncs_write(&self, is_written: bool) {
        self.state.lock().is_failed_sync_written = is_written;
    }

    /// How many calls it was told to fail so far.
    pub fn failures(&self) -> usize {
        self.state.lock().failures
    }

    /// Nothing changes while `kill` runs, not even through calls that had begun. The disk is healthy afterwards.
    pub fn frozen(&self, kill: impl FnOnce()) {
        self.state.lock().is_frozen = true;
        kill();
        self.heal();
        self.state.lock().is_frozen = false;
    }

    /// Keeps each part of what was not synced with the chance `luck`. Nothing may be using the disk.
    pub fn lose_power(&mut self, luck: f64) {
        // Unmounting empties the kernel's caches.
        self.session.take().unwrap().umount_and_join().unwrap();
        {
            let State { tree, rng, .. } = &mut *self.state.lock();
            tree.lose_power(luck, rng);
        }
        self.attach();
    }

    fn attach(&mut self) {
        let mut config = Config::default();
        config.n_threads = Some(THREADS);
        self.session = Some(fuser::spawn_mount(fuse::Driver(self.state.clone()), &self.folder, &config).unwrap());
    }
}
