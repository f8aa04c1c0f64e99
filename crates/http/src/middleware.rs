//! What happens around every handler.

use std::any::Any;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use shardfold_coordinator::offload;
use shardfold_model::verbatim::Verbatim;
use shardfold_model::{Error, Result};

use crate::Api;
use crate::answer::{Answer, Failure, JSON};
use crate::filter_path::FilterPath;
use crate::memory::RequestMemory;
use crate::params::Params;

/// A URL's values are defaults that every item of a body may copy.
const MAX_URL_BYTES: usize = 8 << 10;

/// Marks an answer that can still be refused for lack of memory, as the receipt of a write cannot.
#[derive(Clone)]
pub(crate) struct ReadOnly;

/// Limits the URL, and applies `filter_path` and `pretty` to the answer.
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
    if (!pretty && filter.is_none()) || response.headers().get(header::CONTENT_TYPE) != Some(&JSON) {
        return Ok(response);
    }
    let (mut parts, body) = response.into_parts();
    let json = to_bytes(body, usize::MAX).await.map_err(|error| Error::internal(error.to_string()))?;
    if parts.extensions.get::<ReadOnly>().is_some() {
        memory.charge_tree(&json)?;
    }
    parts.headers.remove(header::CONTENT_LENGTH);
    let shaped = offload(json.len(), move || shape(&json, filter.as_ref(), pretty)).await?;
    Ok(Response::from_parts(parts, shaped.into()))
}

/// The panic itself has been logged by then.
pub(crate) fn after_panic(_: Box<dyn Any + Send>) -> Response {
    Failure(Error::internal("the request hit a bug in shardfold; the server's log has the details")).into_response()
}

fn shape(json: &[u8], filter: Option<&FilterPath>, pretty: bool) -> Result<Vec<u8>> {
    // The answer to HEAD has no body.
    if json.is_empty() {
        return Ok(Vec::new());
    }
    let mut answer = Verbatim::parse(json)?;
    if let Some(filter) = filter {
        filter.apply(&mut answer);
    }
    match pretty {
        true => Ok((serde_json::to_string_pretty(&answer)? + "\n").into_bytes()),
        false => Ok(serde_json::to_vec(&answer)?),
    }
}
