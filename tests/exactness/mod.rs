//! However documents are split into shards and segments, and in either collect mode, an answer equals that of a
//! naive implementation over one list of documents.

mod naive;
mod random;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::{Kept, Server, compare};

const SPLITS: u64 = 10;
const REQUESTS_PER_SPLIT: usize = 25;

#[test]
fn any_split_in_any_collect_mode_gives_the_naive_answer() {
    let server = Server::start();
    let seeds = std::env::var("EXACTNESS_SPLITS").map_or(SPLITS, |splits| splits.parse().unwrap());
    for seed in 0..seeds {
        let mut rng = StdRng::seed_from_u64(seed);
        let count = *[40, 400, 1_500, 5_000].choose(&mut rng).unwrap();
        let documents = load(&server, "split", random::documents(&mut rng, count), &mut rng);
        for _ in 0..REQUESTS_PER_SPLIT {
            let (query, aggs) = (random::query(&mut rng), random::aggregations(&mut rng, 3));
            for mode in [None, Some("depth_first"), Some("breadth_first")] {
                check(&server, "split", &documents, &query, &with_collect_mode(&aggs, mode), &format!("seed {seed}"));
            }
        }
        server.delete("/split");
    }
}

/// Every count ties, so no cut-off proves anything, and the keys fill several pages.
#[test]
fn massive_ties_are_settled_by_paging_through_keys() {
    let server = Server::start();
    let mut rng = StdRng::seed_from_u64(1);
    let document = |id: u64| json!({"id": id, "word": format!("w{}", id % 39_997), "whole": id % 39_997 % 3});
    let documents = load(
        &server,
        "ties",
        (0..44_000).filter(|id| !(40_000..43_990).contains(id)).map(document).collect(),
        &mut rng,
    );
    for order in [json!({"_count": "desc"}), json!({"_count": "asc"}), json!([{"spread": "desc"}, {"_key": "desc"}])] {
        let subs = json!({"spread": {"cardinality": {"field": "whole"}}, "ids": {"stats": {"field": "id"}}});
        let aggs = json!({"top": {"terms": {"field": "word", "size": 20, "order": order}, "aggs": subs}});
        check(&server, "ties", &documents, &json!({"match_all": {}}), &aggs, "ties");
    }
}

#[track_caller]
fn check(server: &Server, index: &str, documents: &[Value], query: &Value, aggs: &Value, context: &str) {
    let request = json!({"size": 0, "query": query, "aggs": aggs});
    let answer = server.post(&format!("/{index}/_search"), &request);
    let all: Vec<&Value> = documents.iter().collect();
    let expected = naive::aggregate(aggs, &naive::filter(query, &all), &all);
    if let Err(mismatch) = compare(&answer["aggregations"], &Value::Object(expected), &mut Kept::new()) {
        panic!("{context}: {mismatch}\nfor {request}");
    }
}

/// Spreads `documents` over random shards and segments, deletes a few, and returns the others.
fn load(server: &Server, index: &str, mut documents: Vec<Value>, rng: &mut StdRng) -> Vec<Value> {
    let shards = rng.random_range(1..=5) + usize::from(documents.len() > 10_000);
    let settings = json!({"number_of_shards": shards, "refresh_interval": -1});
    server.put(&format!("/{index}"), &json!({"settings": settings, "mappings": random::mapping()}));
    // Routing by a field gives each shard other favourites than the whole has.
    let routed_by = *["id", "id", "whole", "colour"].choose(rng).unwrap();
    let action = |kind: &str, document: &Value| json!({kind: {"_id": document["id"].to_string(), "routing": document[routed_by].to_string()}});
    let send =
        |body: String| assert!(server.request("POST", &format!("/{index}/_bulk?refresh=true"), &body).is_success());
    for segment in documents.chunks(documents.len().div_ceil(rng.random_range(1..=4))) {
        send(segment.iter().map(|document| format!("{}\n{document}\n", action("index", document))).collect());
    }
    if rng.random_bool(0.5) {
        documents.shuffle(rng);
        let deleted = documents.split_off(documents.len() - documents.len() / 20);
        send(deleted.iter().map(|document| format!("{}\n", action("delete", document))).collect());
    }
    documents
}

fn with_collect_mode(aggs: &Value, mode: Option<&str>) -> Value {
    let mut aggs = aggs.clone();
    for aggregation in aggs.as_object_mut().unwrap().values_mut() {
        if let Some(terms) = aggregation.get_mut("terms") {
            terms["collect_mode"] = json!(mode);
        }
        if let Some(subs) = aggregation.get_mut("aggs") {
            *subs = with_collect_mode(subs, mode);
        }
    }
    aggs
}
