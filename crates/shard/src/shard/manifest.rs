//! The file that says which segments and deletes are durable, and where the log takes over.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use shardfold_model::Result;
use shardfold_model::index::IndexDefinition;

use crate::disk::{Format, corrupt, create_folder, files_in, replace_file, sync_folder};
use crate::segment::{self, Segment, SegmentId};
use crate::snapshot::{SegmentView, Snapshot};

const FORMAT: Format = Format { magic: *b"SFMF", version: 1 };
const NAME: &str = "manifest";

pub(super) struct Manifest {
    pub definition: Arc<IndexDefinition>,
    pub snapshot: Arc<Snapshot>,
    /// The first operation that `snapshot` lacks.
    pub next_seq_no: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    definition_json: String,
    next_seq_no: u64,
    /// Each with a roaring bitmap of its deleted documents.
    segments: Vec<(SegmentId, Vec<u8>)>,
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
        Self { definition, snapshot: Arc::default(), next_seq_no: 0 }.write(folder)
    }

    /// Opens the segments, and removes those that a crash left unlisted.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(NAME);
        let stored: Stored = FORMAT.unseal(&path, &fs::read(&path)?)?;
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
        Ok(Self { definition, snapshot: Snapshot::new(segments), next_seq_no: stored.next_seq_no })
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let mut segments = Vec::new();
        for view in &self.snapshot.segments {
            view.segment.persist()?;
            let mut deleted = Vec::new();
            view.deleted_docs().collect::<RoaringBitmap>().serialize_into(&mut deleted)?;
            segments.push((view.segment.id(), deleted));
        }
        if !segments.is_empty() {
            sync_folder(folder)?;
        }
        let definition_json = serde_json::to_string(&self.definition)?;
        let stored = Stored { definition_json, next_seq_no: self.next_seq_no, segments };
        Ok(replace_file(folder, NAME, &FORMAT.seal(&stored)?)?)
    }
}
