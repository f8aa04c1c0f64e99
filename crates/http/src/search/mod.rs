//! The search endpoints.

mod delete_by_query;
mod field_caps;
mod multi;
mod options;
mod scroll;
mod single;

use axum::Extension;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::Serialize;
use shardfold_cluster::Right;
use shardfold_coordinator::{Coordinator, SearchResponse, offload};
use shardfold_model::Result;
use shardfold_wire::run_blocking;

use crate::Routes;
use crate::answer::{Answer, encoded};
use crate::memory::AnswerBuffer;
use crate::middleware::ReadOnly;

pub(crate) fn routes() -> Routes {
    let scroll = get(scroll::next).post(scroll::next).delete(scroll::clear);
    let mut routes = Routes::new()
        .indices(Right::Read, "/_search/scroll", scroll.clone())
        .indices(Right::Read, "/_search/scroll/{scroll_id}", scroll)
        .indices(Right::ReadAndWrite, "/{index}/_delete_by_query", post(delete_by_query::delete));
    for (name, handlers) in [
        ("_search", get(single::search).post(single::search)),
        ("_count", get(single::count).post(single::count)),
        ("_msearch", get(multi::search).post(multi::search)),
        ("_field_caps", get(field_caps::describe).post(field_caps::describe)),
    ] {
        routes = routes.indices(Right::Read, &format!("/{name}"), handlers.clone()).indices(
            Right::Read,
            &format!("/{{index}}/{name}"),
            handlers,
        );
    }
    routes
}

pub(crate) fn found(json: AnswerBuffer) -> Response {
    (Extension(ReadOnly), encoded(StatusCode::OK, json.into_bytes())).into_response()
}

/// Like [`found`], for a value that may take long to write.
pub(crate) async fn large(coordinator: &Coordinator, body: impl Serialize + Send + 'static) -> Answer {
    let mut json = AnswerBuffer::new(coordinator.reservation());
    Ok(found(run_blocking(move || json.push_json(&body).map(|()| json)).await?))
}

/// Appends a response, off tokio's workers if it is large. Only those of `_msearch` have a `status`.
async fn write(mut json: AnswerBuffer, response: SearchResponse, status: Option<u16>) -> Result<AnswerBuffer> {
    #[derive(Serialize)]
    struct Shape {
        #[serde(flatten)]
        response: SearchResponse,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
    }
    let (weight, shape) = (response.weight(), Shape { response, status });
    let (json, written) = offload(weight, move || json.push_json(&shape).map(|()| (json, shape))).await?;
    // Freeing a large response takes about as long as writing it.
    tokio::spawn(offload(weight, move || {
        drop(written);
        Ok(())
    }));
    Ok(json)
}
