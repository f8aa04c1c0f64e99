//! Which copies are asked, and what happens when one of them fails at a chosen moment.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;
use shardfold_cluster::{Metadata, Presence};
use shardfold_coordinator::Search;
use shardfold_model::ErrorKind;

use super::cluster::{Cluster, eventually, search};
use super::probe::Fault;
use super::{colours, hidden_winner, largest_sum, top_five};
use crate::support::assert_matches;

/// How many shards each server is asked to search.
async fn asked(cluster: &Cluster, preference: &str) -> Vec<usize> {
    cluster.servers.iter().for_each(|server| server.probe.searches.store(0, SeqCst));
    cluster.search(preferring(preference)).await;
    cluster.servers.iter().map(|server| server.probe.searches.load(SeqCst)).collect()
}

fn preferring(preference: &str) -> Search {
    let mut search = top_five();
    search.scope.preference = Arc::new(preference.parse().unwrap());
    search
}

#[tokio::test]
async fn a_search_is_spread_over_the_nodes_unless_it_prefers_some() {
    let cluster = colours().await;
    cluster.add_replicas().await;
    assert_eq!(asked(&cluster, "").await, [1, 1, 1]);
    assert_eq!(asked(&cluster, "_shards:0|_replica").await, [0, 1, 0]);
    assert_eq!(asked(&cluster, "_shards:0,2|_primary").await, [1, 0, 1]);
    assert_eq!(asked(&cluster, "_prefer_nodes:server-1").await[1], 2);
    assert_eq!(asked(&cluster, "_only_nodes:*-0,server-1").await[2], 0);
    assert_eq!(asked(&cluster, "a session").await, asked(&cluster, "a session").await);
    let error = cluster.failure(preferring("_only_nodes:server-0")).await;
    assert!(error.reason.contains("shard [1]") && error.reason.contains("[preference]"), "{error}");
}

#[tokio::test]
async fn a_copy_that_fails_in_any_round_is_replaced_without_a_trace() {
    let mut cluster = hidden_winner().await;
    cluster.add_replicas().await;
    let expected = json!({
        "_shards": {"total": 3, "successful": 3, "failed": 0},
        "hits": {"total": {"value": 9003}},
        "aggregations": {"top": {"buckets": [{"key": "shared", "doc_count": 3, "sum": {"value": 27003.0},
            "best": {"hits": {"hits": [{"_source": {"n": 9002}}, {"_source": {"n": 9001}}]}}}]}},
    });
    let on_primaries = || Search { scope: preferring("_primary_first").scope, ..largest_sum() };
    for fault in [Fault::FailRefine, Fault::FailFetch] {
        cluster.servers[2].probe.set(fault);
        assert_matches(&cluster.search(on_primaries()).await, &expected);
        cluster.becomes_idle().await;
    }
    cluster.servers[2].stop().await;
    assert_matches(&cluster.search(on_primaries()).await, &expected);
    cluster.servers[0].stop().await;
    assert_eq!(cluster.failure(on_primaries()).await.kind, ErrorKind::NodeUnreachable);
}

#[tokio::test]
async fn a_call_that_hangs_is_given_up_when_its_node_leaves() {
    let cluster = colours().await;
    cluster.add_replicas().await;
    let stalled = &cluster.servers[2];
    stalled.probe.set(Fault::Stall);
    let leave = async {
        eventually("the search reaches the shard", || stalled.probe.stalled.load(SeqCst) == 1).await;
        let mark = |metadata: &mut Metadata| {
            Arc::make_mut(metadata.members.get_mut(&stalled.id()).unwrap()).presence = Presence::Left { at_millis: 0 };
            Ok(())
        };
        cluster.coordinator.metadata.update(mark).await.unwrap();
    };
    let (answer, ()) = tokio::join!(cluster.search(preferring("_primary_first")), leave);
    assert_matches(&answer, &json!({"_shards": {"successful": 3}, "hits": {"total": {"value": 417}}}));
    cluster.becomes_idle().await;
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_is_applied_once() {
    let cluster = Cluster::start().await;
    cluster.servers[1].probe.set(Fault::LoseAnswer);
    cluster.add(1, (0..10).map(|n| json!({"n": n}))).await;
    assert_eq!(cluster.coordinator.count(search(json!({}))).await.unwrap().count, 10);
}
