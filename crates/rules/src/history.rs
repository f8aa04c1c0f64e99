//! What a rule remembers of one group, which decides whether a finding becomes a firing. Admitting a finding a second
//! time changes nothing, so a window can be evaluated any number of times.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_128;

use crate::firing::{Firing, Kind};
use crate::spec::Spec;

/// A hash of a group's fields and values.
pub type GroupId = u128;

/// What the evaluation of a window says of one group.
pub struct Finding {
    pub id: GroupId,
    /// `None` if only its history knows.
    pub group: Option<Map<String, Value>>,
    pub kinds: Vec<Kind>,
    pub metrics: Map<String, Value>,
    pub truncated: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct History {
    pub group: Map<String, Value>,
    /// The ends of the windows for which its condition fired, as far back as they can matter.
    fired: BTreeSet<i64>,
    last_absence: Option<i64>,
    /// The last firing, and the last absence, until they are resolved. Kept only for `notify_resolved`.
    firing_since: Option<i64>,
    silent_since: Option<i64>,
    /// Decided, and maybe not yet stored or queued for the webhook.
    pub unpublished: Vec<Firing>,
}

/// The groups that have something to resolve.
#[derive(Debug, Clone, Default)]
pub struct Unresolved {
    pub firing: HashSet<GroupId>,
    pub silent: HashSet<GroupId>,
}

pub fn group_id(group: &Map<String, Value>) -> GroupId {
    // The order of `group_by` may change.
    let mut fields: Vec<_> = group.iter().collect();
    fields.sort_unstable_by_key(|(field, _)| *field);
    xxh3_128(&serde_json::to_vec(&fields).unwrap_or_default())
}

impl History {
    /// Adds to `unpublished` what `finding`, of the window that ends at `end`, sets off.
    pub fn admit(&mut self, rule: &str, spec: &Spec, end: i64, finding: Finding) {
        let (windows, opening) = (spec.windows, spec.notify_resolved.then_some(end));
        if let Some(group) = finding.group {
            self.group = group;
        }
        for kind in finding.kinds {
            let apart = windows.suppression.max(1);
            match kind {
                Kind::Firing if self.fired.range(end - apart + 1..end + apart).next().is_none() => {
                    self.fired.insert(end);
                    self.firing_since = self.firing_since.max(opening);
                }
                Kind::Absent if self.last_absence < Some(end) => {
                    (self.last_absence, self.silent_since) = (Some(end), opening)
                }
                Kind::Resolved if self.firing_since.is_some_and(|since| since < end) => self.firing_since = None,
                Kind::Returned if self.silent_since.is_some_and(|since| since < end) => self.silent_since = None,
                _ => continue,
            }
            self.unpublished.push(Firing {
                rule: rule.to_owned(),
                group: self.group.clone(),
                window_start: end - windows.length,
                window_end: end,
                metrics: finding.metrics.clone(),
                kind,
                truncated: finding.truncated.clone(),
            });
        }
    }

    /// Forgets the firings before `time`.
    pub fn forget(&mut self, time: i64) {
        self.fired = self.fired.split_off(&time);
    }

    pub fn latest(&self) -> i64 {
        self.fired.last().copied().max(self.last_absence).unwrap_or(i64::MIN)
    }

    /// Whether a runner that starts must know of it.
    pub fn is_open(&self) -> bool {
        self.firing_since.is_some() || self.silent_since.is_some() || !self.unpublished.is_empty()
    }
}

impl Unresolved {
    pub fn note(&mut self, id: GroupId, history: &History) {
        for (set, since) in [(&mut self.firing, history.firing_since), (&mut self.silent, history.silent_since)] {
            _ = if since.is_some() { set.insert(id) } else { set.remove(&id) };
        }
    }

    pub fn is_empty(&self) -> bool {
        self.firing.is_empty() && self.silent.is_empty()
    }

    /// With the copy that an evaluation takes, and the spare room of both.
    pub fn bytes(&self) -> usize {
        (self.firing.len() + self.silent.len()) * 5 * size_of::<GroupId>()
    }
}
