//! Removes what no snapshot needs.
//!
//! Garbage stays garbage: names are never reused, a snapshot writes only after it is in the catalog, and it shares
//! files only with snapshots that the catalog held when it began. So files that were listed before the catalog was
//! read, and that it does not need, may be removed however much later, whatever others do meanwhile.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use serde::Serialize;
use shardfold_model::Result;

use super::{Catalog, Record, Repository, SNAPSHOTS, Stage, files, probe};
use crate::contents::Contents;

const CONCURRENT_REMOVALS: usize = 16;
const MAX_ATTEMPTS: u32 = 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Freed {
    pub deleted_bytes: u64,
    pub deleted_blobs: u64,
}

/// Sizes by path.
pub(super) type Garbage = HashMap<Path, u64>;

impl Repository {
    pub async fn collect_garbage(&self) -> Result<Freed> {
        self.check_writable()?;
        self.remove_garbage(self.find_garbage().await?).await
    }

    pub(super) async fn find_garbage(&self) -> Result<Garbage> {
        let mut listed = self.list(SNAPSHOTS).await?;
        listed.extend(self.list(files::FOLDER).await?);
        listed.retain(|file| owner(&file.location).is_some());
        listed.extend(self.list(probe::FOLDER).await?.into_iter().filter(probe::is_forgotten));
        let mut garbage: Garbage = listed.into_iter().map(|file| (file.location, file.size)).collect();
        let mut catalog = self.catalog().await?;
        for _ in 0..MAX_ATTEMPTS {
            let Some(missing) = self.spare_needed(&catalog, &mut garbage).await? else { return Ok(garbage) };
            // If that snapshot was deleted just now, a newer one may have taken over its files.
            let before = std::mem::replace(&mut catalog, self.catalog().await?);
            if catalog == before {
                return Err(self.damaged(&missing, "it is missing; delete its snapshot"));
            }
        }
        Err(self.too_busy())
    }

    pub(super) async fn remove_garbage(&self, garbage: Garbage) -> Result<Freed> {
        let remove =
            |(path, bytes)| async move { self.remove(&path).await.map(|was_there| was_there.then_some(bytes)) };
        let sizes: Vec<Option<u64>> =
            stream::iter(garbage).map(remove).buffer_unordered(CONCURRENT_REMOVALS).try_collect().await?;
        Ok(Freed { deleted_bytes: sizes.iter().flatten().sum(), deleted_blobs: sizes.iter().flatten().count() as u64 })
    }

    /// Takes what `catalog` needs out of `garbage`. Stops at a record that is missing, and returns its path.
    async fn spare_needed(&self, catalog: &Catalog, garbage: &mut Garbage) -> Result<Option<Path>> {
        let (mut running, mut stored) = (HashSet::new(), BTreeSet::new());
        for entry in &catalog.entries {
            match &entry.stage {
                Stage::Running { borrowed, .. } => {
                    running.insert(entry.uuid.as_str());
                    stored.extend(borrowed);
                }
                Stage::Stored => _ = stored.insert(&entry.uuid),
                Stage::Failed { .. } => _ = garbage.remove(&Record::Progress.path(&entry.uuid)),
            }
        }
        garbage.retain(|path, _| !owner(path).is_some_and(|owner| running.contains(owner)));
        for uuid in stored {
            let Some(contents) = self.read_record::<Contents>(uuid, Record::Contents).await? else {
                return Ok(Some(Record::Contents.path(uuid)));
            };
            let records = [Record::Summary, Record::Contents].map(|record| record.path(uuid));
            contents.files().map(|file| file.path()).chain(records).for_each(|path| _ = garbage.remove(&path));
        }
        Ok(None)
    }
}

/// The uuid of the snapshot that wrote a file. `None` for a file that is not ours.
fn owner(path: &Path) -> Option<&str> {
    let (uuid, _) = path.filename().filter(|_| path.parts_count() == 2)?.split_once('.')?;
    Some(uuid).filter(|uuid| uuid::fmt::Simple::LENGTH == uuid.len() && uuid::Uuid::try_parse(uuid).is_ok())
}
