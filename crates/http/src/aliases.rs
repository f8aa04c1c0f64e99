//! `_aliases` and `_alias`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use serde_json::{Value, json};
use shardfold_cluster::{AliasAction, AliasChange, IndicesOptions, Right};
use shardfold_coordinator::Coordinator;
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};

use crate::answer::{Answer, acknowledged, ok, with_status};
use crate::body::Body;
use crate::indices::by_index;
use crate::params::Params;
use crate::{Api, Routes};

pub(crate) fn routes() -> Routes {
    let mut routes =
        Routes::new().indices(Right::Monitor, "/_aliases", get(read)).indices(Right::Admin, "/_aliases", post(change));
    for (path, changes) in [
        ("/_alias", put(add)),
        ("/_alias/{name}", put(add).post(add)),
        ("/{index}/_alias", put(add)),
        ("/{index}/_aliases", put(add)),
        ("/{index}/_alias/{name}", put(add).post(add).delete(remove)),
        ("/{index}/_aliases/{name}", put(add).post(add).delete(remove)),
    ] {
        routes = routes.indices(Right::Monitor, path, get(read)).indices(Right::Admin, path, changes);
    }
    routes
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
    let (force, rights) = (params.flag("force")?, params.rights());
    params.finish_administrative()?;
    let body = body.json().await?;
    let mut body = Object::new("aliases", &body)?;
    let actions = body.required::<Vec<&Value>>("actions")?;
    body.finish()?;
    if actions.is_empty() {
        return Err(Error::new(ErrorKind::Validation, "[actions] must not be empty").into());
    }
    let actions = actions.into_iter().map(AliasAction::parse).collect::<Result<_>>()?;
    coordinator.change_aliases(AliasChange { actions, rights }, force).await?;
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
    let rights = params.rights();
    params.finish_administrative()?;
    let actions = vec![AliasAction::parse(&json!({verb: options}))?];
    coordinator.change_aliases(AliasChange { actions, rights }, false).await?;
    acknowledged()
}
