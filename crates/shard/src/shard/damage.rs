//! What an open shard knows and does about damage to its files.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use shardfold_cluster::note_damage;
use shardfold_model::{Error, ErrorKind, Result};

use super::Shard;
use super::manifest::Manifest;
use crate::segment::Segment;
use crate::snapshot::Snapshot;
use crate::write::Section;

impl Shard {
    /// What a read or a check has found in a segment. It is never forgotten. Does not block.
    pub fn damage(&self) -> Option<&Error> {
        self.damage.get().or_else(|| {
            let found = self.snapshots().find_map(|snapshot| snapshot.damage().cloned())?;
            self.check_open().ok()?;
            Some(self.damage.get_or_init(|| {
                note_damage(&found);
                found.in_index(&self.definition().name)
            }))
        })
    }

    /// Has every page checked again when it is next read. Does not block.
    pub fn distrust(&self) {
        self.snapshots().for_each(|snapshot| snapshot.segments.iter().for_each(|view| view.segment.distrust()));
    }

    /// Weak, so that a slow check does not keep the files that a merge has replaced.
    pub fn segments(&self) -> Vec<Weak<Segment>> {
        self.state.lock().sealed.snapshot.segments.iter().map(|view| Arc::downgrade(&view.segment)).collect()
    }

    /// One step of a check. The files of a shard that was closed may be gone.
    pub fn verify_segment(&self, segment: &Segment, start: usize) -> Result<Option<usize>> {
        self.check_open()?;
        segment.verify_from(start)
    }

    /// Reads the manifest and the log. Memory holds all that they do, so a flush replaces them if they are damaged.
    /// Returns about how many bytes it read.
    pub fn mend_manifest_and_log(&self) -> Result<u64> {
        let manifest = {
            let _flushed = self.flushed.lock();
            self.check_open()?;
            Manifest::list_segments(&self.folder).map(drop)
        };
        // The tail may be taken back meanwhile, and a flush may remove any file.
        let committed = self.progress().committed.next_seq_no;
        let sections: Vec<_> = self.log.lock().sections().filter(|it| it.seq_nos.end <= committed).cloned().collect();
        let is_kept =
            |section: &Section| self.log.lock().sections().any(|kept| kept.seq_nos.start == section.seq_nos.start);
        let read = |section: &Section| section.read().err().filter(|_| is_kept(section));
        let mut errors = manifest.err().into_iter().chain(sections.iter().filter_map(read));
        if let Some(damage) = errors.find(|error| error.kind == ErrorKind::Corrupt) {
            self.check_open()?;
            note_damage(&damage);
            self.state.lock().schedule.note_merge();
            self.distrusts_log.store(true, SeqCst);
            let flushed = self.flush();
            self.distrusts_log.store(false, SeqCst);
            flushed?;
            tracing::info!(folder = %self.folder.display(), "replaced a shard's manifest and log, and lost nothing");
        }
        Ok(sections.iter().map(|section| section.bytes.end - section.bytes.start).sum())
    }

    pub(super) fn check_sound(&self) -> Result<()> {
        self.damage().cloned().map_or(Ok(()), Err)
    }

    /// That of searches, and the sealed one unless the shard is busy.
    fn snapshots(&self) -> impl Iterator<Item = Arc<Snapshot>> {
        [self.snapshot()].into_iter().chain(self.state.try_lock().map(|state| state.sealed.snapshot.clone()))
    }
}
