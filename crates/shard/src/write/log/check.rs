//! Reads a log as recovery would, without changing it.

use std::path::Path;

use super::{Log, LogFile};
use crate::check::Findings;
use crate::disk::files_in;

impl Log {
    /// `flushed` is where the log takes over from the manifest, if that is known.
    pub fn check(folder: &Path, flushed: Option<u64>, findings: &mut Findings) {
        let (paths, mut next_seq_no) = (files_in(folder, "log").unwrap_or_default(), flushed);
        for path in &paths {
            let read = LogFile::read(path.clone(), Some(path) == paths.last(), |mut frame, _| {
                if let Some((flushed, next_seq_no)) = flushed.zip(next_seq_no.as_mut()) {
                    *next_seq_no = frame.follow(flushed, *next_seq_no, path)?;
                }
                Ok(())
            });
            let Some((file, bytes)) = findings.record(read) else {
                next_seq_no = None;
                continue;
            };
            if file.is_torn(&bytes) {
                let path = path.display();
                findings
                    .remarks
                    .push(format!("[{path}] ends in an unfinished write, as after a crash; the next start drops it"));
            }
        }
    }
}
