//! Tests that a store does what the catalog relies on, and that nodes see the same one.

use object_store::ObjectMeta;
use object_store::path::Path;
use shardfold_model::date::now_millis;
use shardfold_model::{Error, ErrorKind, Result};

use super::Repository;
use crate::new_uuid;

pub(super) const FOLDER: &str = "probes";

/// No test takes this long.
const FORGOTTEN_AFTER_MILLIS: i64 = 3_600_000;

impl Repository {
    /// Returns the name of a new probe.
    pub async fn plant_probe(&self) -> Result<String> {
        let name = new_uuid();
        if !self.create(&path(&name), &name).await? || self.create(&path(&name), &name).await? {
            self.remove_probe(&name).await?;
            let reason = "the store ignores conditional writes (If-None-Match), without which snapshots can be lost";
            return Err(Error::new(ErrorKind::RepositoryVerification, reason));
        }
        Ok(name)
    }

    /// Checks that this node sees another's probe, and can write too.
    pub async fn check_probe(&self, name: &str) -> Result<()> {
        if self.read::<String>(&path(name)).await?.is_none() {
            let reason = "it does not see a file that was just written; a folder must be shared by all nodes";
            return Err(Error::new(ErrorKind::RepositoryVerification, reason));
        }
        self.remove_probe(&self.plant_probe().await?).await
    }

    pub async fn remove_probe(&self, name: &str) -> Result<()> {
        self.remove(&path(name)).await.map(drop)
    }
}

pub(super) fn is_forgotten(file: &ObjectMeta) -> bool {
    file.location.filename().is_some_and(|name| uuid::Uuid::try_parse(name).is_ok())
        && now_millis().saturating_sub(file.last_modified.timestamp_millis()) > FORGOTTEN_AFTER_MILLIS
}

fn path(name: &str) -> Path {
    Path::from(FOLDER).join(name)
}
