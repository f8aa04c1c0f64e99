//! `_security`: users and API keys.

mod keys;
mod users;

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::routing::{get, post};
use serde_json::json;
use shardfold_cluster::{Identity, Right, Rights};
use shardfold_model::Error;
use shardfold_security::{ApiKey, Authenticator, User};

use crate::answer::{Answer, Failure, ok};
use crate::params::Params;
use crate::routes::rights_of;
use crate::{Routes, Services};

/// Who is calling. Refused if the cluster has no users, so that no request can make the first.
struct Caller {
    identity: Identity,
    rights: Rights,
    authenticator: Arc<Authenticator>,
}

pub(crate) fn routes() -> Routes {
    let user = get(users::read).put(users::put).post(users::put).delete(users::delete);
    Routes::new()
        .anyone("/_security/_authenticate", get(who_am_i))
        .anyone("/_security/user/_password", post(users::change_own_password).put(users::change_own_password))
        .cluster(Right::Admin, "/_security/user", get(users::list))
        .cluster(Right::Admin, "/_security/user/{name}", user)
        .anyone("/_security/api_key", get(keys::list).post(keys::create).put(keys::create))
        .anyone("/_security/api_key/{id}", get(keys::read).put(keys::change).delete(keys::revoke))
}

async fn who_am_i(Caller { identity, authenticator, .. }: Caller, params: Params) -> Answer {
    params.finish()?;
    let metadata = authenticator.metadata.snapshot();
    let mut answer = users::describe(&User::get(&metadata, &identity.user)?);
    answer["authentication_type"] = json!(if identity.key.is_some() { "api_key" } else { "password" });
    if let Some(key) = identity.key.map(|id| metadata.definitions.get::<ApiKey>(&id)).transpose()?.flatten() {
        answer["api_key"] = keys::describe(&key);
    }
    ok(&answer)
}

impl FromRequestParts<Services> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self, Failure> {
        let rights = rights_of(&parts.extensions)?.clone();
        let off = || Error::illegal_argument("authentication is off; start a node with --admin-password-file");
        let identity = rights.identity().cloned().ok_or_else(off)?;
        Ok(Self { identity, rights, authenticator: services.authenticator.clone() })
    }
}
