//! `_rules`.

use std::sync::Arc;

use axum::extract::{FromRef, State};
use axum::routing::{get, post, put};
use serde_json::json;
use shardfold_cluster::{Right, Rights};
use shardfold_model::Result;
use shardfold_rules::Rules;

use crate::answer::{Answer, acknowledged, ok};
use crate::body::Body;
use crate::params::Params;
use crate::{Api, Routes, Services, search};

type Service = State<Arc<Rules>>;

impl FromRef<Services> for Arc<Rules> {
    fn from_ref(services: &Services) -> Self {
        services.rules.clone()
    }
}

pub(crate) fn routes() -> Routes {
    Routes::new()
        .indices(Right::Read, "/_rules", get(list))
        .indices(Right::Read, "/_rules/{name}", get(show))
        .indices(Right::Read, "/_rules/{name}/_test", post(test))
        .indices(Right::Write, "/_rules/{name}", put(define).delete(delete))
}

async fn list(State(rules): Service, params: Params) -> Answer {
    let caller = params.rights();
    params.finish()?;
    ok(&json!({"rules": rules.list(&caller).await?}))
}

async fn show(State(rules): Service, params: Params) -> Answer {
    let (name, caller) = name_and_caller(params)?;
    ok(&rules.status(&name, &caller).await?)
}

async fn define(State(rules): Service, params: Params, body: Body) -> Answer {
    let (name, caller) = name_and_caller(params)?;
    let is_new = rules.put(&name, body.required()?.json().await?, &caller).await?;
    ok(&json!({"acknowledged": true, "created": is_new}))
}

async fn delete(State(rules): Service, params: Params) -> Answer {
    let (name, caller) = name_and_caller(params)?;
    rules.delete(&name, &caller).await?;
    acknowledged()
}

async fn test(State(coordinator): Api, State(rules): Service, params: Params, body: Body) -> Answer {
    let (name, caller) = name_and_caller(params)?;
    let replay = rules.replay(&name, &body.required()?.json().await?, &caller).await?;
    search::large(&coordinator, replay).await
}

/// Finishes the parameters.
fn name_and_caller(params: Params) -> Result<(String, Rights)> {
    let caller = params.rights();
    Ok((params.only("name")?, caller))
}
