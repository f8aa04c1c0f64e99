//! The search endpoints.

mod delete_by_query;
mod field_caps;
mod multi;
mod options;
mod scroll;
mod single;

use axum::routing::{get, post};
use serde::Serialize;
use shardfold_coordinator::offload;
use shardfold_model::{Error, Result};

use crate::Routes;

pub(crate) fn routes() -> Routes {
    let scroll = get(scroll::next).post(scroll::next).delete(scroll::clear);
    let mut routes = Routes::new()
        .route("/_search/scroll", scroll.clone())
        .route("/_search/scroll/{scroll_id}", scroll)
        .route("/{index}/_delete_by_query", post(delete_by_query::delete));
    for (name, handlers) in [
        ("_search", get(single::search).post(single::search)),
        ("_count", get(single::count).post(single::count)),
        ("_msearch", get(multi::search).post(multi::search)),
        ("_field_caps", get(field_caps::describe).post(field_caps::describe)),
    ] {
        routes = routes.route(&format!("/{name}"), handlers.clone()).route(&format!("/{{index}}/{name}"), handlers);
    }
    routes
}

/// The JSON of an answer, written off tokio's workers if it is large.
async fn write(answer: impl Serialize + Send + 'static, is_large: bool) -> Result<Vec<u8>> {
    let write = move || serde_json::to_vec(&answer).map_err(|error| Error::internal(error.to_string()));
    offload(if is_large { usize::MAX } else { 0 }, write).await
}
