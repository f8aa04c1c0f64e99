//! `_persisted`.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{get, post, put};
use futures::{StreamExt, TryStreamExt, future, stream};
use serde_json::json;
use shardfold_cluster::Right;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_persisted::{Name, Persisted};
use shardfold_wire::run_blocking;

use crate::answer::{Answer, acknowledged, ok};
use crate::body::Body;
use crate::memory::AnswerBuffer;
use crate::middleware::ReadOnly;
use crate::params::Params;
use crate::{Api, Routes, search};

const CONCURRENT_STATUSES: usize = 8;

type Service = State<Arc<Persisted>>;

#[derive(Clone, Copy)]
enum Format {
    Buckets,
    Rows,
    Csv,
}

pub(crate) fn routes() -> Routes {
    Routes::new()
        .indices(Right::Read, "/_persisted", get(list))
        .indices(Right::Read, "/_persisted/{view}", get(list))
        .indices(Right::Read, "/_persisted/{view}/{tag}", get(show))
        .indices(Right::Read, "/_persisted/{view}/{tag}/_read", get(read).post(read))
        .cluster(Right::Admin, "/_persisted/{view}/{tag}", put(define).delete(delete))
        .cluster(Right::Admin, "/_persisted/{view}/{tag}/_run", post(run))
        .cluster(Right::Admin, "/_persisted/{view}/{tag}/_purge", post(purge))
}

async fn list(State(persisted): Service, mut params: Params) -> Answer {
    let (view, rights) = (params.text("view"), params.rights());
    params.finish()?;
    let is_listed =
        |name: &Name| view.as_ref().is_none_or(|view| *view == name.view) && rights.allows(Right::Read, &name.index());
    let names: Vec<_> = persisted.names()?.into_iter().filter(is_listed).collect();
    let statuses = stream::iter(names).map(|name| {
        let persisted = persisted.clone();
        async move { persisted.status(&name).await }
    });
    // One may be deleted meanwhile.
    let found = statuses
        .buffered(CONCURRENT_STATUSES)
        .filter(|status| future::ready(!status.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound)));
    ok(&json!({"persisted": found.try_collect::<Vec<_>>().await?}))
}

async fn show(State(persisted): Service, params: Params) -> Answer {
    ok(&persisted.status(&readable_name(params)?).await?)
}

async fn define(State(persisted): Service, params: Params, body: Body) -> Answer {
    let is_new = persisted.put(readable_name(params)?, &body.required()?.json().await?).await?;
    ok(&json!({"acknowledged": true, "created": is_new}))
}

async fn delete(State(persisted): Service, params: Params) -> Answer {
    persisted.delete(&readable_name(params)?).await?;
    acknowledged()
}

async fn run(State(persisted): Service, params: Params, body: Body) -> Answer {
    let name = readable_name(params)?;
    shardfold_model::json::Object::new("run", &body.json().await?)?.finish()?;
    ok(&persisted.run(&name).await?)
}

async fn purge(State(persisted): Service, params: Params, body: Body) -> Answer {
    ok(&persisted.purge(&readable_name(params)?, &body.required()?.json().await?).await?)
}

async fn read(State(coordinator): Api, State(persisted): Service, mut params: Params, body: Body) -> Answer {
    let formats =
        [("json", Format::Buckets), ("buckets", Format::Buckets), ("rows", Format::Rows), ("csv", Format::Csv)];
    let format = params.choice("format", &formats)?.unwrap_or(Format::Buckets);
    let series = persisted.read(&readable_name(params)?, &body.json().await?).await?;
    let mut buffer = AnswerBuffer::new(coordinator.reservation());
    let write = move || {
        match format {
            Format::Buckets => buffer.push_json(&series),
            Format::Rows => buffer.push_json(&series.rows()?),
            Format::Csv => series.write_csv(&mut buffer),
        }
        .map(|()| buffer)
    };
    let written = run_blocking(write).await?;
    Ok(match format {
        Format::Csv => {
            let kind = [(header::CONTENT_TYPE, "text/csv; charset=UTF-8")];
            (Extension(ReadOnly), kind, written.into_bytes()).into_response()
        }
        _ => search::found(written),
    })
}

/// Finishes the parameters.
fn readable_name(mut params: Params) -> Result<Name> {
    let mut part = |name| params.text(name).ok_or_else(|| Error::internal("the route names no view or tag"));
    let name = Name::new(part("view")?, part("tag")?)?;
    params.rights().check(Right::Read, &name.index())?;
    params.finish().map(|()| name)
}
