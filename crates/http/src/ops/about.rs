//! `GET /`, by which clients recognise the server.

use axum::extract::State;
use serde_json::json;

use super::{BUILD_HASH, CLUSTER_NAME, Operations, merged};
use crate::Dialect;
use crate::answer::{Answer, ok};
use crate::params::Params;

pub(super) async fn about(State(ops): Operations, State(dialect): State<Dialect>, params: Params) -> Answer {
    params.finish()?;
    let distribution = match dialect {
        Dialect::OpenSearch => json!({"distribution": "opensearch"}),
        Dialect::Elasticsearch => json!({}),
    };
    let version = json!({
        "number": dialect.version(),
        "build_flavor": "default",
        "build_type": "shardfold",
        "build_hash": BUILD_HASH,
    });
    ok(&json!({
        "name": ops.membership.own().name,
        "cluster_name": CLUSTER_NAME,
        "cluster_uuid": ops.metadata.snapshot().cluster_uuid,
        "version": merged(distribution, version),
        "shardfold": {"version": env!("CARGO_PKG_VERSION"), "note": "version above names the API dialect"},
        "tagline": "shardfold: independent, OpenSearch-compatible",
    }))
}
