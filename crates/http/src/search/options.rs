//! The URL parameters of searches, most of which stand for a member of the body.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use shardfold_coordinator::{RenderOptions, Scope};
use shardfold_model::json::{FromJson, excerpt};
use shardfold_model::source_filter::SourceFilter;
use shardfold_model::{Error, Result};

use crate::params::Params;

pub type Members = Map<String, Value>;

/// These tune caches and batching, or ranking across shards, none of which changes what matches.
pub const TUNING: &[&str] = &[
    "batched_reduce_size",
    "ccs_minimize_roundtrips",
    "max_concurrent_shard_requests",
    "pre_filter_shard_size",
    "request_cache",
    "stats",
];

pub const SEARCH_TYPES: &[(&str, ())] = &[("query_then_fetch", ()), ("dfs_query_then_fetch", ())];

pub fn members(body: Value) -> Result<Members> {
    match body {
        Value::Object(members) => Ok(members),
        other => Err(Error::parsing(format!("the body must be an object, but is {}", excerpt(&other)))),
    }
}

pub fn scope(params: &mut Params) -> Result<Scope> {
    params.ignore(TUNING);
    params.choice("search_type", SEARCH_TYPES)?;
    let routing = params.list("routing").unwrap_or_default().into();
    let preference = Arc::new(params.text("preference").unwrap_or_default().parse()?);
    Ok(Scope { indices: params.index().into(), options: params.indices_options()?, routing, preference })
}

pub fn skip_persisted(params: &mut Params) -> Result<bool> {
    Ok(params.optional_flag("use_persisted")? == Some(false))
}

pub fn render(params: &mut Params) -> Result<RenderOptions> {
    Ok(RenderOptions {
        typed_keys: params.flag("typed_keys")?,
        total_hits_as_int: params.flag("rest_total_hits_as_int")?,
    })
}

/// The `query_string` query that `q` and its options spell.
pub fn query(params: &mut Params) -> Result<Option<Value>> {
    let Some(text) = params.text("q") else { return Ok(None) };
    let query_string = json!({
        "query": text,
        "default_field": params.text("df"),
        "default_operator": params.text("default_operator"),
        "analyzer": params.text("analyzer"),
        "analyze_wildcard": params.optional_flag("analyze_wildcard")?,
        "lenient": params.optional_flag("lenient")?,
    });
    Ok(Some(json!({"query_string": query_string})))
}

/// Parameters replace the body's members, except that `sort` and `docvalue_fields` add to them.
pub fn fold_into_body(params: &mut Params, body: &mut Members) -> Result<()> {
    let mut set = |key: &str, value: Option<Value>| body.extend(value.map(|value| (key.to_owned(), value)));
    set("query", query(params)?);
    for key in ["from", "size"] {
        set(key, params.number::<i64>(key)?.map(Value::from));
    }
    for key in ["explain", "seq_no_primary_term", "track_scores", "version"] {
        set(key, params.optional_flag(key)?.map(Value::from));
    }
    set("timeout", params.text("timeout").map(Value::from));
    set("stored_fields", params.list("stored_fields").map(Value::from));
    set("_source", params.source_filter().map(source_json));
    set(
        "track_total_hits",
        params.text("track_total_hits").map(|text| if text.is_empty() { true.into() } else { text.into() }),
    );
    append(body, "sort", params.list("sort").into_iter().flatten().map(|key| sort_json(&key)).collect());
    append(body, "docvalue_fields", params.list("docvalue_fields").into_iter().flatten().map(Value::from).collect());
    Ok(())
}

/// What `_search` and `_msearch` do to every body.
pub fn finish_body(body: &mut Members, render: RenderOptions) -> Result<()> {
    // Tags for statistics that we do not keep.
    body.remove("stats");
    if render.total_hits_as_int && bool::from_json(body.entry("track_total_hits").or_insert(true.into())).is_none() {
        return Err(Error::illegal_argument("[rest_total_hits_as_int] needs [track_total_hits] to be true or false"));
    }
    Ok(())
}

fn append(body: &mut Members, key: &str, more: Vec<Value>) {
    if more.is_empty() {
        return;
    }
    let given = body.remove(key).unwrap_or_default();
    let given = match given {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        single => vec![single],
    };
    body.insert(key.to_owned(), given.into_iter().chain(more).collect());
}

fn sort_json(key: &str) -> Value {
    match key.rsplit_once(':') {
        Some((field, order)) => json!({field: order}),
        None => key.into(),
    }
}

fn source_json(filter: SourceFilter) -> Value {
    match filter {
        SourceFilter::Everything => true.into(),
        SourceFilter::Nothing => false.into(),
        SourceFilter::Paths { includes, excludes } => json!({"includes": includes, "excludes": excludes}),
    }
}
