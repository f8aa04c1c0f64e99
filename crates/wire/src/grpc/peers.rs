//! The other nodes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use shardfold_agg_core::limits::MemoryPool;
use shardfold_model::Result;
use tonic::transport::ClientTlsConfig;

use super::{PeerChannel, RemoteNode};

/// One connection to each node, by its gRPC address, `HOST:PORT`. Use it inside a tokio runtime.
#[derive(Default)]
pub struct Peers {
    tls: Option<ClientTlsConfig>,
    memory: Arc<MemoryPool>,
    nodes: RwLock<HashMap<String, Arc<RemoteNode>>>,
}

impl Peers {
    pub fn new(tls: Option<ClientTlsConfig>) -> Self {
        Self { tls, ..Self::default() }
    }

    /// Has `memory` pay for the shards' answers while they arrive.
    pub fn within(self, memory: Arc<MemoryPool>) -> Self {
        Self { memory, ..self }
    }

    /// Always a clone of the same `Arc` for one address.
    pub fn node(&self, address: &str) -> Result<Arc<RemoteNode>> {
        if let Some(node) = self.nodes.read().get(address) {
            return Ok(node.clone());
        }
        let node = Arc::new(RemoteNode::new(PeerChannel::new(address, self.tls.as_ref())?, self.memory.clone()));
        Ok(self.nodes.write().entry(address.into()).or_insert(node).clone())
    }

    pub fn channel(&self, address: &str) -> Result<PeerChannel> {
        Ok(self.node(address)?.channel.clone())
    }
}
