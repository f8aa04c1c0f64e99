//! The limits of `docs/limits.md`, and overload. `OVERLOAD_SECONDS=N` makes the overload longer and its data larger.

mod call;
mod clients;
mod expensive;
mod overload;
mod table;
mod watch;

use serde_json::Value;

use crate::support::{Client, wait_for};

/// An object with `count` members, named `prefix0` and so on.
fn numbered(prefix: &str, count: usize, value: impl Fn(usize) -> Value) -> Value {
    (0..count).map(|number| (format!("{prefix}{number}"), value(number))).collect()
}

fn joined(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

/// Waits until no node holds memory for a request, or a view of a shard.
#[track_caller]
pub fn wait_until_idle(client: &Client) {
    wait_until_holding(client, 0);
}

/// Likewise, but for `most_bytes` in all. Returns how many they are.
#[track_caller]
fn wait_until_holding(client: &Client, most_bytes: u64) -> u64 {
    wait_for("requests to let go of memory and shards", || {
        let stats = client.try_get("/_nodes/stats/indices,breaker")?;
        let nodes = stats["nodes"].as_object().unwrap();
        let sum = |path| nodes.values().map(|node| node.pointer(path).unwrap().as_u64().unwrap()).sum::<u64>();
        match (sum("/indices/search/open_contexts"), sum("/breakers/request/estimated_size_in_bytes")) {
            (0, bytes) if bytes <= most_bytes => Ok(bytes),
            (contexts, bytes) => Err(format!("{contexts} contexts and {bytes} bytes")),
        }
    })
}
