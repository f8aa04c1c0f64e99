//! `_security/api_key`.

use axum::http::header;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use shardfold_security::{ApiKey, KeyChange};

use super::Caller;
use crate::answer::{Answer, acknowledged, ok};
use crate::body::Body;
use crate::params::Params;

/// The only answer that holds a secret.
pub(super) async fn create(Caller { identity, rights, authenticator }: Caller, params: Params, body: Body) -> Answer {
    params.finish()?;
    let change = KeyChange::parse(&body.json().await?)?;
    let (key, secret) = authenticator.metadata.update(|metadata| ApiKey::create(metadata, &rights, &change)).await?;
    tracing::info!(id = key.id, by = %identity, "created an API key");
    let mut answer = describe(&key);
    answer["api_key"] = secret.expose().into();
    answer["encoded"] = key.encode(&secret).into();
    Ok(([(header::CACHE_CONTROL, "no-store")], ok(&answer)?).into_response())
}

pub(super) async fn list(caller: Caller, params: Params) -> Answer {
    params.finish()?;
    let keys = ApiKey::list(&caller.authenticator.metadata.snapshot(), &caller.rights)?;
    ok(&json!({"api_keys": keys.iter().map(describe).collect::<Value>()}))
}

pub(super) async fn read(caller: Caller, params: Params) -> Answer {
    let id = params.only("id")?;
    ok(&describe(&ApiKey::get(&caller.authenticator.metadata.snapshot(), &caller.rights, &id)?))
}

pub(super) async fn change(Caller { identity, rights, authenticator }: Caller, params: Params, body: Body) -> Answer {
    let (id, change) = (params.only("id")?, KeyChange::parse(&body.required()?.json().await?)?);
    let key = authenticator.metadata.update(|metadata| ApiKey::change(metadata, &rights, &id, &change)).await?;
    tracing::info!(id, by = %identity, "changed an API key");
    ok(&describe(&key))
}

pub(super) async fn revoke(Caller { identity, rights, authenticator }: Caller, params: Params) -> Answer {
    let id = params.only("id")?;
    authenticator.metadata.update(|metadata| ApiKey::revoke(metadata, &rights, &id)).await?;
    tracing::info!(id, by = %identity, "revoked an API key");
    acknowledged()
}

pub(super) fn describe(key: &ApiKey) -> Value {
    json!({
        "id": key.id,
        "name": key.name,
        "username": key.user,
        "grants": key.grants,
        "creation": key.created_millis,
        "expiration": key.expires_millis,
    })
}
