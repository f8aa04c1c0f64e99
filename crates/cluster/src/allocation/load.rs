//! How much each node holds.

use std::collections::BTreeMap;

use crate::{NodeId, ShardCopies};

/// A copy that is moving counts where it is going.
#[derive(Default)]
pub(super) struct Load(BTreeMap<NodeId, Share>);

#[derive(Clone, Copy, Default)]
pub(super) struct Share {
    pub copies: i64,
    pub primaries: i64,
}

impl Load {
    pub fn of<'a>(shards: impl IntoIterator<Item = &'a ShardCopies>) -> Self {
        let mut load = Self::default();
        shards.into_iter().for_each(|copies| load.add(copies, 1));
        load
    }

    pub fn on(&self, node: &NodeId) -> Share {
        self.0.get(node).copied().unwrap_or_default()
    }

    pub fn add(&mut self, copies: &ShardCopies, sign: i64) {
        for node in copies.assigned.keys().filter(|node| copies.replacement_of(node).is_none()) {
            let share = self.0.entry(node.clone()).or_default();
            share.copies += sign;
            share.primaries += sign * i64::from(copies.is_primary(node));
        }
    }
}
