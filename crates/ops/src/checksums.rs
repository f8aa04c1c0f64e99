//! Shows whether the copies of a shard are identical.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use shardfold_cluster::{IndexMetadata, NodeId};
use shardfold_model::Result;
use shardfold_wire::Checksum;

use crate::Ops;
use crate::ask::Question;

impl Ops {
    /// By node, index uuid and shard. The copies of a node that does not answer in time are missing.
    pub async fn checksums(
        &self,
        indices: &[Arc<IndexMetadata>],
        timeout: Duration,
    ) -> Result<HashMap<(NodeId, String, u32), Checksum>> {
        let question = Question::Checksums(indices.iter().map(|index| index.definition.uuid.clone()).collect());
        let mut found = HashMap::new();
        for reply in self.ask::<Vec<_>>(self.nodes(&["data:true".to_owned()])?, &question, timeout).await {
            for (uuid, shard, checksum) in reply.answer.unwrap_or_default() {
                found.insert((reply.node.id.clone(), uuid, shard), checksum);
            }
        }
        Ok(found)
    }
}
