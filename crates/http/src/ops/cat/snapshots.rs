//! `_cat/repositories` and `_cat/snapshots`.

use std::time::Duration;

use axum::extract::State;
use shardfold_backup::ShardStage;
use shardfold_model::json::FromJson;

use super::table::{Page, Table, utc};
use crate::answer::Answer;
use crate::snapshots::{Api, find};

pub(super) async fn repositories(State(backups): Api, Page(view, params): Page) -> Answer {
    params.finish_administrative()?;
    Table::new(&backups.repositories()?)
        .column("id,repoId", "name of the repository", |it| &it.name)
        .column("type,t", "fs or s3", |it| it.type_name())
        .show(&view)
}

pub(super) async fn snapshots(State(backups): Api, Page(view, mut params): Page) -> Answer {
    let (repository, all) = (params.text("repository").unwrap_or_default(), params.names());
    params.ignore(&["ignore_unavailable"]);
    params.finish_administrative()?;
    Table::new(&find(&backups, &repository, &all, true).await?)
        .column("id,snapshot", "name of the snapshot", |it| &it.name)
        .column("status,s", "its state", |it| String::from_json(&serde_json::json!(it.state)))
        .column("start_epoch,ste", "when it began, in seconds since 1970", |it| it.started_millis / 1000)
        .column("start_time,sti", "when it began", |it| utc("%T", it.started_millis))
        .column("end_epoch,ete", "when it ended, in seconds since 1970", |it| it.ended_millis().unwrap_or(0) / 1000)
        .column("end_time,eti", "when it ended", |it| utc("%T", it.ended_millis().unwrap_or(0)))
        .column("duration,dur", "how long it took", |it| Duration::from_millis(it.took_millis().unsigned_abs()))
        .column("indices,i", "its indices", |it| it.user_indices().count() as u64)
        .column("successful_shards,ss", "shards that are stored", |it| it.count(ShardStage::Done) as u64)
        .column("failed_shards,fs", "shards that failed", |it| it.count(ShardStage::Failure) as u64)
        .column("total_shards,ts", "all its shards", |it| it.shards().count() as u64)
        .extra("reason,r", "why it failed", |it| it.reason.as_ref())
        .show(&view)
}
