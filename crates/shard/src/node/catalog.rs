//! Which copies the node has, and where their folders are.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use shardfold_cluster::INDICES_FOLDER;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::ShardKey;

use crate::copy::{Hosted, ShardCopy};
use crate::disk::{create_root_folder, remove_folder, storage_error, sync_folder};

pub(crate) const LOCK_FILE: &str = "node.lock";

pub(super) struct Catalog {
    indices: PathBuf,
    entries: RwLock<Entries>,
    /// Held while an index is deleted.
    deleting: Mutex<()>,
    /// The folder's own outlasts a deleted lock file, and only the file's reaches other hosts over NFS.
    locks: [File; 2],
}

#[derive(Default)]
struct Entries {
    copies: HashMap<String, HashMap<u32, Arc<ShardCopy>>>,
    /// So that a call which was delayed past a deletion does not bring the folder back.
    deleted: HashSet<String>,
    is_closed: bool,
}

impl Catalog {
    pub fn open(folder: &Path) -> Result<Self> {
        let indices = std::path::absolute(folder)?.join(INDICES_FOLDER);
        let unusable = |error| storage_error(format!("cannot use [{}] for data: {error}", folder.display()));
        create_root_folder(&indices).map_err(unusable)?;
        let locks = [File::open(folder).map_err(unusable)?, File::create(folder.join(LOCK_FILE)).map_err(unusable)?];
        locks.iter().try_for_each(File::try_lock).map_err(|error| match error {
            TryLockError::WouldBlock => unusable(io::Error::other("another process has it open; stop that one first")),
            TryLockError::Error(error) => unusable(error),
        })?;
        Ok(Self { indices, entries: RwLock::default(), deleting: Mutex::default(), locks })
    }

    pub fn find(&self, uuid: &str, number: u32) -> Option<Arc<ShardCopy>> {
        self.entries.read().copies.get(uuid)?.get(&number).cloned()
    }

    /// Calls `make` with the shard's folder, unless the copy is known.
    pub fn find_or_add(&self, key: &ShardKey, make: impl FnOnce(PathBuf) -> Arc<ShardCopy>) -> Result<Arc<ShardCopy>> {
        let folder = self.shard_folder(key)?;
        let mut entries = self.entries.write();
        entries.check(key)?;
        Ok(entries
            .copies
            .entry(key.uuid.clone())
            .or_default()
            .entry(key.number)
            .or_insert_with(|| make(folder))
            .clone())
    }

    /// What `pick` makes of each copy.
    pub fn collect<T>(&self, pick: impl FnMut(&Arc<ShardCopy>) -> Option<T>) -> Vec<T> {
        self.entries.read().copies.values().flat_map(HashMap::values).filter_map(pick).collect()
    }

    /// Fails if the index is deleted, or the node is stopping.
    pub fn shard_folder(&self, key: &ShardKey) -> Result<PathBuf> {
        self.entries.read().check(key)?;
        Ok(self.folder(&key.uuid)?.join(key.number.to_string()))
    }

    /// Blocks.
    pub fn stored_shards(&self) -> HashSet<(String, u32)> {
        stored_shards(&self.indices)
    }

    /// Blocks.
    pub fn delete_index(&self, uuid: &str) -> Result<()> {
        let (folder, _deleting) = (self.folder(uuid)?, self.deleting.lock());
        let copies = {
            let mut entries = self.entries.write();
            entries.check_open()?;
            entries.deleted.insert(uuid.into());
            entries.copies.remove(uuid).unwrap_or_default()
        };
        copies.values().filter_map(|copy| copy.retire(not_found(&copy.key))).for_each(|hosted| hosted.shard.stop());
        remove_folder(&folder)?;
        // The tombstone goes next, and nothing would remove files that came back.
        Ok(sync_folder(&self.indices)?)
    }

    /// Refuses later calls, and hands over the shards that are open. Blocks.
    pub fn close(&self) -> Vec<Arc<Hosted>> {
        let copies = {
            let mut entries = self.entries.write();
            entries.is_closed = true;
            std::mem::take(&mut entries.copies)
        };
        copies.values().flat_map(HashMap::values).filter_map(|copy| copy.retire(stopping())).collect()
    }

    /// Lets another process use the folder.
    pub fn unlock(&self) -> Result<()> {
        Ok(self.locks.iter().try_for_each(File::unlock)?)
    }

    fn folder(&self, uuid: &str) -> Result<PathBuf> {
        if !is_uuid(uuid) {
            return Err(Error::illegal_argument(format!("[{uuid}] is not the uuid of an index")));
        }
        Ok(self.indices.join(uuid))
    }
}

impl Entries {
    fn check(&self, key: &ShardKey) -> Result<()> {
        if self.deleted.contains(&key.uuid) { Err(not_found(key)) } else { self.check_open() }
    }

    fn check_open(&self) -> Result<()> {
        if self.is_closed { Err(stopping()) } else { Ok(()) }
    }
}

/// The uuids and numbers of the shards that have a folder, whole or not.
pub(crate) fn stored_shards(indices: &Path) -> HashSet<(String, u32)> {
    let folders = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    let stem = |path: &Path| Some(path.file_stem()?.to_str()?.to_owned());
    let shards = folders(indices).flat_map(|index| folders(&index));
    shards.filter_map(|shard| Some((stem(shard.parent()?)?, stem(&shard)?.parse().ok()?))).collect()
}

fn not_found(ShardKey { index, .. }: &ShardKey) -> Error {
    Error::new(ErrorKind::IndexNotFound, format!("no such index [{index}]")).in_index(index)
}

fn stopping() -> Error {
    Error::new(ErrorKind::ShardUnavailable, "the node is stopping")
}

/// A uuid names a folder, and may come from another node.
fn is_uuid(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}
