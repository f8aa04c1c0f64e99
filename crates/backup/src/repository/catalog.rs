//! Which snapshots exist. A change creates the next generation, which fails if another writer was first, so writers
//! need no lock and one that was paused can do no harm.

use std::time::Duration;

use object_store::path::Path;
use serde::{Deserialize, Serialize};
use shardfold_model::{Error, ErrorKind, Result};

use super::{Repository, SNAPSHOTS};
use crate::Runner;

pub(super) const FOLDER: &str = "catalog";

/// A generation is removed only once this many have followed it. Its writer can thus tell whether the name was free
/// because it was new.
const KEPT_GENERATIONS: u64 = 32;
const MAX_ATTEMPTS: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Catalog {
    /// In the order in which they began.
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub name: String,
    pub uuid: String,
    pub started_millis: i64,
    pub stage: Stage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    Running {
        runner: Runner,
        /// Snapshots deleted since this one began. It may share their files, so they stay until it ends.
        borrowed: Vec<String>,
    },
    Stored,
    Failed {
        reason: String,
    },
}

impl Entry {
    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running { .. })
    }
}

impl Catalog {
    pub fn entry(&self, uuid: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.uuid == uuid)
    }

    pub fn check_running(&self, uuid: &str) -> Result<()> {
        match self.entry(uuid).is_some_and(Entry::is_running) {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Snapshot, "the snapshot was deleted or given up while it ran")),
        }
    }

    pub fn begin(&mut self, entry: &Entry) -> Result<()> {
        match self.entries.iter().find(|other| other.name == entry.name) {
            None => self.entries.push(entry.clone()),
            Some(other) if other.uuid == entry.uuid => {}
            Some(_) => {
                let reason =
                    format!("Invalid snapshot name [{}], snapshot with the same name already exists", entry.name);
                return Err(Error::new(ErrorKind::InvalidSnapshotName, reason));
            }
        }
        Ok(())
    }

    /// Moves a running snapshot to its last stage. Returns whether it had borrowed files.
    pub fn end(&mut self, uuid: &str, last: &Stage) -> Result<bool> {
        if !self.entry(uuid).is_some_and(|entry| entry.stage == *last) {
            self.check_running(uuid)?;
        }
        let entry = self.entries.iter_mut().find(|entry| entry.uuid == uuid);
        let before = entry.map(|entry| std::mem::replace(&mut entry.stage, last.clone()));
        Ok(matches!(before, Some(Stage::Running { borrowed, .. }) if !borrowed.is_empty()))
    }

    pub fn remove(&mut self, uuid: &str) {
        let was_stored = self.entry(uuid).is_some_and(|entry| entry.stage == Stage::Stored);
        self.entries.retain(|entry| entry.uuid != uuid);
        for entry in self.entries.iter_mut().filter(|_| was_stored) {
            if let Stage::Running { borrowed, .. } = &mut entry.stage {
                borrowed.push(uuid.to_owned());
            }
        }
    }
}

impl Repository {
    pub async fn catalog(&self) -> Result<Catalog> {
        Ok(self.latest().await?.1)
    }

    /// `change` runs again if another writer was first, and may then find its own earlier result.
    pub async fn change_catalog<T>(&self, change: impl Fn(&mut Catalog) -> Result<T>) -> Result<(Catalog, T)> {
        self.check_writable()?;
        for _ in 0..MAX_ATTEMPTS {
            let (generation, before) = self.latest().await?;
            let mut catalog = before.clone();
            let outcome = change(&mut catalog)?;
            if catalog == before || self.publish(generation.saturating_add(1), &catalog).await? {
                return Ok((catalog, outcome));
            }
            tokio::time::sleep(LONGEST_PAUSE.mul_f64(rand::random())).await;
        }
        Err(self.too_busy())
    }

    pub(super) async fn publish(&self, generation: u64, catalog: &Catalog) -> Result<bool> {
        if !self.create(&path(generation), catalog).await? {
            return Ok(false);
        }
        let generations = self.generations().await?;
        if generations.iter().any(|other| other.saturating_sub(generation) >= KEPT_GENERATIONS) {
            return Ok(false);
        }
        for &old in generations.iter().filter(|&&other| generation.saturating_sub(other) >= KEPT_GENERATIONS) {
            if let Err(error) = self.remove(&path(old)).await {
                tracing::warn!(repository = self.name(), %error, "cannot remove an old catalog yet");
            }
        }
        Ok(true)
    }

    pub(super) fn too_busy(&self) -> Error {
        Error::new(ErrorKind::ConcurrentSnapshot, format!("the repository [{}] keeps changing; try again", self.name()))
    }

    async fn latest(&self) -> Result<(u64, Catalog)> {
        for _ in 0..MAX_ATTEMPTS {
            match self.generations().await?.into_iter().max() {
                Some(generation) => {
                    if let Some(catalog) = self.read(&path(generation)).await? {
                        return Ok((generation, catalog));
                    }
                }
                None if self.list(SNAPSHOTS).await?.is_empty() => return Ok((0, Catalog::default())),
                // Starting afresh would make garbage of all that is there.
                None if self.generations().await?.is_empty() => {
                    return Err(self.damaged(&FOLDER.into(), "it is missing, and the repository is not empty"));
                }
                None => {}
            }
        }
        Err(self.too_busy())
    }

    async fn generations(&self) -> Result<Vec<u64>> {
        Ok(self.list(FOLDER).await?.iter().filter_map(|file| file.location.filename()?.parse().ok()).collect())
    }
}

fn path(generation: u64) -> Path {
    Path::from(FOLDER).join(format!("{generation:020}"))
}
