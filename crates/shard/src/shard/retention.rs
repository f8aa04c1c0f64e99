//! The log that is kept after a flush, for copies that catch up and for writes that are retried.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use shardfold_model::Result;
use shardfold_wire::Run;

use super::Shard;
use crate::write::{Log, LogFile, Section};

pub(super) const KEPT_TIME: Duration = Duration::from_secs(600);
const KEPT_BYTES: u64 = 256 << 20;
/// About how much one call reads.
const READ_BYTES: u64 = 4 << 20;

/// No log file is removed until this is dropped.
#[derive(Clone, Default)]
pub(crate) struct LogHold(Arc<()>);

impl Shard {
    /// From now on, a flush keeps the recent log. Does not block.
    pub fn keep_log(&self) {
        self.keeps_log.store(true, SeqCst);
    }

    pub fn hold_log(&self) -> LogHold {
        // A flush that has chosen what to remove ends first.
        let _flushed = self.flushed.lock();
        self.log_holds.clone()
    }

    /// Whether the log has every operation from `seq_no` on.
    pub fn has_log(&self, seq_no: u64, _: &LogHold) -> bool {
        let log = self.log.lock();
        let follow = |next, section: &Section| if section.seq_nos.contains(&next) { section.seq_nos.end } else { next };
        log.sections().fold(seq_no, follow) >= self.progress().committed.next_seq_no
    }

    /// Some of the committed operations from `seq_no` on.
    pub fn read_log(&self, seq_no: u64, _: &LogHold) -> Result<Vec<Run>> {
        let committed = self.progress().committed.next_seq_no;
        let (mut sections, mut bytes) = (Vec::new(), 0);
        for section in self.log.lock().sections().skip_while(|section| section.seq_nos.end <= seq_no) {
            sections.push(section.clone());
            bytes += section.bytes.end - section.bytes.start;
            if bytes >= READ_BYTES {
                break;
            }
        }
        let (mut runs, mut next) = (Vec::new(), seq_no);
        for section in sections {
            for run in section.read()? {
                if run.seq_nos.start == next && run.seq_nos.end <= committed {
                    next = run.seq_nos.end;
                    runs.push(run);
                }
            }
        }
        Ok(runs)
    }

    /// The operation before which the log may go, once all before `flushed` is in the manifest.
    pub(super) fn trim_point(&self, log: &Log, flushed: u64) -> u64 {
        if !self.keeps_log.load(SeqCst) {
            return flushed;
        }
        if Arc::strong_count(&self.log_holds.0) > 1 {
            return 0;
        }
        let mut bytes = 0;
        let flushed = log.closed_files().iter().take_while(|file| file.next_seq_no() <= flushed).collect::<Vec<_>>();
        // The newest file stays whatever its size: its last writes are the likeliest to be retried.
        let mut newest_first = flushed.iter().enumerate().rev();
        let Some((last, file)) = newest_first.find(|(_, file)| {
            let is_beyond = bytes >= KEPT_BYTES || self.distrusts_log.load(SeqCst);
            bytes += file.len();
            is_beyond || is_older(file, KEPT_TIME)
        }) else {
            return 0;
        };
        self.forgotten_arrival.fetch_max(arrivals_end(flushed[..=last].iter().copied()), SeqCst);
        file.next_seq_no()
    }
}

pub(super) fn is_older(file: &LogFile, age: Duration) -> bool {
    file.written_at.elapsed().is_ok_and(|elapsed| elapsed >= age)
}

/// A stamp after those in `files`. It stops at the present, or one wrong clock would fail every later retry.
pub(super) fn arrivals_end<'a>(files: impl Iterator<Item = &'a LogFile>) -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as u64);
    files.map(|file| file.latest_arrival().min(now) + 1).max().unwrap_or(0)
}
