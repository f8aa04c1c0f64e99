//! `_aliases` and `_alias`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use serde_json::{Value, json};
use shardfold_cluster::{AliasAction, IndicesOptions};
use shardfold_coordinator::Coordinator;
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};

use crate::answer::{Answer, acknowledged, ok, with_status};
use crate::body::Body;
use crate::indices::by_index;
use crate::params::Params;
use crate::{Api, Routes};

pub(crate) fn routes() -> Routes {
    let named = get(read).put(add).post(add).delete(remove);
    Router::new()
        .route("/_aliases", get(read).post(change))
        .route("/_alias", get(read).put(add))
        .route("/_alias/{name}", get(read).put(add).post(add))
        .route("/{index}/_alias", get(read).put(add))
        .route("/{index}/_aliases", get(read).put(add))
        .route("/{index}/_alias/{name}", named.clone())
        .route("/{index}/_aliases/{name}", named)
}

async fn read(State(coordinator): Api, mut params: Params) -> Answer {
    let options = IndicesOptions { expand_hidden: true, ..params.indices_options()? };
    let (expression, names) = (params.index(), params.names());
    params.finish_administrative()?;
    let indices = coordinator.indices(&expression, options)?;
    let mut found = by_index(&indices, |index| {
        let aliases: BTreeMap<_, _> = index.aliases.iter().filter(|(name, _)| names.contains(name)).collect();
        (names.is_everything() || !aliases.is_empty()).then(|| json!({"aliases": aliases}))
    });
    let is_missing = |name: &&str| indices.iter().all(|index| !index.aliases.contains_key(*name));
    let missing: Vec<&str> = names.exact().filter(is_missing).collect();
    if missing.is_empty() {
        return ok(&found);
    }
    found.insert("error".into(), format!("alias [{}] missing", missing.join(",")).into());
    found.insert("status".into(), StatusCode::NOT_FOUND.as_u16().into());
    with_status(StatusCode::NOT_FOUND, &found)
}

async fn change(State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    let force = params.flag("force")?;
    params.finish_administrative()?;
    let body = body.json().await?;
    let mut body = Object::new("aliases", &body)?;
    let actions = body.required::<Vec<&Value>>("actions")?;
    body.finish()?;
    if actions.is_empty() {
        return Err(Error::new(ErrorKind::Validation, "[actions] must not be empty").into());
    }
    coordinator.change_aliases(actions.into_iter().map(AliasAction::parse).collect::<Result<_>>()?, force).await?;
    acknowledged()
}

async fn add(State(coordinator): Api, params: Params, body: Body) -> Answer {
    act(&coordinator, "add", params, body.json().await?).await
}

async fn remove(State(coordinator): Api, params: Params) -> Answer {
    act(&coordinator, "remove", params, json!({})).await
}

/// Runs one action, whose index and alias come from the path if it has them.
async fn act(coordinator: &Arc<Coordinator>, verb: &str, mut params: Params, mut options: Value) -> Answer {
    for (param, key) in [("index", "index"), ("name", "alias")] {
        if let (Some(names), Some(options)) = (params.list(param), options.as_object_mut()) {
            options.insert(key.into(), names.into());
        }
    }
    params.finish_administrative()?;
    coordinator.change_aliases(vec![AliasAction::parse(&json!({verb: options}))?], false).await?;
    acknowledged()
}
