//! The fuzz target for the log. Random bytes never pass a checksum, so an input says what to log and how to damage it.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardfold_model::Result;
use shardfold_model::index::IndexDefinition;
use shardfold_wire::Run;

use crate::disk::files_in;
use crate::write::{Accepted, DefinitionCodec, Log, Record, Stamp};

#[derive(Serialize, Deserialize)]
struct Case {
    /// From here on, counted back from the end of the file, `garbage` replaces as many bytes as it has, or all.
    from_end: u16,
    replaces_rest: bool,
    garbage: Vec<u8>,
    /// Each with whether it is committed at once.
    frames: Vec<(bool, Vec<Run>)>,
}

/// An input that logs an operation for each source, a deletion for an empty one, and damages `from_end`.
pub fn log_input(definition: &Arc<IndexDefinition>, sources: &[&str], from_end: u16) -> Result<Vec<u8>> {
    let (definition, mut frames) = (DefinitionCodec::default().encode(definition)?, Vec::new());
    for (seq_no, source) in (0..).zip(sources) {
        let (stamp, source) =
            (Stamp { version: 1, primary_term: 1, seq_no }, Some(*source).filter(|it| !it.is_empty()));
        let record = Record { stamp, id: "1", routing: Some("1"), arrival: seq_no, replaces: seq_no > 0, source };
        frames.push((seq_no % 2 == 0, Vec::from_iter(Record::encode(&[record], definition.clone())?)));
    }
    let case = Case { from_end, replaces_rest: from_end % 2 == 1, garbage: b"torn".into(), frames };
    postcard::to_stdvec(&case).map_err(crate::storage_error)
}

/// Recovery must refuse the log, or give back its start, with every frame before the damage.
pub fn log(input: &[u8]) {
    let Ok(mut case) = postcard::from_bytes::<Case>(input) else { return };
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let (written, intact) = write_and_damage(&mut case, folder.path()).expect("the folder takes a log");
    for run in &written {
        _ = DefinitionCodec::default().decode(&run.definition).and_then(|definition| Accepted::parse(run, definition));
    }
    let Ok(recovered) = recover(folder.path()) else {
        return assert!(case.from_end > 0, "what follows the last frame is only a torn write");
    };
    assert!(written.starts_with(&recovered) && recovered.len() >= intact, "{recovered:?} of {written:?}");
    assert_eq!(recover(folder.path()), Ok(recovered));
}

/// The runs, and how many of them lie before the damage.
fn write_and_damage(case: &mut Case, folder: &Path) -> Result<(Vec<Run>, usize)> {
    let (mut log, mut written, mut ends) = (Log::recover(folder, 0, |_| Ok(()))?, Vec::<Run>::new(), Vec::new());
    for (is_committed, mut runs) in case.frames.drain(..) {
        runs.retain(|run| !run.definition.is_empty());
        for (seq_no, run) in (written.len() as u64..).zip(&mut runs) {
            run.seq_nos = seq_no..seq_no + 1;
        }
        written.extend(runs.clone());
        log.take_tail();
        log.append(runs, is_committed)?;
        ends.resize(written.len(), log.bytes_from(0) as usize);
    }
    drop(log);
    let Some(path) = files_in(folder, "log")?.pop() else { return Ok((written, 0)) };
    let mut bytes = fs::read(&path)?;
    let start = bytes.len().saturating_sub(case.from_end.into());
    let end = if case.replaces_rest { bytes.len() } else { bytes.len().min(start + case.garbage.len()) };
    bytes.splice(start..end, case.garbage.drain(..));
    fs::write(path, bytes)?;
    Ok((written, ends.partition_point(|end| *end <= start)))
}

fn recover(folder: &Path) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    let mut log = Log::recover(folder, 0, |run| {
        runs.push(run.clone());
        Ok(())
    })?;
    runs.extend(log.take_tail());
    Ok(runs)
}
