//! Versions, and the conditions that a write may set on them.

use std::mem;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::Precondition;

const TOMBSTONE_LIFE: Duration = Duration::from_secs(60);
const MAX_YOUNG_TOMBSTONES: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub version: u64,
    /// With `seq_no`, the operation's position in the log.
    pub primary_term: u64,
    pub seq_no: u64,
}

/// What the latest operation on an id left.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Known {
    Nothing,
    Deleted { version: u64 },
    Live(Stamp),
}

/// The versions of recent deletes, so that a delayed write with an older external version is refused.
#[derive(Default)]
pub(crate) struct Tombstones {
    young: HashMap<Box<str>, u64>,
    old: HashMap<Box<str>, u64>,
    aged_at: Option<Instant>,
}

/// The version that an operation gives `id`, if its precondition holds.
pub(crate) fn next_version(id: &str, precondition: Precondition, known: Known) -> Result<u64> {
    let current = match known {
        Known::Nothing => None,
        Known::Deleted { version } | Known::Live(Stamp { version, .. }) => Some(version),
    };
    let conflict = match (precondition, known) {
        (Precondition::Absent, Known::Live(live)) => {
            format!("document already exists (current version [{}])", live.version)
        }
        (Precondition::SeqNo { seq_no, primary_term }, Known::Live(live))
            if (seq_no, primary_term) != (live.seq_no, live.primary_term) =>
        {
            format!(
                "required seqNo [{seq_no}], primary term [{primary_term}]. current document has seqNo [{}] and \
                 primary term [{}]",
                live.seq_no, live.primary_term
            )
        }
        (Precondition::SeqNo { seq_no, primary_term }, Known::Nothing | Known::Deleted { .. }) => {
            format!("required seqNo [{seq_no}], primary term [{primary_term}]. but no document was found")
        }
        (Precondition::ExternalVersion { version, allow_equal }, _) => match current {
            Some(current) if current > version || (current == version && !allow_equal) => {
                let relation = if allow_equal { "than" } else { "or equal to" };
                format!("current version [{current}] is higher {relation} the one provided [{version}]")
            }
            _ => return Ok(version),
        },
        _ => return Ok(current.unwrap_or(0).saturating_add(1)),
    };
    Err(Error::new(ErrorKind::VersionConflict, format!("[{id}]: version conflict, {conflict}")))
}

impl Tombstones {
    pub fn insert(&mut self, id: &str, version: u64) {
        if self.aged_at.is_none() || self.young.len() >= MAX_YOUNG_TOMBSTONES {
            self.age();
        }
        self.young.insert(id.into(), version);
    }

    pub fn get(&self, id: &str) -> Known {
        self.young.get(id).or_else(|| self.old.get(id)).map_or(Known::Nothing, |&version| Known::Deleted { version })
    }

    pub fn expire(&mut self, now: Instant) {
        if self.aged_at.is_some_and(|aged_at| now - aged_at >= TOMBSTONE_LIFE) {
            self.age();
        }
    }

    fn age(&mut self) {
        self.old = mem::take(&mut self.young);
        self.aged_at = Some(Instant::now());
    }
}
