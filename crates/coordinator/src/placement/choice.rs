//! Which copy of a shard a search asks next.

use std::time::{Duration, Instant};

use shardfold_cluster::{Metadata, NodeId, Presence};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::ShardId;

use super::preference::Candidate;
use super::{Link, Placement, Preference, is_passing, why_red};

/// How long a search waits for a shard whose copies are starting, or say that they cannot serve just now.
const PATIENCE: Duration = Duration::from_secs(10);

/// The first failure may only mean that a connection was stale.
const TRIES_OF_SILENT_NODE: usize = 2;

/// Chooses for the shards of one search, and spreads them over the nodes.
pub(crate) struct Chooser<'a> {
    placement: &'a Placement,
    metadata: &'a Metadata,
    preference: &'a Preference,
    /// The nodes that were considered, each with how many shards it was given.
    planned: Vec<(Link, u32)>,
}

/// What has gone wrong with one shard of a search.
#[derive(Default)]
pub(crate) struct Setbacks {
    failures: Vec<(NodeId, Error)>,
    since: Option<Instant>,
}

impl<'a> Chooser<'a> {
    pub fn new(placement: &'a Placement, metadata: &'a Metadata, preference: &'a Preference) -> Self {
        Self { placement, metadata, preference, planned: Vec::new() }
    }

    /// `None` if it is worth choosing again in a moment.
    pub fn choose(&mut self, shard: &ShardId, setbacks: &mut Setbacks) -> Result<Option<Link>> {
        let copies = self.metadata.copies(&shard.index.name, &shard.index.uuid, shard.number)?;
        let is_broken = |id: &NodeId| copies.primary.is_none() && copies.failures.contains_key(id);
        let usable = copies.in_sync.iter().filter(|id| !is_broken(id)).filter_map(|id| self.metadata.live_member(id));
        let (mut best, mut is_red) = (None, true);
        for member in usable {
            is_red = false;
            let is_local = self.placement.is_own(&member.id);
            let candidate = Candidate { member, is_local, is_primary: copies.is_primary(&member.id) };
            let Some(wish) = self.preference.rank(shard.number, &candidate) else { continue };
            let Some(tries) = setbacks.tries_unless_spent(&member.id) else { continue };
            let place = match self.planned.iter().position(|(link, _)| link.id() == &member.id) {
                Some(place) => place,
                None => {
                    let link = self.placement.link(member)?;
                    self.placement.probe_if_silent(&link);
                    self.planned.push((link, 0));
                    self.planned.len() - 1
                }
            };
            let (Link { load, .. }, planned) = &self.planned[place];
            let is_stopping = member.presence == Presence::Stopping;
            let rank = (tries, load.is_silent(), is_stopping, wish, load.cost(*planned), !candidate.is_primary, place);
            best = Some(best.map_or(rank, |best| rank.min(best)));
        }
        if let Some((.., place)) = best {
            let (link, planned) = &mut self.planned[place];
            *planned += 1;
            return Ok(Some(link.clone()));
        }
        if copies.is_new() && copies.primary.is_some() && setbacks.wait() {
            return Ok(None);
        }
        let unavailable = |reason| Error::new(ErrorKind::ShardUnavailable, reason);
        Err(match setbacks.failures.last() {
            _ if is_red => unavailable(why_red(self.metadata, copies)),
            Some((_, error)) => error.clone(),
            None => unavailable("no in-sync copy fits the [preference]; leave it out".to_owned()),
        })
    }
}

impl Setbacks {
    pub fn record(&mut self, node: NodeId, error: Error) {
        self.since.get_or_insert_with(Instant::now);
        self.failures.push((node, error));
    }

    pub fn has_tried(&self, node: &NodeId) -> bool {
        self.failures.iter().any(|(failed, _)| failed == node)
    }

    /// Whether there is patience left.
    fn wait(&mut self) -> bool {
        self.since.get_or_insert_with(Instant::now).elapsed() < PATIENCE
    }

    /// How often the node has failed, if it deserves another try.
    fn tries_unless_spent(&mut self, node: &NodeId) -> Option<usize> {
        let kinds = || self.failures.iter().filter(|(failed, _)| failed == node).map(|(_, error)| error.kind);
        let tries = kinds().count();
        let may_mend = kinds().all(|kind| is_passing(kind) || kind == ErrorKind::SearchContextMissing)
            && kinds().filter(|kind| *kind == ErrorKind::NodeUnreachable).count() < TRIES_OF_SILENT_NODE;
        (tries == 0 || (may_mend && self.wait())).then_some(tries)
    }
}
