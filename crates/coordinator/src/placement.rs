//! Which node holds a shard.

use std::sync::Arc;

use shardfold_model::index::IndexDefinition;
use shardfold_wire::ShardNode;

pub trait Placement: Send + Sync {
    /// Shards of one node get clones of one `Arc`.
    fn node(&self, index: &IndexDefinition, shard: u32) -> Arc<dyn ShardNode>;

    /// Every node that may hold shards.
    fn nodes(&self) -> Vec<Arc<dyn ShardNode>>;
}

/// All shards are on this node.
pub struct SingleNode(pub Arc<dyn ShardNode>);

impl Placement for SingleNode {
    fn node(&self, _: &IndexDefinition, _: u32) -> Arc<dyn ShardNode> {
        self.0.clone()
    }

    fn nodes(&self) -> Vec<Arc<dyn ShardNode>> {
        vec![self.0.clone()]
    }
}
