//! Which shards the node has, and where their folders are.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::ShardId;

use super::hosted::Hosted;
use crate::disk::{create_folder, storage_error};

pub(super) struct Catalog {
    indices: PathBuf,
    entries: RwLock<Entries>,
    lock: File,
}

#[derive(Default)]
struct Entries {
    slots: HashMap<String, HashMap<u32, Arc<Slot>>>,
    /// So that a call which was delayed past a deletion does not bring the folder back.
    deleted: HashSet<String>,
    is_closed: bool,
}

/// The place of a shard, which is opened at most once.
#[derive(Default)]
pub(super) struct Slot {
    shard: OnceLock<Arc<Hosted>>,
    /// Held while the shard is being opened.
    is_retired: Mutex<bool>,
}

impl Catalog {
    pub fn open(folder: &Path) -> Result<Self> {
        let indices = std::path::absolute(folder)?.join("indices");
        let unusable = |error| storage_error(format!("cannot use [{}] for data: {error}", folder.display()));
        create_folder(&indices).map_err(unusable)?;
        let lock = File::create(folder.join("node.lock")).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => unusable(io::Error::other("another process has it open; stop that one first")),
            TryLockError::Error(error) => unusable(error),
        })?;
        Ok(Self { indices, entries: RwLock::default(), lock })
    }

    pub fn find(&self, id: &ShardId) -> Option<Arc<Hosted>> {
        self.entries.read().slots.get(&id.index.uuid)?.get(&id.number)?.shard.get().cloned()
    }

    /// Calls `open` with the shard's folder, unless the shard is open. Blocks.
    pub fn find_or_open(&self, id: &ShardId, open: impl FnOnce(PathBuf) -> Result<Arc<Hosted>>) -> Result<Arc<Hosted>> {
        let folder = self.folder(&id.index.uuid)?.join(id.number.to_string());
        let slot = {
            let mut entries = self.entries.write();
            entries.check(id)?;
            entries.slots.entry(id.index.uuid.clone()).or_default().entry(id.number).or_default().clone()
        };
        let is_retired = slot.is_retired.lock();
        if *is_retired {
            self.entries.read().check(id)?;
        }
        if let Some(shard) = slot.shard.get() {
            return Ok(shard.clone());
        }
        let shard = open(folder)?;
        Ok(slot.shard.get_or_init(|| shard).clone())
    }

    pub fn open_shards(&self) -> Vec<Arc<Hosted>> {
        self.entries
            .read()
            .slots
            .values()
            .flat_map(HashMap::values)
            .filter_map(|slot| slot.shard.get().cloned())
            .collect()
    }

    /// Blocks.
    pub fn delete_index(&self, uuid: &str) -> Result<()> {
        let folder = self.folder(uuid)?;
        let slots = {
            let mut entries = self.entries.write();
            entries.check_open()?;
            entries.deleted.insert(uuid.into());
            entries.slots.remove(uuid).unwrap_or_default()
        };
        slots.values().filter_map(|slot| slot.retire()).for_each(|hosted| hosted.shard.stop());
        match fs::remove_dir_all(folder) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Refuses later calls, and hands over the shards that are open. Blocks.
    pub fn close(&self) -> Vec<Arc<Hosted>> {
        let slots = {
            let mut entries = self.entries.write();
            entries.is_closed = true;
            std::mem::take(&mut entries.slots)
        };
        slots.values().flat_map(HashMap::values).filter_map(|slot| slot.retire()).collect()
    }

    /// Lets another process use the folder.
    pub fn unlock(&self) -> Result<()> {
        Ok(self.lock.unlock()?)
    }

    fn folder(&self, uuid: &str) -> Result<PathBuf> {
        if !is_uuid(uuid) {
            return Err(Error::illegal_argument(format!("[{uuid}] is not the uuid of an index")));
        }
        Ok(self.indices.join(uuid))
    }
}

impl Entries {
    fn check(&self, id: &ShardId) -> Result<()> {
        if self.deleted.contains(&id.index.uuid) {
            let name = &id.index.name;
            return Err(Error::new(ErrorKind::IndexNotFound, format!("no such index [{name}]")).in_index(name));
        }
        self.check_open()
    }

    fn check_open(&self) -> Result<()> {
        if self.is_closed { Err(Error::new(ErrorKind::ShardUnavailable, "the node is stopping")) } else { Ok(()) }
    }
}

impl Slot {
    fn retire(&self) -> Option<Arc<Hosted>> {
        *self.is_retired.lock() = true;
        self.shard.get().cloned()
    }
}

/// A uuid names a folder, and may come from another node.
fn is_uuid(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}
