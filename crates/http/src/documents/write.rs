//! Handlers that write documents.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::State;
use axum::http::StatusCode;
use shardfold_coordinator::{
    BulkDefaults, Change, Coordinator, Update, VersionType, Versioning, WriteOptions, WriteRequest, offload,
};
use shardfold_model::{Error, Result};

use super::receipt;
use crate::Api;
use crate::answer::{Answer, encoded};
use crate::body::Body;
use crate::middleware::is_shaped;
use crate::params::Params;
use crate::unsupported::PIPELINES;

/// The tree of an item of the receipt, and its new text.
const SHAPING_BYTES_PER_WRITE: usize = 1536;

pub(super) async fn bulk(State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    let started = Instant::now();
    let defaults = BulkDefaults {
        index: params.text("index").map(Arc::from),
        routing: params.text("routing"),
        require_alias: params.flag("require_alias")?,
        source: params.source_filter().map(Arc::new),
    };
    if is_shaped(&mut params)? {
        // Once the writes are made, it is too late to refuse.
        body.reserve(memchr::memchr_iter(b'\n', &body.bytes).count() / 2 * SHAPING_BYTES_PER_WRITE)?;
    }
    let (rights, options) = (params.rights(), finish(params)?);
    let results = coordinator.bulk(body.bytes, defaults, options, &rights).await?;
    let bytes = results.len() * receipt::USUAL_BYTES;
    Ok(encoded(StatusCode::OK, offload(bytes, move || receipt::of_bulk(&results, options.refresh, started)).await?))
}

pub(super) async fn index(State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    let source = body.required()?.bytes;
    let only_new = params.choice("op_type", &[("index", false), ("create", true)])?.unwrap_or(false);
    write_one(&coordinator, params, if only_new { Change::Create(source) } else { Change::Index(source) }).await
}

pub(super) async fn create(State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    params.choice("op_type", &[("create", ())])?;
    write_one(&coordinator, params, Change::Create(body.required()?.bytes)).await
}

pub(super) async fn update(State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    let (source, retries) = (params.source_filter().map(Arc::new), params.number("retry_on_conflict")?.unwrap_or(0));
    let update = body.required()?.parse(move |body| Update::parse(body, source, retries)).await?;
    write_one(&coordinator, params, Change::Update(Box::new(update))).await
}

pub(super) async fn delete(State(coordinator): Api, params: Params) -> Answer {
    write_one(&coordinator, params, Change::Delete).await
}

async fn write_one(coordinator: &Arc<Coordinator>, mut params: Params, change: Change) -> Answer {
    let versioning = Versioning {
        version: params.number("version")?,
        version_type: params.choice("version_type", VersionType::NAMES)?.unwrap_or_default(),
        if_seq_no: params.number("if_seq_no")?,
        if_primary_term: params.number("if_primary_term")?,
    };
    let request = WriteRequest {
        routing: params.text("routing"),
        require_alias: params.flag("require_alias")?,
        ..WriteRequest::new(params.index().into(), params.text("id"), change, versioning)?
    };
    let (rights, options) = (params.rights(), finish(params)?);
    let result = coordinator.write(vec![request], options, &rights).await?.remove(0);
    receipt::of_one(&result, options.refresh)
}

/// Consumes what all writes take, and refuses the rest.
fn finish(mut params: Params) -> Result<WriteOptions> {
    if params.text("pipeline").is_some_and(|pipeline| !matches!(&*pipeline, "" | "_none")) {
        return Err(Error::illegal_argument(format!("{PIPELINES}, and remove [pipeline]")));
    }
    let options = WriteOptions {
        refresh: params.refresh()?.unwrap_or_default(),
        wait: params.wait()?,
        ..WriteOptions::default()
    };
    params.finish()?;
    Ok(options)
}
