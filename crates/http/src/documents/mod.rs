//! Documents by id: `_doc`, `_create`, `_update`, `_source`, `_mget` and `_bulk`.

mod read;
mod receipt;
mod write;

use axum::Router;
use axum::routing::{get, post};

use crate::Routes;

pub(crate) fn routes() -> Routes {
    Router::new()
        .route("/_bulk", post(write::bulk).put(write::bulk))
        .route("/{index}/_bulk", post(write::bulk).put(write::bulk))
        .route("/{index}/_doc", post(write::index))
        .route("/{index}/_doc/{id}", get(read::document).put(write::index).post(write::index).delete(write::delete))
        .route("/{index}/_create/{id}", post(write::create).put(write::create))
        .route("/{index}/_update/{id}", post(write::update))
        .route("/{index}/_source/{id}", get(read::source))
        .route("/_mget", get(read::many).post(read::many))
        .route("/{index}/_mget", get(read::many).post(read::many))
}
