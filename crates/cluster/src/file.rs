//! A single node's metadata: one JSON file, replaced atomically.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use shardfold_model::{Error, ErrorKind, Result};
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64;

use crate::store::Backend;
use crate::{DiskReserve, Metadata, note_damage};

pub(crate) const METADATA_FILE: &str = "metadata.json";

/// The version of all that is kept as JSON: the metadata and its definitions, in a file or in etcd, a node's identity,
/// and the documents of system indices, which no node reads without the metadata.
pub const METADATA_FORMAT: u32 = 3;

const SAVE_PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(10))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();

pub(crate) struct MetadataFile {
    path: PathBuf,
    reserve: Arc<DiskReserve>,
    current: watch::Sender<Arc<Metadata>>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    /// XXH3-64 of the content's text, in hexadecimal.
    checksum: String,
    #[serde(borrow)]
    content: &'a RawValue,
}

/// What any format has.
#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

impl MetadataFile {
    pub fn new(path: PathBuf, metadata: Metadata, reserve: Arc<DiskReserve>) -> Self {
        Self { path, reserve, current: watch::Sender::new(Arc::new(metadata)) }
    }

    /// After the outer error the file is as it was. After the inner one it is replaced, but perhaps not durably.
    async fn save(&self, metadata: &Arc<Metadata>) -> Result<Result<()>> {
        let (path, reserve, metadata) = (self.path.clone(), self.reserve.clone(), metadata.clone());
        let saved = tokio::task::spawn_blocking(move || {
            match put_in_place(&path, &*metadata) {
                Err(error) if error.kind == ErrorKind::DiskFull => {
                    reserve.give_up();
                    put_in_place(&path, &*metadata)?;
                }
                placed => placed?,
            }
            Ok(sync_name(&path))
        });
        saved.await.map_err(|error| Error::internal(error.to_string()))?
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
        let Some(next) = next.map(Arc::new) else { return Ok(()) };
        let (mut synced, mut pauses) = (self.save(&next).await?, SAVE_PAUSES.build());
        // A restart may now find either version. Refusing the change would let the node go on as if it had not been
        // made, and acknowledge writes to an index that the file says is deleted.
        while let Err(error) = synced {
            tracing::error!(%error, "cannot make the metadata durable; changes to it wait until the disk works");
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
            synced = self.save(&next).await.flatten();
        }
        self.current.send_replace(next);
        Ok(())
    }
}

pub(crate) fn read<C: DeserializeOwned>(path: &Path) -> Result<Option<C>> {
    match fs::read(path) {
        Ok(bytes) => decode(&bytes)
            .map(Some)
            .map_err(|error| Error { reason: format!("cannot read [{}]: {error}", path.display()), ..error }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::new(ErrorKind::Storage, format!("cannot read [{}]: {error}", path.display()))),
    }
}

pub(crate) fn read_existing<C: DeserializeOwned>(path: &Path) -> Result<C> {
    read(path)?.ok_or_else(|| Error::new(ErrorKind::Corrupt, format!("[{}] is missing", path.display())))
}

/// Writes the file again if it cannot be read.
pub(crate) fn mend(path: &Path, content: &impl Serialize) -> Result<()> {
    let Err(damage) = read_existing::<IgnoredAny>(path) else { return Ok(()) };
    note_damage(&damage);
    replace(path, content).inspect(|()| tracing::info!(file = %path.display(), "wrote a file again, and lost nothing"))
}

pub(crate) fn replace(path: &Path, content: &impl Serialize) -> Result<()> {
    put_in_place(path, content).and_then(|()| sync_name(path))
}

fn put_in_place(path: &Path, content: &impl Serialize) -> Result<()> {
    let bytes = encode(content)?;
    let draft = path.with_added_extension("new");
    // Only for the owner, since the metadata has the hashes of passwords.
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(&bytes)?;
    file.sync_all()?;
    Ok(fs::rename(draft, path)?)
}

fn sync_name(path: &Path) -> Result<()> {
    Ok(File::open(path.with_file_name("."))?.sync_all()?)
}

/// JSON with a format version and a checksum.
pub(crate) fn encode(content: &impl Serialize) -> Result<Vec<u8>> {
    let content = &*serde_json::value::to_raw_value(content)?;
    let bytes = serde_json::to_vec(&Envelope { format: METADATA_FORMAT, checksum: checksum_of(content), content })?;
    // JSON from a request lies deeper here than it did there, and could pass the parser's limit when it is read back.
    match serde_json::from_slice::<serde_json::Value>(&bytes) {
        Ok(_) => Ok(bytes),
        Err(_) => Err(Error::illegal_argument("the definition is nested too deeply to store; flatten it")),
    }
}

pub(crate) fn decode<C: DeserializeOwned>(bytes: &[u8]) -> Result<C> {
    let damaged = |why: &dyn std::fmt::Display| Error::new(ErrorKind::Corrupt, format!("it is damaged: {why}"));
    let Versioned { format } = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
    if format != METADATA_FORMAT {
        return Err(Error::illegal_argument(format!(
            "it has format version {format}, and this build reads version {METADATA_FORMAT}; run the build that wrote it"
        )));
    }
    let Envelope { checksum, content, .. } = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
    if checksum != checksum_of(content) {
        return Err(damaged(&"its checksum does not match"));
    }
    Ok(serde_json::from_str(content.get())?)
}

fn checksum_of(content: &RawValue) -> String {
    format!("{:016x}", xxh3_64(content.get().as_bytes()))
}
