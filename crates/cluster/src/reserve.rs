//! Disk space that is set aside so that a full disk can be emptied: deleting an index first writes the metadata, a
//! segment and its snapshots.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use fs4::FileExt;
use parking_lot::Mutex;
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, ErrorKind, Result};

use crate::MetadataStore;

const FILE_NAME: &str = "reserve";
const BYTES_FOR_METADATA: u64 = 4 << 20;
const BYTES_FOR_SYSTEM_INDICES: u64 = 64 << 20;
/// On a tiny disk, the reserve takes at most one part in this many.
const DISK_PARTS: u64 = 10;
const CHECK_PAUSE: Duration = Duration::from_millis(250);

/// A preallocated file without content.
pub struct DiskReserve {
    directory: PathBuf,
    /// What the file should hold. Locked while it is made or removed.
    size: Mutex<u64>,
    is_given_up: AtomicBool,
}

impl DiskReserve {
    /// Holds no space until a control plane keeps it.
    pub fn new(directory: &Path) -> Arc<Self> {
        Arc::new(Self { directory: directory.to_owned(), size: BYTES_FOR_METADATA.into(), is_given_up: false.into() })
    }

    /// Call before documents are added to `index`. While the reserve is given up, only system indices take any.
    pub fn admit(&self, index: &IndexDefinition) -> Result<()> {
        self.make_room(index);
        if index.is_system() || !self.is_given_up() {
            return Ok(());
        }
        let reason = "a node's disk is full, and what is left is reserved; delete indices or add space, then retry";
        Err(Error::new(ErrorKind::DiskFull, reason).in_index(&index.name))
    }

    /// Call before any file of `index` is written. Gives up the reserve if that is essential and the disk nearly full.
    pub fn make_room(&self, index: &IndexDefinition) {
        let is_essential = index.is_system() || index.is_deleting;
        if is_essential && fs4::available_space(&self.directory).is_ok_and(|free| free < *self.size.lock()) {
            self.give_up();
        }
    }

    /// Work that can wait, such as a merge, should while this holds.
    pub fn is_given_up(&self) -> bool {
        self.is_given_up.load(SeqCst)
    }

    pub(crate) fn give_up(&self) {
        let _size = self.size.lock();
        if !self.is_given_up.swap(true, SeqCst) {
            tracing::warn!("the disk is full: giving up the reserve, and refusing writes until there is room");
            // If it was never made, the write that needs the room reports the full disk.
            _ = fs::remove_file(self.directory.join(FILE_NAME));
        }
    }

    /// Makes the file whenever it is missing or too small and there is room.
    pub(crate) async fn keep(self: Arc<Self>, metadata: MetadataStore) {
        let mut made = None;
        loop {
            let has_system = metadata.snapshot().indices.values().any(|index| index.definition.is_system());
            let wanted = if has_system { BYTES_FOR_SYSTEM_INDICES } else { BYTES_FOR_METADATA };
            if made != Some(wanted) || self.is_given_up() {
                let this = self.clone();
                match tokio::task::spawn_blocking(move || this.make(wanted)).await.unwrap_or(Ok(false)) {
                    Ok(is_made) => made = is_made.then_some(wanted),
                    Err(error) if error.kind() == io::ErrorKind::StorageFull => made = None,
                    Err(error) => {
                        tracing::warn!(%error, "cannot reserve disk space, so a full disk may block deletions");
                        made = Some(wanted);
                    }
                }
            }
            tokio::time::sleep(CHECK_PAUSE).await;
        }
    }

    /// Whether there was room.
    fn make(&self, wanted: u64) -> io::Result<bool> {
        let mut size = self.size.lock();
        let (disk, path) = (fs4::statvfs(&self.directory)?, self.directory.join(FILE_NAME));
        *size = wanted.min(disk.total_space() / DISK_PARTS);
        let held = fs::metadata(&path).map_or(0, |file| file.len());
        // More than `make_room` asks for must be left over, or the next essential write would give it up again.
        if disk.available_space() + held < *size * 5 / 2 {
            // An earlier process may have given it up, and other writes must go on leaving that room alone.
            if held == 0 && !self.is_given_up.swap(true, SeqCst) {
                tracing::warn!("the disk has no room for the reserve: refusing writes until it has");
            }
            return Ok(false);
        }
        if self.is_given_up.swap(false, SeqCst) {
            tracing::info!("the disk has room again");
        }
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        file.allocate(*size)?;
        file.set_len(*size).map(|()| true)
    }
}
