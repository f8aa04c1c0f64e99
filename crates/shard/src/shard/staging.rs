//! Files on their way to becoming a copy. They wait in a folder beside the shard's, and replace it in one step.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, Result};
use shardfold_wire::CommitFile;

use super::export::describe;
use super::manifest::Manifest;
use crate::disk::{corrupt, create_folder, files_in, remove_folder, sync_folder};

/// Its methods block.
pub(crate) struct Staging {
    pub folder: PathBuf,
    shard: PathBuf,
}

impl Staging {
    pub fn beside(shard: &Path) -> Self {
        Self { folder: shard.with_extension("incoming"), shard: shard.into() }
    }

    /// Keeps what an interrupted transfer or the present copy has of `wanted`, and returns the rest.
    pub fn prepare(&self, wanted: &[CommitFile]) -> Result<Vec<CommitFile>> {
        create_folder(&self.folder)?;
        let mut lacking = wanted.to_vec();
        let mut claim = |path: &Path, is_named: bool| -> Result<Option<CommitFile>> {
            let bytes = fs::metadata(path)?.len();
            let fits = |file: &CommitFile| file.bytes == bytes && (!is_named || path.ends_with(&file.name));
            let checksum = lacking.iter().any(fits).then(|| describe(path)).transpose()?.map(|found| found.checksum);
            Ok(lacking.extract_if(.., |file| fits(file) && Some(file.checksum) == checksum).next())
        };
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if claim(&path, true)?.is_none() {
                fs::remove_file(path)?;
            }
        }
        let mut unlinked = Vec::new();
        // The present copy may be missing or unreadable, or merging its files away.
        for path in files_in(&self.shard, "segment").unwrap_or_default() {
            if let Ok(Some(file)) = claim(&path, false)
                && fs::hard_link(&path, self.path(&file.name)?).is_err()
            {
                unlinked.push(file);
            }
        }
        lacking.extend(unlinked);
        Ok(lacking)
    }

    pub fn write(&self, name: &str, offset: u64, data: &[u8]) -> Result<()> {
        let mut file = File::options().write(true).create(true).truncate(false).open(self.path(name)?)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(file.write_all(data)?)
    }

    /// Checks the files, and makes a durable shard of them. `definition` replaces the one in the manifest.
    pub fn complete(&self, manifest: &[u8], files: &[CommitFile], definition: &Arc<IndexDefinition>) -> Result<()> {
        for file in files {
            let path = self.path(&file.name)?;
            if describe(&path)? != *file {
                return Err(corrupt(&path, "it arrived with another size or checksum"));
            }
            // After a failed sync the file still reads well and syncs again, so the next transfer must not keep it.
            File::open(&path)?.sync_all().inspect_err(|_| drop(fs::remove_file(&path)))?;
        }
        Manifest::install(&self.folder, manifest, definition)
    }

    /// Nothing may be using the shard's folder.
    pub fn replace_shard(&self) -> Result<()> {
        Manifest::remove_shard(&self.shard)?;
        fs::rename(&self.folder, &self.shard)?;
        Ok(self.shard.parent().map_or(Ok(()), sync_folder)?)
    }

    pub fn clear(&self) -> Result<()> {
        Ok(remove_folder(&self.folder)?)
    }

    /// Removes the shard too. Nothing may be using it.
    pub fn remove_shard(&self) -> Result<()> {
        self.clear()?;
        Manifest::remove_shard(&self.shard)
    }

    /// The name comes from another node or from a backup.
    fn path(&self, name: &str) -> Result<PathBuf> {
        match name.split_once('.') {
            Some((stem, "segment" | "log")) if stem.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Ok(self.folder.join(name))
            }
            _ => Err(Error::illegal_argument(format!("[{name}] is not the name of a shard's file"))),
        }
    }
}
