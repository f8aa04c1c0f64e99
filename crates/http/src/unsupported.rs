//! Clear refusals for what we do not serve.

use axum::http::{Method, Uri};
use axum::routing::any;
use shardfold_model::{Error, ErrorKind};

use crate::Routes;
use crate::answer::Failure;

pub(crate) const PIPELINES: &str = "ingest pipelines are not supported; transform documents before sending them";

/// Each also covers the paths below it.
const REFUSALS: &[(&str, &str)] = &[
    ("/_ingest", PIPELINES),
    ("/_data_stream", "data streams are not supported; write to dated indices that share a template"),
    ("/{index}/_rollover", "rollover is not supported; create the next index and move the write alias"),
    ("/_plugins/_ism", "index state management (ISM) is not supported"),
    ("/_opendistro/_ism", "index state management (ISM) is not supported"),
    ("/_ilm", "index lifecycle management (ILM) is not supported"),
    ("/_reindex", "[_reindex] is not supported; scroll through the source and write with [_bulk]"),
    ("/{index}/_update_by_query", "[_update_by_query] is not supported; search, then update with [_bulk]"),
];

pub(crate) fn routes() -> Routes {
    REFUSALS.iter().fold(Routes::new(), |routes, &(path, reason)| {
        let refuse = any(move || async move { Failure(Error::illegal_argument(reason)) });
        routes.anyone(path, refuse.clone()).anyone(&format!("{path}/{{*rest}}"), refuse)
    })
}

pub(crate) async fn unknown_route(method: Method, uri: Uri) -> Failure {
    Error::illegal_argument(format!("no handler found for uri [{}] and method [{method}]", uri.path())).into()
}

pub(crate) async fn wrong_method(method: Method, uri: Uri) -> Failure {
    let reason = format!("uri [{}] does not take the method [{method}]; see the Allow header", uri.path());
    Error::new(ErrorKind::MethodNotAllowed, reason).into()
}
