//! Slices need shards too large for a quick test through HTTP, so they are forced here on columns in memory.

use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use shardfold_model::mapping::{Field, Mapping};
use shardfold_model::query::Query;
use shardfold_model::{ErrorKind, Result};

use super::*;
use crate::data::{Column, ColumnValues, DocSet, FieldColumns, Scores, ShardData};
use crate::engine::ShardContext;
use crate::limits::{Limits, MemoryPool};

/// Full columns of whole numbers. `time` ascends, `skewed` drifts with it, and every query but `match_all` matches
/// one document in three.
struct Numbers {
    mapping: Arc<Mapping>,
    sizes: Vec<u32>,
    seed: u64,
}

impl ShardData for Numbers {
    fn digests(&self, _: &crate::data::DigestQuery) -> Result<crate::data::Digests> {
        unreachable!("these tests only search")
    }

    fn index_name(&self) -> &str {
        "numbers"
    }

    fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    fn segment_sizes(&self) -> &[u32] {
        &self.sizes
    }

    fn matches(&self, query: &Query, _: Option<&str>) -> Result<Vec<DocSet>> {
        let matches = |&size: &u32| match query {
            Query::MatchAll => DocSet::Range(0..size),
            _ => DocSet::List((0..size).step_by(3).collect()),
        };
        Ok(self.sizes.iter().map(matches).collect())
    }

    fn scores(&self, _: &Query) -> Result<Scores> {
        Ok(Scores::Constant(1.0))
    }

    fn columns(&self, field: &Field, _: &[usize]) -> Result<FieldColumns> {
        let mut rng = StdRng::seed_from_u64(self.seed + field.path.len() as u64);
        let mut column = |size: u32| {
            let values = (0..i64::from(size)).map(|doc| match field.path.as_str() {
                "time" => doc * 10,
                "skewed" => doc / 300 + (rng.random::<f64>().powi(2) * 400.0) as i64,
                _ => rng.random_range(-50..50),
            });
            Arc::new(Column::new(None, ColumnValues::ints(-50, 100_000, values)))
        };
        let segments = self.sizes.iter().map(|&size| (field.path != "_doc_count").then(|| column(size))).collect();
        Ok(FieldColumns { segments, ..FieldColumns::default() })
    }
}

/// Searches two shards, sending every round through its serialised form.
fn search(body: &Value, slices: usize, limits: &Limits) -> Result<Value> {
    let properties = json!({"time": {"type": "date"}, "skewed": {"type": "long"}, "level": {"type": "long"}});
    let mapping = Arc::new(Mapping::parse(&json!({"properties": properties}))?);
    let options = SearchOptions { now: 0, max_buckets: 65_535, max_result_window: 10_000 };
    let request = SearchRequest::parse(body.clone(), std::slice::from_ref(&mapping), options)?;
    let request = Arc::new(SearchRequest::decode(&request.encode(), crate::limits::Reservation::unlimited())?);
    let mut reduction = Reduction::new(request.clone(), limits.clone());
    let mut shards = Vec::new();
    for (number, sizes) in (0..).zip([vec![9_000, 10, 3_000], vec![7_000]]) {
        let data = Arc::new(Numbers { mapping: mapping.clone(), sizes, seed: 100 * u64::from(number) });
        let matches = data.matches(&request.query, None)?;
        let context = ShardContext::new(request.clone(), data, number, limits.clone());
        let (shard, answer) = ShardSearch::collect(context, &matches, slices)?;
        reduction.add(over_the_wire(&answer))?;
        shards.push(shard);
    }
    while let Some(refinement) = reduction.next_round()? {
        for shard in &mut shards {
            reduction.add(over_the_wire(&shard.refine(&over_the_wire(&refinement))?))?;
        }
    }
    Ok(serde_json::to_value(reduction.render(Vec::new(), RenderOptions::default())?)?)
}

fn over_the_wire<T: Serialize + for<'de> Deserialize<'de>>(message: &T) -> T {
    postcard::from_bytes(&postcard::to_stdvec(message).unwrap()).unwrap()
}

fn nested_terms(order: &Value, min_doc_count: u32) -> Value {
    let metrics = json!({"m": {"stats": {"field": "level"}}, "d": {"cardinality": {"field": "level"}}});
    let terms = json!({"field": "skewed", "size": 4, "order": order, "min_doc_count": min_doc_count});
    let inner = json!({"terms": terms, "aggs": metrics});
    json!({
        "top": inner,
        "by_time": {"date_histogram": {"field": "time", "fixed_interval": "20s"}, "aggs": {"top": inner}},
        "all": {"global": {}, "aggs": {"levels": {"terms": {"field": "level", "size": 3}, "aggs": {"top": inner}}}},
    })
}

#[test]
fn slices_do_not_change_an_answer() {
    let limits = Limits::new(MemoryPool::new(1 << 30), None);
    for (case, path) in (0..).zip(["_count", "_key", "m.sum", "m.avg", "m.min", "d"]) {
        for (direction, query) in [("desc", json!({"match_all": {}})), ("asc", json!({"term": {"level": 1}}))] {
            let body = json!({"size": 0, "query": query, "aggs": nested_terms(&json!({path: direction}), case % 3)});
            let whole = search(&body, 1, &limits).unwrap();
            assert_eq!(whole["aggregations"]["top"]["buckets"].as_array().unwrap().len(), 4);
            for slices in [2, 5] {
                assert_eq!(search(&body, slices, &limits).unwrap(), whole, "{slices} slices of {body}");
            }
        }
    }
}

#[test]
fn a_field_that_was_unknown_when_the_search_was_parsed_is_not_misread() {
    let mapping = Arc::new(Mapping::parse(&json!({"properties": {"level": {"type": "long"}}})).unwrap());
    for body in [json!({"sort": "level"}), json!({"aggs": {"t": {"terms": {"field": "level"}}}})] {
        let request = Arc::new(SearchRequest::parse(body, &[], SearchOptions::UNLIMITED).unwrap());
        let data = Arc::new(Numbers { mapping: mapping.clone(), sizes: vec![10], seed: 0 });
        let matches = data.matches(&request.query, None).unwrap();
        let context = ShardContext::new(request, data, 0, Limits::new(Arc::default(), None));
        assert_eq!(
            ShardSearch::collect(context, &matches, 1).err().map(|error| error.kind),
            Some(ErrorKind::QueryShard)
        );
    }
}

#[test]
fn a_search_stops_at_its_limits_and_gives_its_memory_back() {
    let body = json!({"size": 0, "aggs": nested_terms(&json!({"_count": "desc"}), 1)});
    let failure = |limits: &Limits| search(&body, 2, limits).err().map(|error| error.kind);
    let (small, large) = (MemoryPool::new(100_000), MemoryPool::new(1 << 30));
    assert_eq!(failure(&Limits::new(small.clone(), None)), Some(ErrorKind::MemoryBudget));
    assert_eq!(failure(&Limits::new(large.clone(), Some(std::time::Instant::now()))), Some(ErrorKind::Timeout));
    let limits = Limits::new(large.clone(), None);
    assert_eq!(failure(&limits), None);
    limits.cancel();
    assert_eq!(failure(&limits), Some(ErrorKind::Cancelled));
    assert_eq!((small.used(), large.used()), (0, 0));
}
