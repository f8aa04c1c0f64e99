//! The file that says which segments and deletes are durable, and where the log takes over.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use shardfold_model::Result;
use shardfold_model::index::IndexDefinition;

use super::epochs::Epochs;
use crate::disk::{Format, corrupt, create_folder, files_in, remove_folder, replace_file, sync_folder, unreadable};
use crate::segment::{self, Segment, SegmentId};
use crate::snapshot::{SegmentView, Snapshot};

const FORMAT: Format = Format { magic: *b"SFMF", version: 1 };
const NAME: &str = "manifest";

pub(crate) struct Manifest {
    pub definition: Arc<IndexDefinition>,
    pub snapshot: Arc<Snapshot>,
    /// The first operation that `snapshot` lacks.
    pub next_seq_no: u64,
    pub(super) epochs: Epochs,
    /// Operations with arrival stamps before this may have left the log.
    pub forgotten_arrival: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    definition_json: String,
    next_seq_no: u64,
    epochs: Epochs,
    forgotten_arrival: u64,
    /// Each with a roaring bitmap of its deleted documents.
    segments: Vec<(SegmentId, Vec<u8>)>,
}

impl Stored {
    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(NAME);
        FORMAT.unseal(&path, &fs::read(&path).map_err(|error| unreadable(&path, error))?)
    }
}

impl Manifest {
    pub fn exists(folder: &Path) -> Result<bool> {
        Ok(folder.join(NAME).try_exists()?)
    }

    pub fn create_empty(folder: &Path, definition: Arc<IndexDefinition>) -> Result<()> {
        create_folder(folder)?;
        if !files_in(folder, "segment")?.is_empty() {
            return Err(corrupt(folder, "it has segments but no manifest"));
        }
        Self { definition, snapshot: Arc::default(), next_seq_no: 0, epochs: Epochs::default(), forgotten_arrival: 0 }
            .write(folder)
    }

    /// Opens the segments, and removes those that a crash left unlisted.
    pub fn read(folder: &Path) -> Result<Self> {
        let (path, stored) = (folder.join(NAME), Stored::read(folder)?);
        let definition = serde_json::from_str(&stored.definition_json).map_err(|error| corrupt(&path, error))?;
        let mut segments = Vec::new();
        for (id, deleted) in &stored.segments {
            let mut view = SegmentView::new(Segment::open(folder, *id)?);
            RoaringBitmap::deserialize_from(&deleted[..])?.iter().for_each(|doc| view.delete(doc));
            segments.push(view);
        }
        // The previous manifest must be gone for good before the files that only it needs.
        sync_folder(folder)?;
        for file in files_in(folder, "segment")? {
            if !stored.segments.iter().any(|(id, _)| file.ends_with(segment::file_name(*id))) {
                fs::remove_file(file)?;
            }
        }
        let Stored { next_seq_no, epochs, forgotten_arrival, .. } = stored;
        Ok(Self { definition, snapshot: Snapshot::new(segments), next_seq_no, epochs, forgotten_arrival })
    }

    /// Also returns where the log takes over. Changes nothing.
    pub fn list_segments(folder: &Path) -> Result<(Vec<SegmentId>, u64)> {
        Stored::read(folder).map(|stored| (stored.segments.iter().map(|(id, _)| *id).collect(), stored.next_seq_no))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        self.snapshot.segments.iter().try_for_each(|view| view.segment.persist())?;
        if !self.snapshot.segments.is_empty() {
            sync_folder(folder)?;
        }
        Ok(replace_file(folder, NAME, &self.encode()?)?)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut segments = Vec::new();
        for view in &self.snapshot.segments {
            let mut deleted = Vec::new();
            view.deleted_docs().collect::<RoaringBitmap>().serialize_into(&mut deleted)?;
            segments.push((view.segment.id(), deleted));
        }
        let Self { next_seq_no, forgotten_arrival, .. } = *self;
        let (definition_json, epochs) = (serde_json::to_string(&self.definition)?, self.epochs.before(next_seq_no));
        FORMAT.seal(&Stored { definition_json, next_seq_no, epochs, forgotten_arrival, segments })
    }

    /// Writes the `encoded` manifest of another copy, whose files are in `folder`. The segments get new ids, since
    /// caches and searches on this node may still hold others under the old ones.
    pub fn install(folder: &Path, encoded: &[u8], definition: &IndexDefinition) -> Result<()> {
        let mut stored: Stored = FORMAT.unseal(&folder.join(NAME), encoded)?;
        stored.definition_json = serde_json::to_string(definition)?;
        for (id, _) in &mut stored.segments {
            let old = std::mem::replace(id, SegmentId::generate_random());
            fs::rename(folder.join(segment::file_name(old)), folder.join(segment::file_name(*id)))?;
        }
        Ok(replace_file(folder, NAME, &FORMAT.seal(&stored)?)?)
    }

    /// The manifest goes first, so that a crash leaves no shard with a part of its log.
    pub fn remove_shard(folder: &Path) -> Result<()> {
        if Self::exists(folder)? {
            fs::remove_file(folder.join(NAME))?;
            sync_folder(folder)?;
        }
        Ok(remove_folder(folder)?)
    }
}
