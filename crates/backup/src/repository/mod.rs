//! The stored form of a repository.
//!
//! ```text
//! catalog/GENERATION        which snapshots exist; the highest generation counts
//! snapshots/UUID.progress   the summary of a snapshot that is not stored, or not yet
//! snapshots/UUID.summary    what listings show
//! snapshots/UUID.contents   what a restore needs
//! data/UUID.RANDOM          a file that the snapshot UUID copied, and later ones may share
//! probes/RANDOM             a test of the store
//! ```

mod catalog;
mod check;
mod files;
mod garbage;
mod probe;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::run_blocking;
use xxhash_rust::xxh3::xxh3_128;

use crate::location::{Permits, Registration, storage_error};
pub(crate) use catalog::{Catalog, Entry, Stage};
pub use check::check_repository;
pub(crate) use files::StoredFile;
pub use garbage::Freed;

const FORMAT_VERSION: u32 = 2;
const _: () = assert!(shardfold_cluster::METADATA_FORMAT == 3, "snapshots hold metadata, so raise their version too");
const SNAPSHOTS: &str = "snapshots";
/// Those that a snapshot depends on.
pub(crate) const FOLDERS: [&str; 3] = [catalog::FOLDER, SNAPSHOTS, files::FOLDER];

pub(crate) struct Repository {
    pub registration: Registration,
    store: Arc<dyn ObjectStore>,
}

/// One of the records that describe a snapshot.
#[derive(Clone, Copy)]
pub(crate) enum Record {
    Progress,
    Summary,
    Contents,
}

#[derive(Serialize, Deserialize)]
struct Sealed<'a> {
    format_version: u32,
    checksum: String,
    #[serde(borrow)]
    content: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned {
    format_version: u32,
}

impl Repository {
    pub async fn open(registration: Registration, permits: &Permits) -> Result<Self> {
        let permits = permits.clone();
        run_blocking(move || Ok(Self { store: registration.connect(&permits)?, registration })).await
    }

    pub fn name(&self) -> &str {
        &self.registration.name
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.registration.readonly {
            let reason = format!("the repository [{}] is read-only; register it without [readonly]", self.name());
            return Err(Error::new(ErrorKind::InvalidRepository, reason));
        }
        Ok(())
    }

    pub async fn read_record<T: DeserializeOwned>(&self, snapshot: &str, record: Record) -> Result<Option<T>> {
        self.read(&record.path(snapshot)).await
    }

    pub async fn write_record(&self, snapshot: &str, record: Record, content: &impl Serialize) -> Result<()> {
        self.store.put(&record.path(snapshot), seal(content)?.into()).await.map(drop).map_err(storage_error)
    }

    pub async fn remove_record(&self, snapshot: &str, record: Record) -> Result<bool> {
        self.remove(&record.path(snapshot)).await
    }

    async fn read<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        let bytes = match async { self.store.get(path).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            read => read.map_err(storage_error)?,
        };
        let unreadable = |error| self.damaged(path, error);
        let Versioned { format_version } = serde_json::from_slice(&bytes).map_err(unreadable)?;
        if format_version != FORMAT_VERSION {
            let name = self.name();
            return Err(storage_error(format!(
                "[{path}] in the repository [{name}] has format version {format_version}, and this build reads \
                 version {FORMAT_VERSION}; run the build that wrote it"
            )));
        }
        let Sealed { checksum, content, .. } = serde_json::from_slice(&bytes).map_err(unreadable)?;
        if checksum != hex(xxh3_128(content.get().as_bytes())) {
            return Err(self.damaged(path, "its checksum does not match"));
        }
        serde_json::from_str(content.get()).map_err(unreadable)
    }

    /// False if `path` is taken.
    async fn create(&self, path: &Path, content: &impl Serialize) -> Result<bool> {
        match self.store.put_opts(path, seal(content)?.into(), PutMode::Create.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            written => written.map(|_| true).map_err(storage_error),
        }
    }

    async fn list(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        self.store.list(Some(&folder.into())).try_collect().await.map_err(storage_error)
    }

    /// False if it was gone already.
    async fn remove(&self, path: &Path) -> Result<bool> {
        match self.store.delete(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            removed => removed.map(|()| true).map_err(storage_error),
        }
    }

    fn damaged(&self, path: &Path, problem: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Corrupt, format!("[{path}] in the repository [{}] is damaged: {problem}", self.name()))
    }
}

impl Record {
    fn path(self, snapshot: &str) -> Path {
        Path::from(SNAPSHOTS).join(format!("{snapshot}.{}", self.extension()))
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Progress => "progress",
            Self::Summary => "summary",
            Self::Contents => "contents",
        }
    }
}

fn seal(content: &impl Serialize) -> Result<Vec<u8>> {
    let content = serde_json::value::to_raw_value(content)?;
    let checksum = hex(xxh3_128(content.get().as_bytes()));
    Ok(serde_json::to_vec(&Sealed { format_version: FORMAT_VERSION, checksum, content: &content })?)
}

pub(crate) fn hex(checksum: u128) -> String {
    format!("{checksum:032x}")
}
