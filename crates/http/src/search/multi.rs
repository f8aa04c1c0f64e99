//! `_msearch`: several searches in one request, each of which succeeds or fails by itself.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::State;
use axum::http::StatusCode;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use shardfold_coordinator::{Coordinator, Search};
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use super::{found, options, write};
use crate::answer::{Answer, Failure};
use crate::body::Body;
use crate::memory::AnswerBuffer;
use crate::params::Params;
use crate::{Api, strict_json};

const MAX_SEARCHES: usize = 10_000;
const MAX_CONCURRENT_SEARCHES: usize = 16;

pub async fn search(State(api): Api, mut params: Params, body: Body) -> Answer {
    let start = Instant::now();
    let defaults = Search {
        scope: options::scope(&mut params)?,
        allow_partial: params.flag("allow_partial_search_results")?,
        render: options::render(&mut params)?,
        skip_persisted: options::skip_persisted(&mut params)?,
        ..Search::default()
    };
    let concurrency = params.number("max_concurrent_searches")?.map_or(usize::MAX, NonZeroUsize::get);
    params.finish()?;
    let searches = body.required()?.parse(move |lines| parse(lines, &defaults)).await?;

    let items = stream::iter(searches).map(|search| answer_one(&api, search));
    let mut items = items.buffered(concurrency.min(MAX_CONCURRENT_SEARCHES)).enumerate();
    let mut json = AnswerBuffer::new(api.reservation());
    json.push(br#"{"responses":["#)?;
    while let Some((place, item)) = items.next().await {
        json.push(if place == 0 { b"" } else { b"," })?;
        json.push(item?.as_ref())?;
    }
    json.push(format!(r#"],"took":{}}}"#, start.elapsed().as_millis()).as_bytes())?;
    Ok(found(json))
}

async fn answer_one(api: &Coordinator, search: Search) -> Result<AnswerBuffer> {
    let mut json = AnswerBuffer::new(api.reservation());
    match api.search(search).await {
        Ok(response) => write(json, response, Some(StatusCode::OK.as_u16())).await,
        Err(error) => json.push_json(&Failure(error)).map(|()| json),
    }
}

/// Lines come in pairs: a header, which may be blank, and a body.
fn parse(text: &[u8], defaults: &Search) -> Result<Vec<Search>> {
    let mut lines: Vec<&[u8]> = text.trim_ascii_end().split(|byte| *byte == b'\n').take(2 * MAX_SEARCHES + 2).collect();
    if lines.len() % 2 == 1 && lines[0].trim_ascii().is_empty() {
        lines.remove(0);
    }
    if lines.len() > 2 * MAX_SEARCHES {
        return Err(Error::illegal_argument(format!("[_msearch] takes at most {MAX_SEARCHES} searches")));
    }
    let (pairs, []) = lines.as_chunks() else {
        return Err(Error::illegal_argument("[_msearch] needs two lines for each search: a header and a body"));
    };
    let numbered = |number, error: Error| Error { reason: format!("search {number}: {error}"), ..error };
    let searches = pairs.iter().map(|[header, body]| parse_one(header, body, defaults.clone()));
    (1..).zip(searches).map(|(number, search)| search.map_err(|error| numbered(number, error))).collect()
}

fn parse_one(header: &[u8], body: &[u8], mut search: Search) -> Result<Search> {
    let json = |line: &[u8]| if line.trim_ascii().is_empty() { Ok(json!({})) } else { strict_json::parse(line) };
    let header: Value = json(header)?;
    let mut header = Object::new("msearch header", &header)?;
    let scope = &mut search.scope;
    if let Some(indices) = header.optional::<Vec<&str>>("index")?.or(header.optional("indices")?) {
        scope.indices = indices.join(",").into();
    }
    if let Some(routing) = header.optional::<String>("routing")? {
        scope.routing = routing.split(',').filter(|value| !value.is_empty()).map(str::to_owned).collect();
    }
    if let Some(preference) = header.optional::<String>("preference")? {
        scope.preference = Arc::new(preference.parse()?);
    }
    if let Some(states) = header.optional::<Vec<&str>>("expand_wildcards")? {
        scope.options.expand_wildcards(states.iter().flat_map(|states| states.split(',')))?;
    }
    scope.options.ignore_unavailable = header.or("ignore_unavailable", scope.options.ignore_unavailable)?;
    scope.options.allow_no_indices = header.or("allow_no_indices", scope.options.allow_no_indices)?;
    search.allow_partial = header.or("allow_partial_search_results", search.allow_partial)?;
    header.choice("search_type", options::SEARCH_TYPES)?;
    header.ignore(options::TUNING);
    header.ignore(&["ignore_throttled"]);
    header.finish()?;
    search.body = options::members(json(body)?)?;
    options::finish_body(&mut search.body, search.render)?;
    Ok(search)
}
