//! Partial states, which are decoded, merged and rendered.
//!
//! An input is `S` or `P` and the body of a search on one line. After `S` come the shards' answers to each round, and
//! after `P` the pieces of a persisted aggregation, without their compression.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use shardfold_agg_core::limits::{Limits, MemoryPool};
use shardfold_agg_core::rollup::{
    Collection, Conjuncts, Content, Input, Layout, Origin, Piece, Pieces, Projection, Rollup, check_mergeable,
};
use shardfold_agg_core::search::{Reduction, RenderOptions, SearchOptions, SearchRequest};
use shardfold_coordinator::shard_id;
use shardfold_model::{Error, Result};
use shardfold_wire::{ContextId, SearchStarted, ShardNode, StartSearch};

use crate::node::{MAPPING, MEMORY_BYTES, NODE, NOW};
use crate::seeds;

const SHARDS: u32 = 2;
const TIME_FIELD: &str = "date";
const DAY: i64 = 86_400_000;
/// The days with documents that the pieces stand for.
const CELLS: [i64; 3] = [19_791 * DAY, 19_792 * DAY, 19_794 * DAY];

/// Any error is fine here, since only a bug or damage makes such states.
pub fn answer(input: &[u8]) -> Result<Value> {
    let (line, mut states) = input.split_at(input.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    let body: Value = serde_json::from_slice(line.get(1..).unwrap_or_default())?;
    let reduction = match line[0] {
        b'P' => of_pieces(&body, &mut states)?,
        _ => of_answers(&body, &mut states)?,
    };
    let fetched = vec![Vec::new(); reduction.wanted_hits().len()];
    let rendered = reduction.render(fetched, RenderOptions::default())?;
    serde_json::to_vec(&rendered.rows()?)?;
    shardfold_model::json::to_value(&rendered)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let searches = seeds::searches().filter(|body| body.get("aggs").is_some());
    searches.flat_map(|body| [with_answers(&body), with_pieces(&body)]).flatten().collect()
}

fn with_answers(body: &Value) -> Result<Vec<u8>> {
    let mut input = format!("S{body}\n").into_bytes();
    search(body, &mut input).map(|_| input)
}

fn with_pieces(body: &Value) -> Result<Vec<u8>> {
    let (query, days) = (json!({"match_all": {}}), CELLS.map(|start| start..start + DAY));
    check_mergeable(&query, &body["aggs"], std::slice::from_ref(&MAPPING))?;
    let cells =
        Collection { time_field: TIME_FIELD, query: &query, width: DAY, ranges: &days, has_several_times: false };
    let reduction = search(&Layout::new(TIME_FIELD, &body["aggs"])?.search(&cells), &mut Vec::new())?;
    let fetched = vec![Vec::new(); reduction.wanted_hits().len()];
    let (mut pieces, mut input) = (Pieces::new(reduction, fetched)?, format!("P{body}\n").into_bytes());
    CELLS.iter().for_each(|start| put(&pieces.take(*start), &mut input));
    Ok(input)
}

fn of_answers(body: &Value, states: &mut &[u8]) -> Result<Reduction> {
    let mut reduction = Reduction::new(parse(body)?, limits());
    loop {
        (0..SHARDS).try_for_each(|_| reduction.add(take(states)?))?;
        if reduction.next_round()?.is_none() {
            return Ok(reduction);
        }
    }
}

fn of_pieces(body: &Value, states: &mut &[u8]) -> Result<Reduction> {
    let (request, layout) = (parse(body)?, Layout::new(TIME_FIELD, &body["aggs"])?);
    let origin = Origin { layout: &layout, mapping: &MAPPING, time_field: TIME_FIELD, is_outdated: false };
    let projection = Arc::new(Projection::new(&request, &Conjuncts::default(), origin)?);
    let input = |start| {
        let content = Content::Stored { states: take::<Piece>(states)?.encode()?, on_decoded: Box::new(drop) };
        Ok(Input { cell: start..start + DAY, projection: projection.clone(), content })
    };
    let mut rollup = Rollup::new(request, &limits());
    rollup.add(CELLS.into_iter().map(input).collect::<Result<_>>()?)?;
    rollup.finish()
}

/// Runs all the rounds on the real shards, and adds their answers to `record`.
fn search(body: &Value, record: &mut Vec<u8>) -> Result<Reduction> {
    let (request, index) = (parse(body)?, NODE.coordinator.metadata.snapshot().indices["plain"].clone());
    let (mut reduction, search) = (Reduction::new(request.clone(), limits()), rand::random());
    let contexts: Vec<_> = (0..SHARDS).map(|shard| ContextId { search, shard }).collect();
    let rounds = async {
        for &context in &contexts {
            let (request, keep_alive) = (request.clone(), Duration::from_mins(1));
            let start = StartSearch {
                context,
                request,
                visible: None,
                shards_on_node: SHARDS,
                time_left: None,
                keep_alive,
                resume: false,
            };
            let SearchStarted::Answered(answer) = NODE.shards.search(shard_id(&index, context.shard), start).await?
            else {
                return Err(Error::illegal_argument("a shard was skipped"));
            };
            put(&answer, record);
            reduction.add(answer)?;
        }
        while let Some(refinement) = reduction.next_round()?.map(Arc::new) {
            for &context in &contexts {
                let answer = NODE.shards.refine(context, refinement.clone()).await?;
                put(&answer, record);
                reduction.add(answer)?;
            }
        }
        Ok(())
    };
    let outcome = NODE.runtime.block_on(rounds);
    NODE.shards.release(contexts);
    outcome.map(|()| reduction)
}

fn parse(body: &Value) -> Result<Arc<SearchRequest>> {
    let options = SearchOptions { now: NOW, max_buckets: 1_000, max_result_window: 10_000 };
    SearchRequest::parse(body.clone(), std::slice::from_ref(&MAPPING), options).map(Arc::new)
}

fn limits() -> Limits {
    Limits::new(MemoryPool::new(MEMORY_BYTES), None)
}

fn put(state: &impl serde::Serialize, bytes: &mut Vec<u8>) {
    bytes.extend(postcard::to_stdvec(state).expect("a state is written to memory"));
}

fn take<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    let state;
    (state, *bytes) = postcard::take_from_bytes(bytes).map_err(|error| Error::parsing(error.to_string()))?;
    Ok(state)
}
