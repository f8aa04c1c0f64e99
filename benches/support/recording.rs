//! What shards answered in each round of a search, kept so that the coordinator's work can be timed alone.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use shardfold_agg_core::search::{Matches, Reduction, RenderOptions, SearchRequest};

use super::{MemoryShard, limits, metric, request, terms};

pub struct Recording {
    request: Arc<SearchRequest>,
    /// Each round's answers, as they travel.
    pub rounds: Vec<Vec<Vec<u8>>>,
}

pub fn reduce_cases() -> Vec<(&'static str, Value)> {
    let by_sum = json!({"terms": {"field": "user", "order": {"sum": "desc"}}, "aggs": metric("sum", "bytes")});
    let hourly = json!({"date_histogram": {"field": "ts", "fixed_interval": "1h"}, "aggs": metric("avg", "latency")});
    vec![
        ("stats", metric("stats", "latency")),
        ("top_services", terms("service", 10, json!({}))),
        ("top_paths", terms("path", 10, json!({}))),
        ("top_users_by_sum", json!({"users": by_sum})),
        ("hourly_avg", json!({"hours": hourly})),
        ("cardinality", metric("cardinality", "user")),
        ("terms_percentiles", terms("service", 10, metric("percentiles", "latency"))),
        ("two_levels", terms("region", 12, terms("service", 50, metric("sum", "bytes")))),
    ]
}

impl Recording {
    pub fn new(aggs: &Value, shards: &[Arc<MemoryShard>]) -> Result<Self> {
        let request = request(aggs)?;
        let start = |(shard, number): (&Arc<MemoryShard>, u32)| {
            Matches::find(&request, shard.clone(), number, limits())?.collect(1)
        };
        let (mut searches, mut answers): (Vec<_>, Vec<_>) =
            shards.iter().zip(0..).map(start).collect::<Result<_, _>>()?;
        let (mut reduction, mut rounds) = (Reduction::new(request.clone(), limits()), Vec::new());
        loop {
            rounds.push(answers.iter().map(postcard::to_stdvec).collect::<Result<_, _>>()?);
            answers.into_iter().try_for_each(|answer| reduction.add(answer))?;
            let Some(question) = reduction.next_round()? else { return Ok(Self { request, rounds }) };
            answers = searches.iter_mut().map(|search| search.refine(&question)).collect::<Result<_, _>>()?;
        }
    }

    /// Encodes the questions, decodes and merges the answers, and writes the JSON. Gives that, and the bytes that
    /// each shard was sent.
    pub fn replay(&self) -> Result<(Vec<u8>, usize)> {
        let (mut reduction, mut sent) = (Reduction::new(self.request.clone(), limits()), self.request.encode().len());
        for answers in &self.rounds {
            for answer in answers {
                reduction.add(postcard::from_bytes(answer)?)?;
            }
            if let Some(question) = reduction.next_round()? {
                sent += postcard::to_stdvec(&question)?.len();
            }
        }
        Ok((serde_json::to_vec(&reduction.render(Vec::new(), RenderOptions::default())?)?, sent))
    }
}
