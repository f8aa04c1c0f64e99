//! `_search/scroll`. What the body says overrides the URL.

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use serde_json::json;
use shardfold_model::date::parse_duration;
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind};

use super::options;
use crate::Api;
use crate::answer::{Answer, encoded, with_status};
use crate::body::Body;
use crate::params::Params;

pub async fn next(State(api): Api, mut params: Params, body: Body) -> Answer {
    let body = body.json().await?;
    let mut body = Object::new("scroll", &body)?;
    let id = body.optional("scroll_id")?.or(params.text("scroll_id"));
    let millis = body.optional("scroll")?.map(parse_duration).transpose()?;
    let keep_alive = millis.and_then(|millis| millis.try_into().ok()).map(Duration::from_millis);
    let keep_alive = keep_alive.or(params.duration("scroll")?);
    let render = options::render(&mut params)?;
    body.finish()?;
    let rights = params.rights();
    params.finish()?;
    Ok(encoded(StatusCode::OK, api.next_page(&id.ok_or_else(missing_id)?, keep_alive, render, &rights).await?))
}

pub async fn clear(State(api): Api, mut params: Params, body: Body) -> Answer {
    let body = body.json().await?;
    let mut body = Object::new("clear scroll", &body)?;
    let ids: Vec<String> = body.optional("scroll_id")?.or(params.list("scroll_id")).ok_or_else(missing_id)?;
    body.finish()?;
    let rights = params.rights();
    params.finish()?;
    let freed = api.free_scrolls(&ids, &rights).await?;
    let status = if freed == 0 && ids != ["_all"] { StatusCode::NOT_FOUND } else { StatusCode::OK };
    with_status(status, &json!({"succeeded": true, "num_freed": freed}))
}

fn missing_id() -> Error {
    Error::new(ErrorKind::Validation, "[scroll_id] is missing")
}
