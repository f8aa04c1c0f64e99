//! The body of a request, whatever its declared media type.

use std::time::Duration;

use axum::extract::{FromRequest, Request};
use axum::http::header;
use bytes::Bytes;
use futures::StreamExt;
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

/// Reads the body of a refused request, whose client would otherwise see a broken connection and not the reason.
pub(crate) async fn discard(request: Request) {
    // Such a client sends nothing until it is asked to.
    if request.headers().contains_key(header::EXPECT) {
        return;
    }
    let (mut arriving, mut len) = (request.into_body().into_data_stream(), 0);
    let read_all = async {
        while len <= MAX_BODY_BYTES
            && let Some(Ok(chunk)) = arriving.next().await
        {
            len += chunk.len();
        }
    };
    _ = tokio::time::timeout(MAX_DISCARD_TIME, read_all).await;
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        let memory: RequestMemory =
            request.extensions().get().cloned().ok_or_else(|| Error::internal("a request has no memory"))?;
        let mut arriving = request.into_body().into_data_stream();
        // A refused body is still read to its end, or its client would see a broken connection and not the reason.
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
