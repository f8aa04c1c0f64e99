//! Shards as files, for backups and restores.

use std::path::PathBuf;

use bytes::Bytes;
use shardfold_model::{Error, Result};
use shardfold_wire::{CommitFile, ShardId};

use super::{LocalNode, key};
use crate::PinnedCommit;
use crate::shard::Staging;

impl LocalNode {
    /// Every write that was acknowledged before this call, from any copy that is in sync.
    pub async fn pin(&self, shard: ShardId) -> Result<PinnedCommit> {
        self.copy(&shard).await?.pin().await
    }

    /// Reads all of the copy's files. If one is damaged and another copy can take over, the error is transient.
    pub async fn verify(&self, shard: &ShardId) -> Result<()> {
        self.copy(shard).await?.verify().await
    }

    /// An empty folder for the files of a shard whose index the metadata does not name yet.
    pub async fn stage(&self, shard: &ShardId) -> Result<PathBuf> {
        let staging = self.staging(shard)?;
        let prepare = move || staging.clear().and_then(|()| staging.prepare(&[])).map(|_| staging.folder);
        self.workers.disk.run(prepare).await
    }

    /// Checks the files that were [staged](Self::stage), and durably makes them the shard.
    pub async fn install(&self, shard: ShardId, manifest: Bytes, files: Vec<CommitFile>) -> Result<()> {
        let staging = self.staging(&shard)?;
        let install = move || staging.complete(&manifest, &files, &shard.index).and_then(|()| staging.replace_shard());
        self.workers.disk.run(install).await
    }

    fn staging(&self, shard: &ShardId) -> Result<Staging> {
        if self.catalog.find(&shard.index.uuid, shard.number).is_some() {
            return Err(Error::internal("a shard that is in use cannot be replaced"));
        }
        Ok(Staging::beside(&self.catalog.shard_folder(&key(shard))?))
    }
}
