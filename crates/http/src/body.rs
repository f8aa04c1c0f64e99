//! The body of a request, whatever its declared media type.

use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use shardfold_coordinator::offload;
use shardfold_model::{Error, ErrorKind, Result};

use crate::answer::Failure;
use crate::memory::RequestMemory;
use crate::strict_json;

/// Holds for the body as sent and once it is decompressed.
const MAX_BODY_BYTES: usize = 100 << 20;
const MAX_DISCARD_TIME: Duration = Duration::from_secs(5);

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
    if !is_withheld {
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
        let memory: RequestMemory =
            request.extensions().get().cloned().ok_or_else(|| Error::internal("a request has no memory"))?;
        let mut arriving = request.into_body().into_data_stream();
        // A body that finds no memory is read to its end however long that takes, so that its client hears to retry.
        let (mut kept, mut len) = (Ok(Vec::new()), 0);
        while let Some(chunk) = arriving.next().await {
            let chunk = chunk.map_err(|error| Error::illegal_argument(format!("cannot read the body: {error}")))?;
            len += chunk.len();
            if len > MAX_BODY_BYTES {
                let reason = format!("the body is larger than {} MB; send it in parts", MAX_BODY_BYTES >> 20);
                return Err(Error::new(ErrorKind::TooLarge, reason).into());
            }
            if let Ok(chunks) = &mut kept {
                match memory.hold_body(len) {
                    Ok(()) => chunks.push(chunk),
                    Err(error) => kept = Err(error),
                }
            }
        }
        Ok(Self { bytes: kept?.concat().into(), memory })
    }
}
