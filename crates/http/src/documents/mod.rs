//! Documents by id: `_doc`, `_create`, `_update`, `_source`, `_mget` and `_bulk`.

mod read;
mod receipt;
mod write;

use axum::routing::{get, post};
use shardfold_cluster::Right;

use crate::Routes;

pub(crate) fn routes() -> Routes {
    Routes::new()
        .indices(Right::Write, "/_bulk", post(write::bulk).put(write::bulk))
        .indices(Right::Write, "/{index}/_bulk", post(write::bulk).put(write::bulk))
        .indices(Right::Write, "/{index}/_doc", post(write::index))
        .indices(Right::Write, "/{index}/_doc/{id}", post(write::index).put(write::index).delete(write::delete))
        .indices(Right::Write, "/{index}/_create/{id}", post(write::create).put(write::create))
        .indices(Right::ReadAndWrite, "/{index}/_update/{id}", post(write::update))
        .indices(Right::Read, "/{index}/_doc/{id}", get(read::document))
        .indices(Right::Read, "/{index}/_source/{id}", get(read::source))
        .indices(Right::Read, "/_mget", get(read::many).post(read::many))
        .indices(Right::Read, "/{index}/_mget", get(read::many).post(read::many))
}
