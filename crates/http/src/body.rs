//! The body of a request, whatever its declared media type.

use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use shardfold_coordinator::offload;
use shardfold_model::{Error, ErrorKind, Result};
use tokio::time::{Instant, timeout_at};

use crate::answer::Failure;
use crate::listener::Admission;
use crate::memory::RequestMemory;
use crate::strict_json;

/// Holds for the body as sent and once it is decompressed.
const MAX_BODY_BYTES: usize = 100 << 20;
const MAX_DISCARD_TIME: Duration = Duration::from_secs(5);
/// A slower body uses up its client's timeout, even if it never pauses.
const MIN_BYTES_PER_SECOND: f64 = 4096.0;
/// A client may declare a length that it never sends.
const MAX_PREPARED_BYTES: usize = 8 << 20;

pub(crate) struct Body {
    pub bytes: Bytes,
    memory: RequestMemory,
}

impl Body {
    /// An empty body counts as `{}`.
    pub(crate) async fn json(self) -> Result<Value> {
        if self.bytes.trim_ascii().is_empty() {
            return Ok(Map::new().into());
        }
        self.parse(|json| strict_json::parse(json)).await
    }

    /// Runs a parser that builds trees of the whole body, once there is memory for them.
    pub(crate) async fn parse<T: Send + 'static>(
        self,
        parse: impl FnOnce(&Bytes) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        offload(self.bytes.len(), move || self.memory.charge_tree(&self.bytes).and_then(|()| parse(&self.bytes))).await
    }

    /// Holds more memory until the request has been answered.
    pub(crate) fn reserve(&self, bytes: usize) -> Result<()> {
        self.memory.charge(bytes)
    }

    pub(crate) fn required(self) -> Result<Self> {
        match self.bytes.trim_ascii().is_empty() {
            true => Err(Error::new(ErrorKind::Validation, "this request needs a body")),
            false => Ok(self),
        }
    }
}

/// Reads what a handler or a refusal has left of the body. The connection would otherwise be closed without notice, and
/// the client would lose this answer or its next request.
pub(crate) async fn read_to_end(request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    let (parts, body) = request.into_parts();
    // Such a client sends nothing until it is asked to.
    let is_withheld = parts.headers.contains_key(header::EXPECT);
    let arriving = Arc::new(Mutex::new(body.into_data_stream().fuse()));
    let share = || {
        let arriving = arriving.clone();
        stream::poll_fn(move |context| arriving.lock().poll_next_unpin(context))
    };
    let mut response = next.run(Request::from_parts(parts, axum::body::Body::from_stream(share()))).await;
    let discard = async {
        let (mut rest, mut len) = (share(), 0);
        while len <= MAX_BODY_BYTES
            && let Some(Ok(chunk)) = rest.next().await
        {
            len += chunk.len();
        }
    };
    if !is_withheld && response.status() != StatusCode::REQUEST_TIMEOUT {
        _ = tokio::time::timeout(MAX_DISCARD_TIME, discard).await;
    }
    if !arriving.lock().is_done() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        let extensions = request.extensions();
        let (Some(memory), Some(Admission { limits, .. })) =
            (extensions.get::<RequestMemory>().cloned(), extensions.get().copied())
        else {
            return Err(Error::internal("a request was not admitted").into());
        };
        let declared = request.headers().get(header::CONTENT_LENGTH).and_then(|len| len.to_str().ok()?.parse().ok());
        let prepared = check_length(declared.unwrap_or(0))?.min(MAX_PREPARED_BYTES);
        let (mut arriving, mut deadline) = (request.into_body().into_data_stream(), Instant::now() + limits.timeout);
        let too_slow = |_| Error::new(ErrorKind::SlowClient, "the body arrives too slowly for --client-timeout");
        // A body that finds no memory is read to its end, so that its client hears to retry.
        let (mut kept, mut len) = (Ok(Vec::with_capacity(prepared)), 0);
        while let Some(chunk) = timeout_at(deadline, arriving.next()).await.map_err(too_slow)? {
            let chunk = chunk.map_err(|error| Error::illegal_argument(format!("cannot read the body: {error}")))?;
            len = check_length(len + chunk.len())?;
            let earned = Duration::from_secs_f64(chunk.len() as f64 / MIN_BYTES_PER_SECOND);
            deadline = (deadline + earned).min(Instant::now() + limits.timeout);
            if let Ok(bytes) = &mut kept {
                match memory.hold_body(len) {
                    Ok(()) => bytes.extend_from_slice(&chunk),
                    Err(error) => kept = Err(error),
                }
            }
        }
        Ok(Self { bytes: kept?.into(), memory })
    }
}

fn check_length(len: usize) -> Result<usize> {
    if len > MAX_BODY_BYTES {
        let reason = format!("the body is larger than {} MB; send it in parts", MAX_BODY_BYTES >> 20);
        return Err(Error::new(ErrorKind::TooLarge, reason));
    }
    Ok(len)
}
