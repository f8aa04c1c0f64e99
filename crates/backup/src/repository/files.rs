//! A shard's files on their way in and out, in bounded memory.

use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use shardfold_cluster::note_damage;
use shardfold_model::date::now_millis;
use shardfold_model::{ErrorKind, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use xxhash_rust::xxh3::Xxh3;

use super::{Repository, hex};
use crate::location::storage_error;
use crate::new_uuid;

pub(super) const FOLDER: &str = "data";

const PART_BYTES: u64 = 8 << 20;
const CONCURRENT_PARTS: usize = 2;
/// S3 takes 10,000.
const MAX_PARTS: u64 = 9_000;
const READ_BYTES: u64 = 1 << 20;
/// A week. Without a check, one damaged file would spoil every later snapshot that shares it.
const TRUST_MILLIS: i64 = 7 * 24 * 3600 * 1000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredFile {
    /// In the shard.
    pub name: String,
    /// In the repository, where no name is used twice.
    pub object: String,
    pub bytes: u64,
    /// XXH3-128, in hexadecimal.
    pub checksum: String,
    /// When it was stored, or last read back.
    pub checked_millis: i64,
}

impl StoredFile {
    /// Whether that snapshot copied the file, rather than share it with an earlier one.
    pub fn is_from(&self, snapshot: &str) -> bool {
        self.object.starts_with(snapshot)
    }

    pub(super) fn path(&self) -> Path {
        Path::from(FOLDER).join(self.object.as_str())
    }
}

impl Repository {
    /// Stores the first `bytes` of `source`.
    pub async fn upload(
        &self,
        snapshot: &str,
        name: &str,
        bytes: u64,
        mut source: impl AsyncRead + Unpin,
    ) -> Result<StoredFile> {
        let object = format!("{snapshot}.{}", new_uuid());
        let file =
            StoredFile { name: name.to_owned(), object, bytes, checksum: String::new(), checked_millis: now_millis() };
        let part_bytes = PART_BYTES.max(bytes / MAX_PARTS) as usize;
        let mut writer = BufWriter::with_capacity(self.store.clone(), file.path(), part_bytes)
            .with_max_concurrency(CONCURRENT_PARTS);
        let mut hasher = Box::new(Xxh3::new());
        let copied: Result<()> = async {
            for start in (0..bytes).step_by(READ_BYTES as usize) {
                let mut chunk = vec![0; READ_BYTES.min(bytes - start) as usize];
                source.read_exact(&mut chunk).await?;
                hasher.update(&chunk);
                writer.put(chunk.into()).await.map_err(storage_error)?;
            }
            writer.shutdown().await.map_err(storage_error)
        }
        .await;
        if copied.is_err() {
            // The first error says more than this one would.
            let _ = writer.abort().await;
        }
        copied.map(|()| StoredFile { checksum: hex(hasher.digest128()), ..file })
    }

    /// Fails at the end if the bytes are not those that were stored.
    pub async fn download(&self, file: &StoredFile, target: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        let (path, mut hasher) = (file.path(), Box::new(Xxh3::new()));
        if !self.holds(file).await? {
            return Err(self.damaged(&path, "it is missing, or has the wrong length"));
        }
        // By ranges, since each has a timeout and retries of its own.
        for start in (0..file.bytes).step_by(PART_BYTES as usize) {
            let range = start..file.bytes.min(start.saturating_add(PART_BYTES));
            let chunk = self.store.get_range(&path, range).await.map_err(storage_error)?;
            hasher.update(&chunk);
            target.write_all(&chunk).await?;
        }
        if hex(hasher.digest128()) != file.checksum {
            return Err(self.damaged(&path, "its checksum does not match"));
        }
        Ok(target.flush().await?)
    }

    /// For a new snapshot to share. `None` if the file must be stored again.
    pub async fn share(&self, file: &StoredFile) -> Result<Option<StoredFile>> {
        if now_millis().saturating_sub(file.checked_millis) < TRUST_MILLIS {
            return Ok(self.holds(file).await?.then(|| file.clone()));
        }
        match self.download(file, &mut tokio::io::sink()).await {
            Err(damage) if damage.kind == ErrorKind::Corrupt => {
                note_damage(&damage);
                Ok(None)
            }
            read => read.map(|()| Some(StoredFile { checked_millis: now_millis(), ..file.clone() })),
        }
    }

    pub async fn holds(&self, file: &StoredFile) -> Result<bool> {
        match self.store.head(&file.path()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => Ok(found.map_err(storage_error)?.size == file.bytes),
        }
    }
}
