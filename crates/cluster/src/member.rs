//! The nodes of a cluster, as the metadata records them.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardfold_model::{Error, Result};

use crate::Metadata;
use crate::metadata::new_uuid;

/// Names a data directory for as long as it exists, so a wiped one is another node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(Arc<str>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub id: NodeId,
    pub name: String,
    /// A small number that no other member has.
    pub ordinal: u16,
    pub roles: Roles,
    pub zone: Option<String>,
    pub addresses: Addresses,
    pub presence: Presence,
    /// The operator has asked for its copies to move elsewhere.
    pub draining: bool,
}

/// What a node says of itself when it starts.
#[derive(Debug, Clone, Default)]
pub struct Profile {
    pub name: String,
    pub roles: Roles,
    pub zone: Option<String>,
    pub addresses: Addresses,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roles {
    pub coordinator: bool,
    pub shard: bool,
}

/// Each is `HOST:PORT`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addresses {
    pub grpc: String,
    pub http: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Presence {
    Live,
    /// Still answers, but takes on no work.
    Stopping,
    /// It stopped, or its lease ran out.
    Left {
        at_millis: i64,
    },
}

impl Metadata {
    /// Those that hold a lease, in the order of their ids.
    pub fn live_members(&self) -> impl Iterator<Item = &Arc<Member>> {
        self.members.values().filter(|member| member.is_live())
    }

    pub fn live_member(&self, id: &NodeId) -> Option<&Arc<Member>> {
        self.members.get(id).filter(|member| member.is_live())
    }

    /// For messages. A node that is forgotten goes by its id.
    pub fn node_name<'a>(&'a self, id: &'a NodeId) -> &'a str {
        self.members.get(id).map_or(id.as_str(), |member| &member.name)
    }
}

impl Member {
    pub fn new(id: NodeId, profile: Profile) -> Self {
        let Profile { name, roles, zone, addresses } = profile;
        Self { id, name, ordinal: 0, roles, zone, addresses, presence: Presence::Live, draining: false }
    }

    /// The host of its gRPC address. Nodes of one host are taken to share a machine.
    pub fn host(&self) -> &str {
        self.addresses.grpc.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']))
    }

    /// True also while it is stopping.
    pub fn is_live(&self) -> bool {
        !matches!(self.presence, Presence::Left { .. })
    }
}

impl NodeId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn random() -> Self {
        Self(new_uuid().into())
    }
}

impl From<&str> for NodeId {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Default for Roles {
    fn default() -> Self {
        Self { coordinator: true, shard: true }
    }
}

impl FromStr for Roles {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        list.split(',').try_fold(Self { coordinator: false, shard: false }, |roles, role| match role.trim() {
            "coordinator" => Ok(Self { coordinator: true, ..roles }),
            "shard" => Ok(Self { shard: true, ..roles }),
            other => Err(Error::illegal_argument(format!("[{other}] is not a role; use coordinator, shard or both"))),
        })
    }
}
