//! Partial states as streams of chunks, so that no message limit caps their size.

use std::iter;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use shardfold_model::{Error, Result};
use tonic::Status;

use super::proto::AnswerChunk;

const CHUNK_BYTES: usize = 256 << 10;

pub fn encode(value: &impl Serialize) -> Result<Bytes> {
    let bytes =
        postcard::to_stdvec(value).map_err(|error| Error::internal(format!("cannot encode a state: {error}")))?;
    Ok(bytes.into())
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::internal(format!("cannot decode another node's state: {error}")))
}

pub async fn split(
    is_large: bool,
    value: impl Serialize + Send + 'static,
) -> Result<BoxStream<'static, Result<AnswerChunk, Status>>> {
    let mut rest = if is_large { crate::run_blocking(move || encode(&value)).await? } else { encode(&value)? };
    let chunks = iter::from_fn(move || (!rest.is_empty()).then(|| rest.split_to(rest.len().min(CHUNK_BYTES))));
    Ok(stream::iter(chunks.map(|data| Ok(AnswerChunk { data }))).boxed())
}

pub async fn join<T: DeserializeOwned + Send + 'static>(chunks: impl Stream<Item = Result<AnswerChunk>>) -> Result<T> {
    let bytes: Vec<u8> = chunks.map_ok(|chunk| Vec::from(chunk.data)).try_concat().await?;
    if bytes.len() < CHUNK_BYTES { decode(&bytes) } else { crate::run_blocking(move || decode(&bytes)).await }
}
