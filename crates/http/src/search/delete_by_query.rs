//! `_delete_by_query`.

use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Instant;

use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use shardfold_coordinator::{DeleteByQuery, DeleteFailure};
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};

use super::options;
use crate::Api;
use crate::answer::{Answer, Cause, with_status};
use crate::body::Body;
use crate::params::Params;

const CONFLICTS: &[(&str, bool)] = &[("abort", false), ("proceed", true)];

pub async fn delete(State(api): Api, params: Params, body: Body) -> Answer {
    let start = Instant::now();
    let report = api.delete_by_query(parse(params, &body.json().await?)?).await?;
    let failures = report.failures.iter().map(|DeleteFailure { index, id, error }| {
        json!({"index": index, "id": id, "cause": Cause::from(error), "status": error.kind.http_status()})
    });
    let answer = json!({
        "took": start.elapsed().as_millis(),
        "timed_out": false,
        "total": report.total,
        "deleted": report.deleted,
        "batches": report.batches,
        "version_conflicts": report.version_conflicts,
        "noops": 0,
        "retries": {"bulk": 0, "search": 0},
        "throttled_millis": 0,
        "requests_per_second": -1.0,
        "throttled_until_millis": 0,
        "failures": failures.collect::<Value>(),
    });
    let worst = report.failures.iter().map(|failure| failure.error.kind.http_status()).max();
    with_status(worst.and_then(|status| StatusCode::from_u16(status).ok()).unwrap_or(StatusCode::OK), &answer)
}

fn parse(mut params: Params, body: &Value) -> Result<DeleteByQuery> {
    let mut body = Object::new("delete_by_query", body)?;
    let query = options::query(&mut params)?.or(body.optional::<&Value>("query")?.cloned());
    let no_query = || Error::new(ErrorKind::Validation, "[query] is missing; to delete everything, use [match_all]");
    let proceed = params.choice("conflicts", CONFLICTS)?.or(body.choice("conflicts", CONFLICTS)?);
    let deletion = DeleteByQuery {
        scope: options::scope(&mut params)?,
        query: query.ok_or_else(no_query)?,
        sort: body.optional::<&Value>("sort")?.cloned(),
        batch_size: params.number("scroll_size")?.map(NonZeroUsize::get),
        max_docs: params.number("max_docs")?.map(NonZeroU64::get).or(body.optional("max_docs")?),
        proceed_on_conflicts: proceed.unwrap_or(false),
        wait: params.wait()?,
        refresh: params.flag("refresh")?,
    };
    // Neither background tasks nor throttling exist.
    params.choice("wait_for_completion", &[("true", ())])?;
    params.choice("requests_per_second", &[("-1", ())])?;
    params.ignore(&["scroll", "slices"]);
    body.finish()?;
    params.finish()?;
    Ok(deletion)
}
