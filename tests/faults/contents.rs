//! Reads every copy of an index by itself, and compares them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::journal::Journal;
use crate::support::{Cluster, ShardCopy, wait_for};

/// Hits by id, with their source, version, sequence number and term.
pub type Contents = BTreeMap<String, Value>;

/// What the primaries hold, once no client writes any more.
pub fn contents(cluster: &Cluster, index: &str, journal: &Journal) -> Contents {
    // A write whose client gave up may still arrive, so only a reading that repeats counts.
    let mut previous = None;
    let copies = wait_for("the copies to stand still", || {
        cluster.wait_until_green();
        cluster.client().try_get(&format!("/{index}/_refresh"))?;
        let read = |copy: ShardCopy| Ok((read_copy(cluster, index, &copy, journal)?, copy));
        let copies = cluster.copies(index).into_iter().map(read).collect::<Result<Vec<_>, String>>()?;
        let is_same = previous.replace(copies.clone()).is_some_and(|previous| previous == copies);
        is_same.then_some(copies).ok_or("they still change".to_owned())
    });

    let mut all = Contents::new();
    for (expected, primary) in copies.iter().filter(|(_, copy)| copy.is_primary) {
        for (found, replica) in copies.iter().filter(|(_, copy)| copy.shard == primary.shard) {
            if let Some(id) = expected.keys().chain(found.keys()).find(|id| expected.get(*id) != found.get(*id)) {
                let (expected, found) = (json!(expected.get(id)), json!(found.get(id)));
                journal.violation(format!("[{index}] has {expected} on {primary:?}, but {found} on {replica:?}"));
            }
        }
        all.extend(expected.clone());
    }
    all
}

fn read_copy(cluster: &Cluster, index: &str, copy: &ShardCopy, journal: &Journal) -> Result<Contents, String> {
    let node = &cluster.nodes[copy.node.ok_or("a copy has no node")?];
    let (shard, name) = (copy.shard, &node.name);
    let options = "size=1000000&version=true&seq_no_primary_term=true&sort=_doc";
    let answer =
        node.client.try_get(&format!("/{index}/_search?{options}&preference=_shards:{shard}|_only_nodes:{name}"))?;
    let mut contents = Contents::new();
    for hit in answer["hits"]["hits"].as_array().unwrap() {
        let mut hit = hit.clone();
        hit["sort"].take();
        if let Some(twin) = contents.insert(hit["_id"].as_str().unwrap().to_owned(), hit) {
            journal.violation(format!("[{index}][{shard}] on {name} has two documents with the id of {twin}"));
        }
    }
    Ok(contents)
}
