//! `_snapshot`: backups and restores.

mod describe;
mod repositories;

use std::sync::Arc;

use axum::extract::{FromRef, State};
use axum::routing::{get, post};
use serde_json::{Value, json};
use shardfold_backup::{Backups, RestoreRequest, Restored, SnapshotRequest, Summary, Wanted};
use shardfold_cluster::Right::Admin;
use shardfold_model::{Error, Result};

use crate::answer::{Answer, acknowledged, ok};
use crate::body::Body;
use crate::params::{Names, Params};
use crate::{Routes, Services};

const CURRENT: &str = "_current";

pub(crate) type Api = State<Arc<Backups>>;

impl FromRef<Services> for Arc<Backups> {
    fn from_ref(services: &Services) -> Self {
        services.backups.clone()
    }
}

pub(crate) fn routes() -> Routes {
    repositories::routes()
        .cluster(Admin, "/_snapshot/_status", get(status))
        .cluster(Admin, "/_snapshot/_restore", get(restores))
        .cluster(Admin, "/_snapshot/{repository}/_status", get(status))
        .cluster(Admin, "/_snapshot/{repository}/{name}", get(read).put(create).post(create).delete(delete))
        .cluster(Admin, "/_snapshot/{repository}/{name}/_status", get(status))
        .cluster(Admin, "/_snapshot/{repository}/{name}/_restore", post(restore))
}

/// The snapshots that `names` stands for, where `_current` means those that are running.
pub(crate) async fn find(backups: &Backups, repository: &str, names: &Names, lenient: bool) -> Result<Vec<Summary>> {
    let only_running = names.exact().eq([CURRENT]);
    let required = names.exact().filter(|_| !lenient && !only_running).collect();
    let fits = |name: &str| only_running || names.contains(name);
    backups.snapshots(repository, &Wanted { fits: &fits, required, only_running }).await
}

async fn create(State(backups): Api, mut params: Params, body: Body) -> Answer {
    let (repository, name) = (repository(&mut params), params.text("name").unwrap_or_default());
    let waits = params.flag("wait_for_completion")?;
    params.finish_administrative()?;
    let started = backups.create_snapshot(&repository, &name, SnapshotRequest::parse(&body.json().await?)?).await?;
    match waits {
        true => ok(&json!({"snapshot": describe::snapshot(&started.outcome().await?)})),
        false => ok(&json!({"accepted": true})),
    }
}

async fn read(State(backups): Api, mut params: Params) -> Answer {
    let (repository, names, lenient) = (repository(&mut params), params.names(), params.flag("ignore_unavailable")?);
    let describe = if params.optional_flag("verbose")? == Some(false) { describe::brief } else { describe::snapshot };
    params.finish_administrative()?;
    let found = find(&backups, &repository, &names, lenient).await?;
    ok(&json!({"snapshots": found.iter().map(describe).collect::<Value>()}))
}

/// Without names, of those that are running.
async fn status(State(backups): Api, mut params: Params) -> Answer {
    let (repositories, names) = (params.names_in("repository"), params.names());
    let lenient = params.flag("ignore_unavailable")?;
    params.finish_administrative()?;
    let mut described = Vec::new();
    for repository in repositories::find(&backups, &repositories)? {
        let running = Wanted { fits: &|_| true, required: Vec::new(), only_running: true };
        let found = match names.is_everything() {
            true => backups.snapshots(&repository.name, &running).await?,
            false => find(&backups, &repository.name, &names, lenient).await?,
        };
        described.extend(found.iter().map(|summary| describe::status(&repository.name, summary)));
    }
    ok(&json!({"snapshots": described}))
}

async fn delete(State(backups): Api, mut params: Params) -> Answer {
    let (repository, names) = (repository(&mut params), params.names());
    params.finish_administrative()?;
    if names.is_everything() {
        return Err(Error::illegal_argument("name the snapshots to delete, or write [*]").into());
    }
    let wanted = Wanted { fits: &|name| names.contains(name), required: names.exact().collect(), only_running: false };
    backups.delete_snapshots(&repository, &wanted).await?;
    acknowledged()
}

async fn restore(State(backups): Api, mut params: Params, body: Body) -> Answer {
    let (repository, name) = (repository(&mut params), params.text("name").unwrap_or_default());
    let waits = params.flag("wait_for_completion")?;
    params.finish_administrative()?;
    let started = backups.restore(&repository, &name, &RestoreRequest::parse(&body.json().await?)?).await?;
    if !waits {
        return ok(&json!({"accepted": true}));
    }
    let Restored { indices, shards, empty_shards, definitions, skipped_definitions } = started.outcome().await?;
    ok(&json!({"snapshot": {
        "snapshot": name,
        "indices": indices,
        "shards": {"total": shards, "failed": empty_shards, "successful": shards - empty_shards},
        "definitions": {"restored": definitions, "skipped": skipped_definitions},
    }}))
}

async fn restores(State(backups): Api, params: Params) -> Answer {
    params.finish_administrative()?;
    ok(&json!({"restores": backups.restores()?.iter().map(describe::restore).collect::<Value>()}))
}

fn repository(params: &mut Params) -> String {
    params.text("repository").unwrap_or_default()
}
