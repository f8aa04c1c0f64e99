//! Checks every byte that the snapshots in a folder need, and changes none.

use std::collections::HashSet;
use std::sync::Arc;

use object_store::local::LocalFileSystem;
use serde::de::IgnoredAny;
use shardfold_model::Result;
use shardfold_shard::Findings;

use super::{Record, Repository, SNAPSHOTS, Stage, catalog};
use crate::Registration;
use crate::contents::Contents;
use crate::location::storage_error;

/// `None` if the folder is not a repository. A snapshot that is deleted meanwhile shows as missing files.
pub async fn check_repository(folder: &std::path::Path) -> Result<Option<Findings>> {
    if ![catalog::FOLDER, SNAPSHOTS].iter().any(|name| folder.join(name).is_dir()) {
        return Ok(None);
    }
    let store = Arc::new(LocalFileSystem::new_with_prefix(folder).map_err(storage_error)?);
    Repository { registration: Registration::of_folder(folder), store }.check().await.map(Some)
}

impl Repository {
    async fn check(&self) -> Result<Findings> {
        let (mut findings, mut seen) = (Findings::default(), HashSet::new());
        let mut records = [self.list(catalog::FOLDER).await?, self.list(SNAPSHOTS).await?].concat();
        records.sort_by(|left, right| left.location.cmp(&right.location));
        for path in records.iter().map(|record| &record.location) {
            if path.extension() != Some(Record::Contents.extension()) {
                findings.record(self.read::<IgnoredAny>(path).await);
            } else if let Some(contents) = findings.record(self.read::<Contents>(path).await).flatten() {
                for file in contents.files().filter(|file| seen.insert(file.object.clone())) {
                    findings.record(self.download(file, &mut tokio::io::sink()).await);
                }
            }
        }
        let catalog = self.catalog().await.unwrap_or_else(|problem| {
            findings.problems.extend((!findings.problems.contains(&problem)).then_some(problem));
            Default::default()
        });
        for entry in catalog.entries.iter().filter(|entry| entry.stage == Stage::Stored) {
            let needed = [Record::Summary, Record::Contents].map(|record| record.path(&entry.uuid));
            let missing = needed.iter().filter(|path| records.iter().all(|record| record.location != **path));
            findings.problems.extend(missing.map(|path| self.damaged(path, "it is missing")));
        }
        Ok(findings)
    }
}
