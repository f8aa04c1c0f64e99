//! `GET /`, by which clients recognise the server.

use axum::extract::State;
use serde_json::json;

use super::{API_VERSION, BUILD_HASH, CLUSTER_NAME, Operations};
use crate::answer::{Answer, ok};
use crate::params::Params;

pub(super) async fn about(State(ops): Operations, params: Params) -> Answer {
    params.finish()?;
    ok(&json!({
        "name": ops.membership.own().name,
        "cluster_name": CLUSTER_NAME,
        "cluster_uuid": ops.metadata.snapshot().cluster_uuid,
        "version": {
            "distribution": "opensearch",
            "number": API_VERSION,
            "build_flavor": "default",
            "build_type": "shardfold",
            "build_hash": BUILD_HASH,
        },
        "shardfold": {"version": env!("CARGO_PKG_VERSION"), "note": "version above names the API dialect"},
        "tagline": "shardfold: independent, OpenSearch-compatible",
    }))
}
