//! What a running node has on disk. Files that vanish meanwhile are left out.

use std::fs;
use std::path::{Path, PathBuf};

/// Leaves out a node's `reserve`, whose size is fixed.
pub fn bytes_under(path: &Path) -> u64 {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => entries(path).map(|entry| bytes_under(&entry)).sum(),
        Ok(found) if !path.ends_with("reserve") => found.len(),
        _ => 0,
    }
}

pub fn shard_folders(data: &Path) -> usize {
    entries(&data.join("indices")).flat_map(|index| entries(&index)).count()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
