//! Checks every byte in the data directory of a node that is not running, and changes none.

use std::fs::{File, TryLockError};
use std::path::Path;

use shardfold_cluster::{INDICES_FOLDER, SavedNode};
use shardfold_model::{Error, Result};

use crate::disk::{files_in, storage_error};
use crate::node::{LOCK_FILE, stored_shards};
use crate::segment::{self, Segment};
use crate::shard::Manifest;
use crate::write::Log;

#[derive(Debug, Default)]
pub struct Findings {
    /// How many were checked.
    pub files: u64,
    /// One for each file that is damaged, missing or of another format.
    pub problems: Vec<Error>,
    /// About what a crash may leave, which does no harm.
    pub remarks: Vec<String>,
}

impl Findings {
    /// Counts a file.
    pub fn record<T>(&mut self, outcome: Result<T>) -> Option<T> {
        self.files += 1;
        outcome.map_err(|problem| self.problems.push(problem)).ok()
    }
}

/// `None` if it is not a data directory. No node can start on it meanwhile.
pub fn check_data(directory: &Path) -> Result<Option<Findings>> {
    let Some(SavedNode { id, metadata }) = SavedNode::read(directory) else { return Ok(None) };
    let locks = [File::open(directory), File::open(directory.join(LOCK_FILE))];
    if locks.iter().flatten().any(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock))) {
        let directory = directory.display();
        return Err(storage_error(format!(
            "a node is running on [{directory}], and checks its files by itself; stop it to check them here"
        )));
    }
    let (mut findings, indices) = (Findings::default(), directory.join(INDICES_FOLDER));
    let (id, metadata) = (findings.record(id), findings.record(metadata).unwrap_or_default());
    let folder = |(uuid, number): &(String, u32)| indices.join(uuid).join(number.to_string());
    // A crash leaves a folder without a manifest only where the metadata expects no copy.
    let mut shards = stored_shards(&indices);
    shards.retain(|shard| Manifest::exists(&folder(shard)).unwrap_or(true));
    for index in metadata.indices.values() {
        let held = (0..).zip(&index.copies).filter(|(_, copies)| id.iter().any(|id| copies.in_sync.contains(id)));
        shards.extend(held.map(|(number, _)| (index.definition.uuid.clone(), number)));
    }
    let mut shards: Vec<_> = shards.into_iter().collect();
    shards.sort();
    for shard in shards {
        let known = findings.problems.len();
        check_shard(&folder(&shard), &mut findings);
        if let Some(index) = metadata.indices.values().find(|index| index.definition.uuid == shard.0) {
            findings.problems[known..].iter_mut().for_each(|problem| problem.index = Some(index.name().to_owned()));
        }
    }
    Ok(Some(findings))
}

pub(crate) fn check_shard(folder: &Path, findings: &mut Findings) {
    let (ids, next_seq_no) = findings.record(Manifest::list_segments(folder)).unzip();
    let paths = files_in(folder, "segment").unwrap_or_default();
    let present: Vec<_> = paths.iter().filter_map(|path| segment::id_of(path)).collect();
    let listed = ids.as_ref().unwrap_or(&present);
    for &id in listed {
        findings.record(Segment::open(folder, id).and_then(|segment| segment.verify()));
    }
    for unlisted in present.iter().filter(|id| !listed.contains(id)).map(|&id| folder.join(segment::file_name(id))) {
        findings.remarks.push(format!("[{}] is not needed, and the next start removes it", unlisted.display()));
    }
    Log::check(folder, next_seq_no, findings);
}
