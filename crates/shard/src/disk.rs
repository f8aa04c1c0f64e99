//! What every stored file shares: a format version, a checksum, and the syncs that make it durable.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use shardfold_model::{Error, ErrorKind, Result};

/// A kind of file, and the only version of it that this build reads and writes.
pub(crate) struct Format {
    pub magic: [u8; 4],
    pub version: u32,
}

/// For `map_err` on tantivy's errors.
pub fn storage_error(error: impl Display) -> Error {
    Error::new(ErrorKind::Storage, error.to_string())
}

pub(crate) fn corrupt(path: &Path, problem: impl Display) -> Error {
    let advice = "if no replica takes its place, restore its index from a backup, or delete it";
    Error::new(ErrorKind::Corrupt, format!("[{}] is damaged: {problem}; {advice}", path.display()))
}

/// For a file that must exist. Running out of memory or of file handles is no damage.
pub(crate) fn unreadable(path: &Path, error: io::Error) -> Error {
    const EIO: i32 = 5;
    match error.kind() {
        io::ErrorKind::NotFound => corrupt(path, "it is missing"),
        io::ErrorKind::UnexpectedEof => corrupt(path, "it is too short"),
        _ if error.raw_os_error() == Some(EIO) => corrupt(path, error),
        _ => storage_error(format!("cannot read [{}]: {error}", path.display())),
    }
}

impl Format {
    /// The magic, the version, `content`, and a checksum of them all.
    pub fn seal(&self, content: &impl Serialize) -> Result<Vec<u8>> {
        let header = [self.magic, self.version.to_le_bytes()].concat();
        let mut bytes = postcard::to_extend(content, header).map_err(storage_error)?;
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes)
    }

    pub fn unseal<T: DeserializeOwned>(&self, path: &Path, bytes: &[u8]) -> Result<T> {
        let (version, content) = bytes
            .split_last_chunk()
            .filter(|(sealed, checksum)| crc32fast::hash(sealed) == u32::from_le_bytes(**checksum))
            .and_then(|(sealed, _)| sealed.strip_prefix(&self.magic)?.split_first_chunk())
            .ok_or_else(|| corrupt(path, "its checksum does not match"))?;
        let version = u32::from_le_bytes(*version);
        if version != self.version {
            let (path, known) = (path.display(), self.version);
            return Err(storage_error(format!(
                "[{path}] has format version {version}, and this build reads version {known}; run the build that wrote it"
            )));
        }
        postcard::from_bytes(content).map_err(|error| corrupt(path, error))
    }
}

/// After a crash, the file has its old content or its new one.
pub(crate) fn replace_file(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let draft = folder.join(name).with_extension("draft");
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(draft, folder.join(name))?;
    sync_folder(folder)
}

/// Makes the names inside `folder` durable.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Creates `folder` if it is missing, and makes its entries and the whole path to it durable. That a folder exists
/// proves nothing: whoever made it may have been killed before the sync, or seen that fail.
pub fn create_root_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let folder = folder.canonicalize()?;
    let device = folder.metadata()?.dev();
    let on_device = folder.ancestors().take_while(|path| path.metadata().is_ok_and(|found| found.dev() == device));
    on_device.map(sync_folder).try_for_each(|synced| match synced {
        // A folder that this user cannot read was set up by another.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        synced => synced,
    })
}

/// Likewise for the path to a shard's folder, of which all but the index's folder is durable already.
pub(crate) fn create_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(2).try_for_each(sync_folder)
}

/// Removes `folder` with all that it holds, if it exists.
pub(crate) fn remove_folder(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).or_else(allow_missing)
}

/// For `or_else` on a removal.
pub(crate) fn allow_missing(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}

/// The files of `folder` with this extension, in the order of their names.
pub(crate) fn files_in(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|other| other == extension));
    paths.sort();
    Ok(paths)
}
