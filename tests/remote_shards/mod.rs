//! A coordinator whose shards lie behind gRPC, on three servers with real sockets.

mod cluster;
mod probe;
mod retries;

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::{Value, json};
use shardfold_cluster::Rights;
use shardfold_coordinator::{GetRequest, RenderOptions, Search};
use shardfold_model::ErrorKind;
use shardfold_wire::Maintenance;

use crate::support::assert_matches;
use cluster::{Cluster, INDEX, eventually, search};
use probe::Fault;

const COLOURS: [&[(&str, usize)]; 3] = [
    &[
        ("Blue", 25),
        ("Red", 18),
        ("Green", 6),
        ("Yellow", 3),
        ("Purple", 2),
        ("Orange", 2),
        ("Brown", 2),
        ("Pink", 2),
        ("Teal", 1),
    ],
    &[
        ("Blue", 30),
        ("Red", 25),
        ("Orange", 17),
        ("Maroon", 16),
        ("Brown", 15),
        ("Pink", 14),
        ("Teal", 10),
        ("White", 8),
        ("Green", 6),
    ],
    &[
        ("Blue", 45),
        ("Green", 44),
        ("Maroon", 36),
        ("Brown", 30),
        ("Purple", 29),
        ("Pink", 28),
        ("White", 2),
        ("Yellow", 1),
    ],
];

async fn colours() -> Cluster {
    let cluster = Cluster::start().await;
    for (shard, counts) in (0..).zip(COLOURS) {
        let documents = counts.iter().flat_map(|&(key, count)| (0..count).map(move |n| json!({"key": key, "n": n})));
        cluster.add(shard, documents).await;
    }
    cluster
}

fn top_five() -> Search {
    search(json!({"size": 0, "aggs": {"top": {"terms": {"field": "key", "size": 5}}}}))
}

fn partial(search: Search) -> Search {
    Search { allow_partial: true, ..search }
}

fn with_timeout(mut search: Search, timeout: &str) -> Search {
    search.body.insert("timeout".into(), timeout.into());
    search
}

fn buckets(counts: &[(&str, u64)]) -> Value {
    counts.iter().map(|(key, count)| json!({"key": key, "doc_count": count})).collect()
}

/// The exact answer for the first two shards, flagged as lacking the third.
fn without_the_last_shard(failure: &str) -> Value {
    json!({
        "_shards": {"total": 3, "successful": 2, "failed": 1,
            "failures": [{"index": INDEX, "shard": 2, "reason": {"type": failure}}]},
        "hits": {"total": {"value": 202}},
        "aggregations": {"top": {"doc_count_error_upper_bound": 0,
            "buckets": buckets(&[("Blue", 55), ("Red", 43), ("Orange", 19), ("Brown", 17), ("Maroon", 16)])}},
    })
}

#[tokio::test]
async fn writes_and_their_errors_cross_the_wire() {
    let cluster = Cluster::start().await;
    let coordinator = &cluster.coordinator;
    let large = json!({"padding": "x".repeat(5 << 20)});
    let results = cluster.create(&[("a", &large), ("b", &json!({"new_field": 1})), ("a", &json!({}))]).await;
    assert_eq!(results, [None, None, Some(ErrorKind::VersionConflict)]);

    let get = async |id: &str| {
        coordinator
            .get(GetRequest { index: INDEX.into(), id: id.into(), routing: None, system: false }, &Rights::default())
            .await
    };
    assert_eq!(get("a").await.unwrap().document.unwrap().source, large.to_string());
    assert_eq!(get("c").await.unwrap().document, None);

    let indices = coordinator.indices(INDEX, Default::default()).unwrap();
    coordinator.maintain(&indices, Maintenance::ForceMerge { max_segments: 1 }).await.unwrap();
    assert_eq!(coordinator.count(search(json!({}))).await.unwrap().count, 2);
    let answer = cluster.search(search(json!({"query": {"term": {"new_field": 1}}}))).await;
    assert_matches(&answer, &json!({"hits": {"hits": [{"_id": "b"}]}}));

    let error = cluster.failure(search(json!({"query": {"term": {"n": "many"}}}))).await;
    assert_eq!((error.kind.http_status(), error.index.as_deref()), (400, Some(INDEX)));
    coordinator.delete_indices(INDEX, Default::default(), false).await.unwrap();
}

#[tokio::test]
async fn an_explicit_shard_size_takes_one_round_and_reports_its_errors() {
    let cluster = colours().await;
    let terms = json!({"field": "key", "size": 5, "shard_size": 5, "show_term_doc_count_error": true});
    let answer = cluster.search(search(json!({"size": 0, "aggs": {"top": {"terms": terms}}}))).await;
    let expected = json!({"doc_count_error_upper_bound": 46, "sum_other_doc_count": 125, "buckets": [
        {"key": "Blue", "doc_count": 100, "doc_count_error_upper_bound": 0},
        {"key": "Maroon", "doc_count": 52, "doc_count_error_upper_bound": 2},
        {"key": "Green", "doc_count": 50, "doc_count_error_upper_bound": 15},
        {"key": "Brown", "doc_count": 47, "doc_count_error_upper_bound": 0},
        {"key": "Red", "doc_count": 43, "doc_count_error_upper_bound": 29},
    ]});
    assert_matches(&answer["aggregations"]["top"], &expected);
    assert_eq!(cluster.refinements(), 0);
}

#[tokio::test]
async fn top_terms_are_exact_by_default() {
    let cluster = colours().await;
    let exact = buckets(&[("Blue", 100), ("Green", 56), ("Maroon", 52), ("Brown", 47), ("Pink", 44)]);
    let expected = json!({"doc_count_error_upper_bound": 0, "sum_other_doc_count": 118, "buckets": exact});
    assert_matches(&cluster.search(top_five()).await["aggregations"]["top"], &expected);
    cluster.becomes_idle().await;
}

#[tokio::test]
async fn sketches_and_script_states_cross_the_wire() {
    let cluster = colours().await;
    let counter = json!({
        "init_script": "state.seen = [0]",
        "map_script": "state.seen[0] += 1",
        "combine_script": "return state",
        "reduce_script": "long all = 0; for (one in states) { all += one.seen[0] } return all",
    });
    let aggs = json!({
        "stats": {"extended_stats": {"field": "n"}},
        "distinct": {"cardinality": {"field": "key"}},
        "highest": {"percentiles": {"field": "n", "percents": [100]}},
        "counted": {"scripted_metric": counter},
    });
    let expected = json!({
        "stats": {"count": 417, "max": 44.0},
        "distinct": {"value": 11},
        "highest": {"values": {"100.0": 44.0}},
        "counted": {"value": 417},
    });
    assert_matches(&cluster.search(search(json!({"size": 0, "aggs": aggs}))).await["aggregations"], &expected);
}

/// Each shard has thousands of keys of its own that beat the one key that they share.
async fn hidden_winner() -> Cluster {
    let cluster = Cluster::start().await;
    for shard in 0..3 {
        let own = (0..3000).map(|at| json!({"key": format!("{shard}-{at:04}"), "n": 10_000 + at}));
        cluster.add(shard, own.chain([json!({"key": "shared", "n": 9000 + shard})])).await;
    }
    cluster
}

fn largest_sum() -> Search {
    let inner = json!({"sum": {"sum": {"field": "n"}}, "best": {"top_hits": {"size": 2, "sort": {"n": "desc"}}}});
    let terms = json!({"field": "key", "size": 1, "order": {"sum": "desc"}});
    search(json!({"size": 0, "aggs": {"top": {"terms": terms, "aggs": inner}}}))
}

#[tokio::test]
async fn refinement_finds_a_winner_that_no_shard_ranks_highly() {
    let cluster = hidden_winner().await;
    let hits = json!([{"_source": {"n": 9002}}, {"_source": {"n": 9001}}]);
    let expected =
        json!([{"key": "shared", "doc_count": 3, "sum": {"value": 27003.0}, "best": {"hits": {"hits": hits}}}]);
    assert_matches(&cluster.search(largest_sum()).await["aggregations"]["top"]["buckets"], &expected);
    assert!(cluster.refinements() > 0);
    cluster.becomes_idle().await;
}

#[tokio::test]
async fn a_shard_lost_in_a_later_round_leaves_no_trace_in_a_partial_answer() {
    let cluster = hidden_winner().await;
    for fault in [Fault::FailRefine, Fault::FailFetch] {
        cluster.servers[2].probe.set(fault);
        assert_eq!(cluster.failure(largest_sum()).await.kind, ErrorKind::Storage);
        let expected = json!({
            "_shards": {"successful": 2, "failed": 1},
            "hits": {"total": {"value": 6002}},
            "aggregations": {"top": {"buckets": [{"key": "shared", "doc_count": 2, "sum": {"value": 18001.0}}]}},
        });
        assert_matches(&cluster.search(partial(largest_sum())).await, &expected);
    }
    cluster.becomes_idle().await;
}

#[tokio::test]
async fn answers_are_not_capped_by_the_size_of_a_message() {
    let cluster = Cluster::start().await;
    let key = |at: usize| format!("{at:04}{}", "k".repeat(10_000));
    cluster.add(0, (0..500).map(|at| json!({"key": key(at), "n": at}))).await;
    let body = json!({"size": 500, "sort": "n", "aggs": {"all": {"terms": {"field": "key", "size": 500}}}});
    let answer = cluster.search(search(body)).await;
    let buckets: Value = (0..500).map(|at| json!({"key": key(at)})).collect();
    let hits: Value = (0..500).map(|at| json!({"_source": {"key": key(at)}})).collect();
    assert_matches(&answer, &json!({"hits": {"hits": hits}, "aggregations": {"all": {"buckets": buckets}}}));
}

#[tokio::test]
async fn a_scroll_visits_every_document_once() {
    let cluster = colours().await;
    for sort in [json!("_doc"), json!("_score"), json!({"key": "desc"})] {
        let first = Search { scroll: Some(Duration::from_mins(10)), ..search(json!({"size": 40, "sort": sort})) };
        let mut page = cluster.search(first).await;
        let id = page["_scroll_id"].as_str().unwrap().to_owned();
        let mut seen = Vec::new();
        while let Some(hits) = page["hits"]["hits"].as_array().filter(|hits| !hits.is_empty()) {
            seen.extend(hits.iter().map(|hit| hit["_id"].to_string()));
            let next = cluster.coordinator.next_page(&id, None, RenderOptions::default(), &Rights::default()).await;
            page = serde_json::from_slice(&next.unwrap()).unwrap();
        }
        assert_eq!((seen.len(), seen.iter().collect::<HashSet<_>>().len()), (417, 417), "{sort}");
        assert_eq!(cluster.coordinator.free_scrolls(&[id], &Rights::default()).await.unwrap(), 1);
    }
    cluster.becomes_idle().await;
}

#[tokio::test]
async fn a_stopped_server_is_an_error_unless_partial_results_are_allowed() {
    let mut cluster = colours().await;
    cluster.servers[2].stop().await;
    let error = cluster.failure(top_five()).await;
    assert_eq!(error.kind, ErrorKind::NodeUnreachable);
    assert!(error.reason.contains("shard [2] of index [remote]"), "{error}");
    assert_matches(&cluster.search(partial(top_five())).await, &without_the_last_shard("node_not_connected_exception"));

    cluster.servers[0].stop().await;
    cluster.servers[1].stop().await;
    assert_eq!(cluster.failure(partial(top_five())).await.kind, ErrorKind::NodeUnreachable);
}

#[tokio::test]
async fn a_timeout_stops_the_search_everywhere() {
    let cluster = colours().await;
    cluster.servers[2].probe.set(Fault::Stall);
    assert_eq!(cluster.failure(with_timeout(top_five(), "100ms")).await.kind, ErrorKind::Timeout);
    cluster.becomes_idle().await;

    let answer = cluster.search(partial(with_timeout(top_five(), "3s"))).await;
    assert_matches(&answer, &without_the_last_shard("timeout_exception"));
    assert_eq!(answer["timed_out"], true);
    cluster.becomes_idle().await;
}

#[tokio::test]
async fn a_client_that_goes_away_stops_its_search_everywhere() {
    let cluster = colours().await;
    let stalled = &cluster.servers[2];
    stalled.probe.set(Fault::Stall);
    let coordinator = cluster.coordinator.clone();
    let client = tokio::spawn(async move { coordinator.search(top_five()).await.is_ok() });
    eventually("the search reaches the shard", || stalled.probe.stalled.load(SeqCst) == 1).await;
    assert!(cluster.memory.used() > 0);
    client.abort();
    cluster.becomes_idle().await;
}
