//! What a primary knows of the other copies.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use shardfold_cluster::NodeId;
use shardfold_model::Error;
use shardfold_wire::Session;
use tokio::time::Instant;

use super::Place;

/// The copies that must log a write before it is acknowledged: those in sync, and those whose joining has been asked
/// for. It lasts for one epoch.
pub(super) struct Followers {
    pub epoch: u64,
    state: Mutex<State>,
}

/// The way to give orders to one copy.
#[derive(Clone)]
pub(super) struct Link {
    pub node: NodeId,
    pub session: Session,
    /// The version of the metadata that the copy must know.
    pub version: u64,
}

#[derive(Clone)]
pub(super) enum Contact {
    /// Its log equals the primary's, once it has obeyed the orders on their way.
    Attached(Link),
    Detached,
    /// It is to leave the in-sync set without another attempt.
    Lost(Error),
}

/// A node that may still take its copy to be in sync, and serve from it.
#[derive(Clone)]
pub(super) struct Departure {
    pub node: NodeId,
    /// That of the metadata which says otherwise.
    pub version: u64,
    pub noticed: Instant,
}

struct State {
    members: BTreeMap<NodeId, Follower>,
    departures: Vec<Departure>,
    recovering: BTreeSet<NodeId>,
    /// The version of the metadata in which the epoch began.
    version: u64,
    sessions: u64,
    /// How much the attached copies know to be committed.
    announced: Option<u64>,
}

struct Follower {
    assignment: Option<u64>,
    contact: Contact,
}

impl Followers {
    /// The previous primary may have just dropped a copy on any node, unless the shard `is_new`.
    pub fn new(place: &Place, is_new: bool) -> Self {
        let (version, noticed) = (place.metadata.version, Instant::now());
        let outside = place.metadata.members.values().filter(|member| !place.in_sync.contains(&member.id));
        let holders = outside.filter(|member| member.roles.shard && !is_new);
        let departures = holders.map(|member| Departure { node: member.id.clone(), version, noticed }).collect();
        let (members, recovering) = Default::default();
        let state = State { members, departures, recovering, version, sessions: 0, announced: None };
        Self { epoch: place.epoch, state: Mutex::new(state) }
    }

    /// Follows the metadata, and returns the copies that are not attached.
    pub fn align(&self, place: &Place, own: &NodeId) -> Vec<(NodeId, Contact)> {
        let State { members, departures, .. } = &mut *self.state.lock();
        // A copy that leaves gets a new assignment, which also voids a request to join that is still on its way.
        let gone = members.extract_if(.., |node, follower| follower.assignment != place.assignment(node));
        departures.extend(gone.map(|(node, _)| Departure {
            node,
            version: place.metadata.version,
            noticed: Instant::now(),
        }));
        for node in place.in_sync.iter().filter(|&node| node != own) {
            members
                .entry(node.clone())
                .or_insert(Follower { assignment: place.assignment(node), contact: Contact::Detached });
        }
        for (_, follower) in members.iter_mut().filter(|(node, _)| !place.is_live(node)) {
            follower.contact = Contact::Detached;
        }
        let unattached = members.iter().filter(|(_, follower)| !matches!(follower.contact, Contact::Attached(_)));
        unattached.map(|(node, follower)| (node.clone(), follower.contact.clone())).collect()
    }

    pub fn nodes(&self) -> Vec<NodeId> {
        self.state.lock().members.keys().cloned().collect()
    }

    pub fn links(&self) -> Vec<Link> {
        let state = self.state.lock();
        let links = state.members.values().filter_map(|follower| match &follower.contact {
            Contact::Attached(link) => Some(link.clone()),
            _ => None,
        });
        links.collect()
    }

    /// With a new session. A copy that is not in sync must know the `version` which says so.
    pub fn new_link(&self, node: &NodeId, version: Option<u64>) -> Link {
        let mut state = self.state.lock();
        state.sessions += 1;
        let session = Session { epoch: self.epoch, number: state.sessions };
        Link { node: node.clone(), session, version: version.unwrap_or(state.version) }
    }

    /// From now on no write is acknowledged without this copy.
    pub fn admit(&self, link: Link, assignment: u64) {
        let node = link.node.clone();
        self.state
            .lock()
            .members
            .insert(node, Follower { assignment: Some(assignment), contact: Contact::Attached(link) });
    }

    pub fn set_contact(&self, node: &NodeId, contact: Contact) {
        let mut state = self.state.lock();
        state.announced = None;
        if let Some(follower) = state.members.get_mut(node) {
            follower.contact = contact;
        }
    }

    /// Does nothing if a later session has replaced that of `link`.
    pub fn break_link(&self, link: &Link, contact: Contact) {
        if let Some(follower) = self.state.lock().members.get_mut(&link.node)
            && matches!(&follower.contact, Contact::Attached(known) if known.session == link.session)
        {
            follower.contact = contact;
        }
    }

    pub fn take_departures(&self) -> Vec<Departure> {
        std::mem::take(&mut self.state.lock().departures)
    }

    pub fn has_announced(&self, next_seq_no: u64) -> bool {
        self.state.lock().announced == Some(next_seq_no)
    }

    pub fn note_announced(&self, next_seq_no: u64) {
        self.state.lock().announced = Some(next_seq_no);
    }

    /// False if the copy is recovering already.
    pub fn begin_recovery(&self, node: &NodeId) -> bool {
        self.state.lock().recovering.insert(node.clone())
    }

    pub fn end_recovery(&self, node: &NodeId) {
        self.state.lock().recovering.remove(node);
    }
}
