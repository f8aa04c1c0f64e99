//! `_sql` and `_series`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderValue, header};
use axum::response::IntoResponse;
use axum::routing::{get, post, put};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use shardfold_cluster::Right;
use shardfold_model::Result;
use shardfold_model::json::Object;
use shardfold_sql::{Format, Query, Sql, Store, Subject};
use shardfold_wire::RefreshPolicy;

use crate::answer::{Answer, JSON, acknowledged, ok};
use crate::body::Body;
use crate::memory::AnswerBuffer;
use crate::middleware::is_shaped;
use crate::params::Params;
use crate::search::{self, large};
use crate::{Api, Routes, Services};

const CSV: HeaderValue = HeaderValue::from_static("text/csv; charset=UTF-8");

type Service = State<Arc<Sql>>;

impl axum::extract::FromRef<Services> for Arc<Sql> {
    fn from_ref(services: &Services) -> Self {
        services.sql.clone()
    }
}

pub(crate) fn routes() -> Routes {
    Routes::new()
        .indices(Right::Read, "/_sql", post(query))
        .indices(Right::Read, "/_sql/_store", post(store))
        .indices(Right::Read, "/_sql/jobs", get(list_jobs))
        .indices(Right::Read, "/_sql/jobs/{name}", get(show_job))
        .indices(Right::ReadAndWrite, "/_sql/jobs/{name}", put(put_job).delete(delete_job))
        .indices(Right::ReadAndWrite, "/_sql/jobs/{name}/_run", post(run_job))
        .indices(Right::Write, "/_series", post(run_commands))
        .merge(description_routes(Subject::Entity))
        .merge(description_routes(Subject::Metric))
}

fn description_routes(subject: Subject) -> Routes {
    let list = move |State(coordinator): Api, State(sql): Service, params: Params| async move {
        let rights = params.rights();
        params.finish()?;
        large(&coordinator, BTreeMap::from([(subject.plural(), sql.descriptions(subject, &rights).await?)])).await
    };
    let show = move |State(sql): Service, params: Params| async move {
        let rights = params.rights();
        ok(&sql.description(subject, &params.only("name")?, &rights).await?)
    };
    let path = format!("/_series/{}", subject.plural());
    Routes::new().indices(Right::Read, &path, get(list)).indices(Right::Read, &format!("{path}/{{name}}"), get(show))
}

async fn query(State(coordinator): Api, State(sql): Service, mut params: Params, body: Body) -> Answer {
    let format = params.choice("format", &[("json", Format::Json), ("csv", Format::Csv)])?.unwrap_or(Format::Json);
    let (is_shaped, rights) = (is_shaped(&mut params)?, params.rights());
    params.finish()?;
    let answer = sql.answer(parse("sql", body, Query::parse).await?, format, rights).await?;
    let kind = [(header::CONTENT_TYPE, if format == Format::Csv { CSV } else { JSON })];
    let Some(rest) = answer.rest else { return Ok((kind, answer.start).into_response()) };
    let mut chunks = stream::iter([Ok(answer.start)]).chain(rest);
    if is_shaped && format == Format::Json {
        // Shaping needs all of the answer, so the budget must hold it.
        let mut whole = AnswerBuffer::new(coordinator.reservation());
        while let Some(chunk) = chunks.try_next().await? {
            whole.push(&chunk)?;
        }
        return Ok(search::found(whole));
    }
    // The status has been sent, so an error breaks the connection, and no client takes a part for the whole.
    let chunks = chunks.inspect_err(|error| tracing::warn!(%error, "a query failed after its answer had begun"));
    Ok((kind, axum::body::Body::from_stream(chunks)).into_response())
}

async fn store(State(coordinator): Api, State(sql): Service, params: Params, body: Body) -> Answer {
    let rights = params.rights();
    params.finish()?;
    let stored = sql.store(parse("store", body, Store::parse).await?, &rights).await?;
    // It may have created an index, and an answer that is `ReadOnly` does not wait for others to know.
    coordinator.announce().await;
    large(&coordinator, stored).await
}

async fn list_jobs(State(sql): Service, params: Params) -> Answer {
    let rights = params.rights();
    params.finish()?;
    ok(&json!({"jobs": sql.job_list(&rights).await?}))
}

async fn show_job(State(sql): Service, params: Params) -> Answer {
    let rights = params.rights();
    ok(&sql.job(&params.only("name")?, &rights).await?)
}

async fn put_job(State(sql): Service, params: Params, body: Body) -> Answer {
    let rights = params.rights();
    let is_new = sql.put_job(&params.only("name")?, &body.required()?.json().await?, &rights).await?;
    ok(&json!({"acknowledged": true, "created": is_new}))
}

async fn delete_job(State(sql): Service, params: Params) -> Answer {
    let rights = params.rights();
    sql.delete_job(&params.only("name")?, &rights).await?;
    acknowledged()
}

async fn run_job(State(coordinator): Api, State(sql): Service, params: Params, body: Body) -> Answer {
    let rights = params.rights();
    let stored = sql.run_job(&params.only("name")?, &body.json().await?, &rights).await?;
    coordinator.announce().await;
    large(&coordinator, stored).await
}

async fn run_commands(State(sql): Service, mut params: Params, body: Body) -> Answer {
    let (refresh, rights) = (params.refresh()?.unwrap_or(RefreshPolicy::Immediate), params.rights());
    params.finish()?;
    ok(&sql.run_commands(body.required()?.bytes, refresh, &rights).await?)
}

async fn parse<T>(name: &str, body: Body, parse: fn(&mut Object) -> Result<T>) -> Result<T> {
    let json = body.required()?.json().await?;
    let mut options = Object::new(name, &json)?;
    let parsed = parse(&mut options)?;
    options.finish().map(|()| parsed)
}
