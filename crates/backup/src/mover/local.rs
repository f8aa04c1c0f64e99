//! Moves the files of this node's shards.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_shard::LocalNode;
use shardfold_wire::{CommitFile, ShardId};
use tokio::fs::File;
use tokio::sync::Semaphore;

use super::{CONCURRENT_SHARDS, Check, Download, Mover, Upload, Uploaded};
use crate::contents::ShardContents;
use crate::repository::{Repository, StoredFile, hex};
use crate::{Permits, Registration};

pub struct LocalMover {
    shards: Arc<LocalNode>,
    permits: Permits,
    turns: Semaphore,
}

impl LocalMover {
    pub fn new(shards: Arc<LocalNode>, permits: Permits) -> Arc<Self> {
        Arc::new(Self { shards, permits, turns: Semaphore::new(CONCURRENT_SHARDS) })
    }

    pub(crate) async fn open(&self, registration: Registration) -> Result<Repository> {
        Repository::open(registration, &self.permits).await
    }
}

#[async_trait]
impl Mover for LocalMover {
    async fn check(&self, Check { repository, probe }: Check) -> Result<()> {
        let repository = self.open(repository).await?;
        if let Some(probe) = probe {
            repository.check_probe(&probe).await?;
        }
        repository.catalog().await.map(drop)
    }

    async fn upload(&self, Upload { repository, snapshot, index, shard, stored }: Upload) -> Result<Uploaded> {
        let _turn = self.turns.acquire().await;
        let repository = self.open(repository).await?;
        // This also keeps the files out of a folder that only this node sees.
        repository.catalog().await?.check_running(&snapshot).map_err(|error| {
            Error::new(error.kind, format!("{error}, or the repository's folder is not shared by all nodes"))
        })?;
        let shard = ShardId { index, number: shard };
        let commit = self.shards.pin(shard.clone()).await?;
        let mut segments = Vec::new();
        for file in &commit.files {
            let checksum = hex(file.checksum);
            let shared = match stored.iter().find(|known| known.checksum == checksum && known.bytes == file.bytes) {
                Some(known) => repository.share(known).await?,
                None => None,
            };
            let segment = match shared {
                Some(shared) => StoredFile { name: file.name.clone(), ..shared },
                None => {
                    repository.upload(&snapshot, &file.name, file.bytes, File::open(commit.path(file)).await?).await?
                }
            };
            if segment.checksum != checksum {
                self.shards.verify(&shard).await?;
                let reason = format!("[{}] is damaged: its checksum does not match", commit.path(file).display());
                return Err(Error::new(ErrorKind::Corrupt, reason));
            }
            segments.push(segment);
        }
        let manifest =
            repository.upload(&snapshot, "manifest", commit.manifest.len() as u64, &*commit.manifest).await?;
        Ok(Uploaded { definition: commit.definition.clone(), contents: ShardContents { manifest, segments } })
    }

    async fn download(&self, Download { repository, index, shard, contents }: Download) -> Result<()> {
        let _turn = self.turns.acquire().await;
        let (repository, shard) = (self.open(repository).await?, ShardId { index, number: shard });
        let files: Vec<_> = contents.segments.iter().map(commit_file).collect::<Result<_>>()?;
        let folder = self.shards.stage(&shard).await?;
        for file in &contents.segments {
            repository.download(file, &mut File::create_new(folder.join(&file.name)).await?).await?;
        }
        let mut manifest = Vec::new();
        repository.download(&contents.manifest, &mut manifest).await?;
        self.shards.install(shard, manifest.into(), files).await
    }
}

/// Refuses a name that would lead out of the shard's folder.
fn commit_file(StoredFile { name, bytes, checksum, .. }: &StoredFile) -> Result<CommitFile> {
    let is_plain = Path::new(name).file_name() == Some(OsStr::new(name));
    match u128::from_str_radix(checksum, 16) {
        Ok(checksum) if is_plain => Ok(CommitFile { name: name.clone(), bytes: *bytes, checksum }),
        _ => Err(Error::new(ErrorKind::Corrupt, format!("the snapshot's record of the file [{name}] is not valid"))),
    }
}
