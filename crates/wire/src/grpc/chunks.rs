//! Partial states as streams of chunks, so that no message limit caps their size.

use std::sync::Arc;
use std::{future, iter, mem};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use shardfold_agg_core::limits::{MemoryPool, Reservation};
use shardfold_agg_core::search::ShardAnswer;
use shardfold_model::{Error, Result};
use tonic::Status;

use super::proto::AnswerChunk;
use super::to_status;
use crate::{Answers, run_blocking};

const CHUNK_BYTES: usize = 256 << 10;

/// How many answers of one call are encoded, or decoded, at once.
const CONCURRENT_ANSWERS: usize = 4;

pub fn encode(value: &impl Serialize) -> Result<Bytes> {
    let bytes =
        postcard::to_stdvec(value).map_err(|error| Error::internal(format!("cannot encode a state: {error}")))?;
    Ok(bytes.into())
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::internal(format!("cannot decode another node's state: {error}")))
}

/// Waits for the first answer, so that a small one shares a packet with the call's headers.
pub async fn split<T: Serialize + Send + 'static>(
    answers: Answers<T>,
    heap_bytes: fn(&T) -> usize,
) -> BoxStream<'static, Result<AnswerChunk, Status>> {
    let encoded = answers.map_ok(move |(shard, answer)| async move {
        let heap_bytes = answer.as_ref().map_or(0, heap_bytes);
        let is_large = heap_bytes > ShardAnswer::LARGE_BYTES;
        let bytes = if is_large { run_blocking(move || encode(&answer)).await? } else { encode(&answer)? };
        Ok(stream::iter(chunks_of(shard, bytes, heap_bytes as u64).map(Ok::<_, Error>)))
    });
    let mut chunks = encoded.try_buffer_unordered(CONCURRENT_ANSWERS).try_flatten().map_err(to_status).boxed();
    stream::iter(chunks.next().await).chain(chunks).boxed()
}

/// `memory` pays for each answer from its first chunk until it is handed on.
pub fn join<T: DeserializeOwned + Send + 'static>(
    chunks: impl Stream<Item = Result<AnswerChunk>> + Send + 'static,
    memory: Arc<MemoryPool>,
) -> Answers<T> {
    let (mut bytes, mut held) = (Vec::new(), memory.reservation());
    let mut append = move |AnswerChunk { data, shard, heap_bytes }| {
        held.add_if_large(data.len().saturating_add(heap_bytes as usize))?;
        bytes.extend_from_slice(&data);
        Ok(shard.map(|shard| (shard, mem::take(&mut bytes), mem::replace(&mut held, memory.reservation()))))
    };
    let whole = chunks.try_filter_map(move |chunk| future::ready(append(chunk)));
    let decoded = whole.map_ok(|(shard, bytes, held): (u32, Vec<u8>, Reservation)| async move {
        let answer =
            if bytes.len() < CHUNK_BYTES { decode(&bytes) } else { run_blocking(move || decode(&bytes)).await };
        Ok((shard, answer?, held))
    });
    decoded.try_buffer_unordered(CONCURRENT_ANSWERS).map_ok(|(shard, answer, _)| (shard, answer)).boxed()
}

fn chunks_of(shard: u32, mut rest: Bytes, heap_bytes: u64) -> impl Iterator<Item = AnswerChunk> {
    iter::from_fn(move || {
        let data = (!rest.is_empty()).then(|| rest.split_to(rest.len().min(CHUNK_BYTES)))?;
        Some(match rest.is_empty() {
            true => AnswerChunk { data, shard: Some(shard), heap_bytes },
            false => AnswerChunk { data, ..AnswerChunk::default() },
        })
    })
}
