//! What happens around every handler.

use std::any::Any;

use axum::body::{HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use shardfold_agg_core::limits::SMALL_BYTES;
use shardfold_coordinator::{Reservation, offload};
use shardfold_model::verbatim::Verbatim;
use shardfold_model::{Error, Result};

use crate::Api;
use crate::answer::{Answer, Failure, JSON};
use crate::filter_path::FilterPath;
use crate::memory::{AnswerBuffer, RequestMemory, until_sent};
use crate::params::Params;

/// A URL's values are defaults that every item of a body may copy.
const MAX_URL_BYTES: usize = 8 << 10;

/// Marks an answer that holds its own memory, and can still be refused for lack of memory, as the receipt of a write cannot.
#[derive(Clone)]
pub(crate) struct ReadOnly;

/// Limits the URL, applies `filter_path` and `pretty` to the answer, and sees to it that a large one is charged.
pub(crate) async fn guard_and_shape(State(coordinator): Api, request: Request, next: Next) -> Answer {
    if request.uri().path_and_query().is_some_and(|url| url.as_str().len() > MAX_URL_BYTES) {
        let reason =
            format!("the URL is longer than {MAX_URL_BYTES} bytes; use wildcards, or move options to the body");
        return Err(Error::illegal_argument(reason).into());
    }
    let (mut parts, body) = request.into_parts();
    let mut params = Params::of_query(&parts)?;
    let (pretty, paths) = (params.flag("pretty")?, params.list("filter_path").unwrap_or_default());
    let filter = FilterPath::parse(&paths)?;

    let memory = RequestMemory::new(coordinator.reservation());
    parts.extensions.insert(memory.clone());
    let response = next.run(Request::from_parts(parts, body)).await;
    let filter = filter.filter(|_| response.status().is_success());
    let is_shaped = (pretty || filter.is_some()) && response.headers().get(header::CONTENT_TYPE) == Some(&JSON);
    let is_charged = response.extensions().get::<ReadOnly>().is_some();
    let is_large = response.body().size_hint().exact().is_some_and(|bytes| bytes > SMALL_BYTES as u64);
    if !is_shaped && (is_charged || !is_large) {
        return Ok(response);
    }
    let (mut parts, body) = response.into_parts();
    let mut answer = to_bytes(body, usize::MAX).await.map_err(|error| Error::internal(error.to_string()))?;
    if is_shaped {
        let mut shaped = AnswerBuffer::new(Reservation::unlimited());
        if is_charged {
            memory.charge_tree(&answer)?;
            shaped = AnswerBuffer::new(coordinator.reservation());
        }
        parts.headers.remove(header::CONTENT_LENGTH);
        answer = offload(answer.len(), move || shape(&answer, filter.as_ref(), pretty, shaped)).await?;
    }
    if !is_charged && answer.len() > SMALL_BYTES {
        answer = until_sent(answer, coordinator.reservation());
    }
    Ok(Response::from_parts(parts, answer.into()))
}

/// Whether the answer will be parsed again, for `filter_path` or `pretty`.
pub(crate) fn is_shaped(params: &mut Params) -> Result<bool> {
    Ok(params.flag("pretty")? || params.text("filter_path").is_some())
}

pub(crate) fn after_panic(_: Box<dyn Any + Send>) -> Response {
    Failure(Error::panicked()).into_response()
}

fn shape(json: &[u8], filter: Option<&FilterPath>, pretty: bool, mut shaped: AnswerBuffer) -> Result<Bytes> {
    // The answer to HEAD has no body.
    if json.is_empty() {
        return Ok(Bytes::new());
    }
    let mut answer = Verbatim::parse(json)?;
    if let Some(filter) = filter {
        filter.apply(&mut answer);
    }
    if pretty { shaped.push_pretty(&answer) } else { shaped.push_json(&answer) }?;
    Ok(shaped.into_bytes())
}
