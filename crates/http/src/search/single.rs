//! `_search` and `_count`.

use axum::extract::State;
use serde_json::Value;
use shardfold_coordinator::Search;
use shardfold_model::json::Object;

use super::{found, options, write};
use crate::Api;
use crate::answer::{Answer, ok};
use crate::body::Body;
use crate::memory::AnswerBuffer;
use crate::params::Params;

pub async fn search(State(api): Api, mut params: Params, body: Body) -> Answer {
    let mut search = Search {
        scope: options::scope(&mut params)?,
        body: options::members(body.json().await?)?,
        allow_partial: params.flag("allow_partial_search_results")?,
        render: options::render(&mut params)?,
        skip_persisted: options::skip_persisted(&mut params)?,
        scroll: params.duration("scroll")?,
    };
    options::fold_into_body(&mut params, &mut search.body)?;
    options::finish_body(&mut search.body, search.render)?;
    params.finish()?;
    let response = api.search(search).await?;
    Ok(found(write(AnswerBuffer::new(api.reservation()), response, None).await?))
}

pub async fn count(State(api): Api, mut params: Params, body: Body) -> Answer {
    let body = body.json().await?;
    let mut known = Object::new("count", &body)?;
    known.optional::<&Value>("query")?;
    known.finish()?;
    let mut search = Search { scope: options::scope(&mut params)?, body: options::members(body)?, ..Search::default() };
    search.body.extend(options::query(&mut params)?.map(|query| ("query".to_owned(), query)));
    params.finish()?;
    ok(&api.count(search).await?)
}
