//! OpenSearch's node filters, such as `_local`, `node-*` and `data:true,zone:b`.

use std::sync::Arc;

use shardfold_cluster::{Member, Metadata, NodeId};
use shardfold_model::Result;
use shardfold_model::json::choose;
use shardfold_model::pattern::glob_matches;

use crate::Ops;

impl Ops {
    /// The live nodes that the filters choose, by name. They apply in order, and none at all means every node.
    pub fn nodes(&self, filters: &[String]) -> Result<Vec<Arc<Member>>> {
        let metadata = self.metadata.snapshot();
        let mut chosen = Vec::new();
        // A node that the others have given up on can still speak for itself.
        for member in metadata.members.values().filter(|member| member.is_live() || member.id == *self.id()) {
            let mut is_chosen = filters.is_empty();
            for filter in filters {
                is_chosen = verdict(filter, member, &metadata, self.id())?.unwrap_or(is_chosen);
            }
            chosen.extend(is_chosen.then(|| member.clone()));
        }
        chosen.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(chosen)
    }
}

/// Under OpenSearch's names. Any node may be elected controller.
pub fn roles(member: &Member) -> Vec<&'static str> {
    let held = [("cluster_manager", true), ("coordinator", member.roles.coordinator), ("data", member.roles.shard)];
    held.into_iter().filter_map(|(role, is_held)| is_held.then_some(role)).collect()
}

/// `None` if the filter says nothing of this member.
fn verdict(filter: &str, member: &Member, metadata: &Metadata, own: &NodeId) -> Result<Option<bool>> {
    let by_role = |is_held: bool, wanted| {
        choose(wanted, &[("true", true), ("false", false)]).map(|wanted| is_held.then_some(wanted))
    };
    let fits = match (filter, filter.split_once(':')) {
        ("_all", _) => true,
        ("_local", _) => member.id == *own,
        ("_cluster_manager" | "_master", _) => metadata.controller.as_ref() == Some(&member.id),
        (_, Some(("data" | "shard", wanted))) => return by_role(member.roles.shard, wanted),
        (_, Some(("coordinator" | "ingest", wanted))) => return by_role(member.roles.coordinator, wanted),
        (_, Some(("coordinating_only", wanted))) => return by_role(!member.roles.shard, wanted),
        (_, Some(("cluster_manager" | "master", wanted))) => return by_role(true, wanted),
        (_, Some(("zone", pattern))) => member.zone.as_ref().is_some_and(|zone| glob_matches(pattern, zone)),
        _ => [member.id.as_str(), &member.name, member.host()].iter().any(|name| glob_matches(filter, name)),
    };
    Ok(fits.then_some(true))
}
