//! Partial states as streams of chunks, so that no message limit caps their size.

use std::{future, iter, mem};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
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
    is_large: fn(&T) -> bool,
) -> BoxStream<'static, Result<AnswerChunk, Status>> {
    let encoded = answers.map_ok(move |(shard, answer)| async move {
        let is_large = answer.as_ref().is_ok_and(is_large);
        let bytes = if is_large { run_blocking(move || encode(&answer)).await? } else { encode(&answer)? };
        Ok(stream::iter(chunks_of(shard, bytes).map(Ok::<_, Error>)))
    });
    let mut chunks = encoded.try_buffer_unordered(CONCURRENT_ANSWERS).try_flatten().map_err(to_status).boxed();
    stream::iter(chunks.next().await).chain(chunks).boxed()
}

pub fn join<T: DeserializeOwned + Send + 'static>(
    chunks: impl Stream<Item = Result<AnswerChunk>> + Send + 'static,
) -> Answers<T> {
    let mut bytes = Vec::new();
    let whole = chunks.try_filter_map(move |AnswerChunk { data, shard }| {
        bytes.extend_from_slice(&data);
        future::ready(Ok(shard.map(|shard| (shard, mem::take(&mut bytes)))))
    });
    let decoded = whole.map_ok(|(shard, bytes)| async move {
        let answer =
            if bytes.len() < CHUNK_BYTES { decode(&bytes) } else { run_blocking(move || decode(&bytes)).await };
        Ok((shard, answer?))
    });
    decoded.try_buffer_unordered(CONCURRENT_ANSWERS).boxed()
}

fn chunks_of(shard: u32, mut rest: Bytes) -> impl Iterator<Item = AnswerChunk> {
    iter::from_fn(move || {
        let data = (!rest.is_empty()).then(|| rest.split_to(rest.len().min(CHUNK_BYTES)))?;
        Some(AnswerChunk { data, shard: rest.is_empty().then_some(shard) })
    })
}
