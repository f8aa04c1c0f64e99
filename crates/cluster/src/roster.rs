//! How members come and go in the metadata.

use std::sync::Arc;

use shardfold_model::{Error, Result};

use crate::{Member, Metadata, NodeId, Presence};

/// Ordinals fit in ten bits.
const MAX_MEMBERS: u16 = 1024;

impl Metadata {
    /// Takes in a process that has just started. It knows nothing of the writes that its predecessor had in flight, so
    /// its primaries need new epochs.
    pub(crate) fn admit_member(&mut self, member: &Member, now_millis: i64) -> Result<()> {
        if self.live_members().all(|live| live.id == member.id) {
            // The whole cluster was down: the others get their full grace to come back.
            Arc::make_mut(&mut self.settings).transient = Default::default();
            for other in self.members.values_mut() {
                Arc::make_mut(other).presence = Presence::Left { at_millis: now_millis };
            }
        }
        for index in self.indices.values_mut() {
            if index.copies.iter().any(|copies| copies.is_primary(&member.id)) {
                for copies in &mut Arc::make_mut(index).copies {
                    copies.primary.take_if(|primary| *primary == member.id);
                }
            }
        }
        self.enrol(member)
    }

    /// Records the member as live.
    pub(crate) fn enrol(&mut self, member: &Member) -> Result<()> {
        let is_free =
            |ordinal: &u16| self.members.values().all(|other| other.ordinal != *ordinal || other.id == member.id);
        let ordinal = std::iter::once(member.ordinal).chain(0..MAX_MEMBERS).find(is_free);
        let ordinal =
            ordinal.ok_or_else(|| Error::illegal_argument(format!("a cluster has at most {MAX_MEMBERS} nodes")))?;
        self.members.insert(member.id.clone(), Arc::new(Member { ordinal, ..member.clone() }));
        self.roster += 1;
        Ok(())
    }

    pub(crate) fn set_presence(&mut self, node: &NodeId, presence: Presence) {
        if let Some(member) = self.members.get_mut(node) {
            Arc::make_mut(member).presence = presence;
            self.roster += 1;
        }
    }

    /// Members without a lease have left, and the one with the oldest is the controller.
    pub(crate) fn observe_leases(&mut self, seated: &[NodeId], now_millis: i64) {
        let live: Vec<_> = self.live_members().map(|member| member.id.clone()).collect();
        for node in live.iter().filter(|node| !seated.contains(node)) {
            self.set_presence(node, Presence::Left { at_millis: now_millis });
        }
        self.controller = seated.first().cloned();
    }
}
