//! Creating, reading, deleting and maintaining indices.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post, put};
use serde_json::{Map, Value, json};
use shardfold_cluster::{IndexMetadata, IndexSpec, IndicesOptions, Right};
use shardfold_coordinator::Coordinator;
use shardfold_model::index::is_system_name;
use shardfold_model::json::Object;
use shardfold_wire::Maintenance;

use crate::answer::{Answer, acknowledged, ok};
use crate::body::Body;
use crate::ops::{Operations, is_red};
use crate::params::Params;
use crate::settings::SettingsView;
use crate::{Api, Routes};

pub(crate) fn routes() -> Routes {
    Routes::new()
        .indices(Right::Monitor, "/{index}", get(describe).head(exists))
        .indices(Right::Admin, "/{index}", put(create).delete(delete))
        .indices(Right::Write, "/_refresh", get(refresh).post(refresh))
        .indices(Right::Write, "/{index}/_refresh", get(refresh).post(refresh))
        .indices(Right::Admin, "/_flush", get(flush).post(flush))
        .indices(Right::Admin, "/{index}/_flush", get(flush).post(flush))
        .indices(Right::Admin, "/_forcemerge", post(force_merge))
        .indices(Right::Admin, "/{index}/_forcemerge", post(force_merge))
}

/// An object with a member for each index of which there is something to say.
pub(crate) fn by_index(
    indices: &[Arc<IndexMetadata>],
    describe: impl Fn(&IndexMetadata) -> Option<Value>,
) -> Map<String, Value> {
    indices.iter().filter_map(|index| Some((index.name().to_owned(), describe(index)?))).collect()
}

async fn create(State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    let (name, rights, wait) = (params.index(), params.rights(), params.wait()?);
    params.finish_administrative()?;
    let body = body.json().await?;
    let mut body = Object::new("create index", &body)?;
    let spec = IndexSpec::parse(&mut body)?;
    body.finish()?;
    [&name].into_iter().chain(spec.aliases.keys()).try_for_each(|name| rights.check(Right::Admin, name))?;
    let has_started = coordinator.create_index(name.clone(), spec, wait).await?;
    ok(&json!({"acknowledged": true, "shards_acknowledged": has_started, "index": name}))
}

async fn describe(State(coordinator): Api, mut params: Params) -> Answer {
    let (expression, options, view) = (params.index(), params.indices_options()?, SettingsView::read(&mut params)?);
    params.finish_administrative()?;
    ok(&by_index(&coordinator.indices(&expression, options)?, |index| {
        let mut description = Map::new();
        description.insert("aliases".into(), json!(index.aliases));
        description.insert("mappings".into(), index.definition.mapping.to_json());
        description.extend(view.of_index(index));
        Some(description.into())
    }))
}

async fn exists(State(coordinator): Api, mut params: Params) -> Answer {
    let options = IndicesOptions { allow_no_indices: false, ..params.indices_options()? };
    let expression = params.index();
    params.ignore(&["flat_settings", "include_defaults"]);
    params.finish_administrative()?;
    coordinator.indices(&expression, options)?;
    acknowledged()
}

async fn delete(State(coordinator): Api, State(ops): Operations, mut params: Params) -> Answer {
    let (expression, options, force) = (params.index(), params.indices_options()?, params.flag("force")?);
    params.finish_administrative()?;
    // Its feature could otherwise never start afresh.
    let may_be_lost = force && is_system_name(&expression) && options.rights.allows(Right::Admin, "*");
    match may_be_lost && is_red(&ops, &expression).await? {
        true => coordinator.delete_system_index(&expression).await?,
        false => coordinator.delete_indices(&expression, options, force).await?,
    }
    acknowledged()
}

async fn refresh(State(coordinator): Api, params: Params) -> Answer {
    maintain(&coordinator, params, Maintenance::Refresh).await
}

async fn flush(State(coordinator): Api, mut params: Params) -> Answer {
    params.ignore(&["force", "wait_if_ongoing"]);
    maintain(&coordinator, params, Maintenance::Flush).await
}

async fn force_merge(State(coordinator): Api, mut params: Params) -> Answer {
    let asked = params.number::<i32>("max_num_segments")?.and_then(|count| count.try_into().ok());
    // A segment with deleted documents is rewritten however many may stay.
    let max_segments = if params.flag("only_expunge_deletes")? { u32::MAX } else { asked.unwrap_or(1).max(1) };
    params.ignore(&["flush", "primary_only", "wait_for_completion"]);
    maintain(&coordinator, params, Maintenance::ForceMerge { max_segments }).await
}

async fn maintain(coordinator: &Coordinator, mut params: Params, task: Maintenance) -> Answer {
    let (expression, options) = (params.index(), params.indices_options()?);
    params.finish()?;
    let maintain = || async { coordinator.maintain(&coordinator.indices(&expression, options.clone())?, task).await };
    let copies = coordinator.despite_deletions(maintain).await?;
    ok(&json!({"_shards": {"total": copies.total, "successful": copies.successful, "failed": 0}}))
}
