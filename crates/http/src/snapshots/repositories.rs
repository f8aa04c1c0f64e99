//! `_snapshot/{repository}`.

use axum::extract::State;
use axum::routing::{get, post};
use serde_json::{Value, json};
use shardfold_backup::{Backups, Registration};
use shardfold_cluster::Right::Admin;
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use super::{Api, repository};
use crate::Routes;
use crate::answer::{Answer, acknowledged, ok};
use crate::body::Body;
use crate::params::{Names, Params};

pub(super) fn routes() -> Routes {
    Routes::new()
        .cluster(Admin, "/_snapshot", get(read))
        .cluster(Admin, "/_snapshot/{repository}", get(read).put(put).post(put).delete(delete))
        .cluster(Admin, "/_snapshot/{repository}/_verify", post(verify))
        .cluster(Admin, "/_snapshot/{repository}/_cleanup", post(clean))
}

pub(super) fn find(backups: &Backups, names: &Names) -> Result<Vec<Registration>> {
    let mut found = backups.repositories()?;
    found.retain(|repository| names.contains(&repository.name));
    match names.exact().find(|name| !found.iter().any(|repository| repository.name == *name)) {
        Some(name) => Err(Registration::missing(name)),
        None => Ok(found),
    }
}

async fn put(State(backups): Api, mut params: Params, body: Body) -> Answer {
    let (name, verify) = (repository(&mut params), params.optional_flag("verify")?);
    params.finish_administrative()?;
    let json = body.required()?.json().await?;
    let mut body = Object::new("repository", &json)?;
    let (registration, verify) = (Registration::parse(&name, &mut body)?, body.optional("verify")?.or(verify));
    body.finish()?;
    backups.put_repository(registration, verify.unwrap_or(true)).await?;
    acknowledged()
}

async fn read(State(backups): Api, mut params: Params) -> Answer {
    let names = params.names_in("repository");
    params.finish_administrative()?;
    ok(&find(&backups, &names)?.iter().map(|repository| (&repository.name, repository.describe())).collect::<Value>())
}

async fn delete(State(backups): Api, mut params: Params) -> Answer {
    let names = params.names_in("repository");
    params.finish_administrative()?;
    if names.is_everything() {
        return Err(Error::illegal_argument("name the repositories to delete, or write [*]").into());
    }
    let names: Vec<_> = find(&backups, &names)?.into_iter().map(|repository| repository.name).collect();
    backups.forget_repositories(&names).await?;
    acknowledged()
}

async fn verify(State(backups): Api, mut params: Params) -> Answer {
    let name = repository(&mut params);
    params.finish_administrative()?;
    let members = backups.verify_repository(&name).await?;
    ok(&json!({"nodes": members.iter().map(|node| (node.id.as_str(), json!({"name": node.name}))).collect::<Value>()}))
}

async fn clean(State(backups): Api, mut params: Params) -> Answer {
    let name = repository(&mut params);
    params.finish_administrative()?;
    ok(&json!({"results": backups.clean_repository(&name).await?}))
}
