//! A single node's metadata: one JSON file, replaced atomically.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use shardfold_model::{Error, ErrorKind, Result};
use tokio::sync::watch;

use crate::store::Backend;
use crate::{DiskReserve, Metadata};

pub(crate) const METADATA_FILE: &str = "metadata.json";

const FORMAT: u32 = 2;

pub(crate) struct MetadataFile {
    path: PathBuf,
    reserve: Arc<DiskReserve>,
    current: watch::Sender<Arc<Metadata>>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<C> {
    format: u32,
    content: C,
}

impl MetadataFile {
    pub fn new(path: PathBuf, metadata: Metadata, reserve: Arc<DiskReserve>) -> Self {
        Self { path, reserve, current: watch::Sender::new(Arc::new(metadata)) }
    }
}

#[async_trait]
impl Backend for MetadataFile {
    fn current(&self) -> &watch::Sender<Arc<Metadata>> {
        &self.current
    }

    async fn catch_up(&self) -> Result<()> {
        Ok(())
    }

    fn is_fresher_than(&self, _: Duration) -> bool {
        true
    }

    async fn commit(&self, _: Arc<Metadata>, next: Option<Metadata>) -> Result<()> {
        let Some(next) = next else { return Ok(()) };
        let (path, reserve) = (self.path.clone(), self.reserve.clone());
        let saved = tokio::task::spawn_blocking(move || match replace(&path, &next) {
            Err(error) if error.kind == ErrorKind::DiskFull => {
                reserve.give_up();
                replace(&path, &next).map(|()| next)
            }
            outcome => outcome.map(|()| next),
        });
        self.current.send_replace(Arc::new(saved.await.map_err(|error| Error::internal(error.to_string()))??));
        Ok(())
    }
}

pub(crate) fn read<C: DeserializeOwned>(path: &Path) -> Result<Option<C>> {
    match fs::read(path) {
        Ok(bytes) => decode(&bytes)
            .map(Some)
            .map_err(|error| Error::new(ErrorKind::Corrupt, format!("cannot read {}: {error}", path.display()))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub(crate) fn replace(path: &Path, content: &impl Serialize) -> Result<()> {
    let bytes = encode(content)?;
    let draft = path.with_added_extension("new");
    // Only for the owner, since the metadata has the hashes of passwords.
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(&bytes)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    Ok(File::open(path.with_file_name("."))?.sync_all()?)
}

/// JSON with a format version.
pub(crate) fn encode(content: &impl Serialize) -> Result<Vec<u8>> {
    let bytes = serde_json::to_vec(&Envelope { format: FORMAT, content })?;
    // JSON from a request lies deeper here than it did there, and could pass the parser's limit when it is read back.
    match serde_json::from_slice::<serde_json::Value>(&bytes) {
        Ok(_) => Ok(bytes),
        Err(_) => Err(Error::illegal_argument("the definition is nested too deeply to store; flatten it")),
    }
}

pub(crate) fn decode<C: DeserializeOwned>(bytes: &[u8]) -> Result<C> {
    let Envelope::<Option<&RawValue>> { format, content } = serde_json::from_slice(bytes)?;
    match content {
        Some(content) if format == FORMAT => Ok(serde_json::from_str(content.get())?),
        _ => Err(Error::illegal_argument(format!("its format is {format}, and this build reads {FORMAT}"))),
    }
}
