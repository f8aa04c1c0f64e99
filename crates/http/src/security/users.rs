//! `_security/user`.

use serde_json::{Value, json};
use shardfold_model::{Error, ErrorKind};
use shardfold_security::{User, UserChange};

use super::Caller;
use crate::answer::{Answer, acknowledged, ok};
use crate::body::Body;
use crate::params::Params;

pub(super) async fn list(caller: Caller, params: Params) -> Answer {
    params.finish()?;
    let users = caller.authenticator.metadata.snapshot().definitions.all::<User>()?;
    ok(&json!({"users": users.iter().map(describe).collect::<Value>()}))
}

pub(super) async fn read(caller: Caller, params: Params) -> Answer {
    let name = params.only("name")?;
    ok(&describe(&User::get(&caller.authenticator.metadata.snapshot(), &name)?))
}

pub(super) async fn put(caller: Caller, params: Params, body: Body) -> Answer {
    let name = params.only("name")?;
    let created = caller.authenticator.put_user(&name, UserChange::parse(&body.json().await?)?).await?;
    tracing::info!(user = name, created, by = %caller.identity, "saved a user");
    ok(&json!({"created": created}))
}

pub(super) async fn delete(caller: Caller, params: Params) -> Answer {
    let name = params.only("name")?;
    caller.authenticator.metadata.update(|metadata| User::delete(metadata, &name)).await?;
    tracing::info!(user = name, by = %caller.identity, "deleted a user");
    acknowledged()
}

pub(super) async fn change_own_password(caller: Caller, params: Params, body: Body) -> Answer {
    params.finish()?;
    let change = UserChange::parse(&body.json().await?)?;
    if caller.identity.key.is_some() || change.grants.is_some() {
        let reason = "this changes only [password], and needs the present password rather than an API key";
        return Err(Error::new(ErrorKind::Forbidden, reason).into());
    }
    caller.authenticator.put_user(&caller.identity.user, change).await?;
    tracing::info!(user = caller.identity.user, "a user changed their password");
    acknowledged()
}

pub(super) fn describe(user: &User) -> Value {
    json!({"username": user.name, "grants": user.grants})
}
