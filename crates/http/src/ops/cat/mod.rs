//! `_cat`: tables for people at a terminal.

mod cluster;
mod figures;
mod indices;
mod nodes;
mod snapshots;
mod table;

use axum::response::IntoResponse;
use axum::routing::get;
use shardfold_cluster::Right::{Admin, Monitor, Read};

use crate::Routes;
use crate::answer::Answer;
use crate::params::Params;

pub(super) fn routes() -> Routes {
    pages().anyone("/_cat", get(contents))
}

fn pages() -> Routes {
    Routes::new()
        .indices(Monitor, "/_cat/aliases", get(indices::aliases))
        .indices(Monitor, "/_cat/aliases/{name}", get(indices::aliases))
        .cluster(Monitor, "/_cat/allocation", get(nodes::allocation))
        .cluster(Monitor, "/_cat/allocation/{nodes}", get(nodes::allocation))
        .cluster(Monitor, "/_cat/cluster_manager", get(nodes::cluster_manager))
        .indices(Read, "/_cat/count", get(cluster::count))
        .indices(Read, "/_cat/count/{index}", get(cluster::count))
        .indices(Monitor, "/_cat/health", get(cluster::health))
        .indices(Monitor, "/_cat/indices", get(indices::indices))
        .indices(Monitor, "/_cat/indices/{index}", get(indices::indices))
        .cluster(Monitor, "/_cat/master", get(nodes::cluster_manager))
        .cluster(Monitor, "/_cat/nodes", get(nodes::nodes))
        .cluster(Admin, "/_cat/repositories", get(snapshots::repositories))
        .indices(Monitor, "/_cat/shards", get(indices::shards))
        .indices(Monitor, "/_cat/shards/{index}", get(indices::shards))
        .cluster(Admin, "/_cat/snapshots/{repository}", get(snapshots::snapshots))
        .cluster(Read, "/_cat/tasks", get(cluster::tasks))
        .cluster(Monitor, "/_cat/templates", get(cluster::templates))
        .cluster(Monitor, "/_cat/templates/{name}", get(cluster::templates))
}

async fn contents(params: Params) -> Answer {
    params.finish()?;
    Ok((pages().paths.join("\n") + "\n").into_response())
}
