//! `_mapping`.

use axum::extract::State;
use axum::routing::{get, put};
use serde_json::{Value, json};
use shardfold_cluster::Right;
use shardfold_model::pattern::glob_matches;

use crate::answer::{Answer, acknowledged, ok};
use crate::body::Body;
use crate::indices::by_index;
use crate::params::Params;
use crate::{Api, Routes};

pub(crate) fn routes() -> Routes {
    Routes::new()
        .indices(Right::Monitor, "/_mapping", get(read))
        .indices(Right::Monitor, "/_mappings", get(read))
        .indices(Right::Monitor, "/{index}/_mapping", get(read))
        .indices(Right::Monitor, "/{index}/_mappings", get(read))
        .indices(Right::Admin, "/{index}/_mapping", put(grow).post(grow))
        .indices(Right::Admin, "/{index}/_mappings", put(grow).post(grow))
        .indices(Right::Monitor, "/_mapping/field/{fields}", get(read_fields))
        .indices(Right::Monitor, "/{index}/_mapping/field/{fields}", get(read_fields))
}

async fn read(State(coordinator): Api, mut params: Params) -> Answer {
    let (expression, options) = (params.index(), params.indices_options()?);
    params.finish_administrative()?;
    let indices = coordinator.searchable_indices(&expression, options).await?;
    ok(&by_index(&indices, |index| Some(json!({"mappings": index.definition.mapping.to_json()}))))
}

async fn grow(State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    let (expression, options) = (params.index(), params.indices_options()?);
    params.finish_administrative()?;
    let addition = body.required()?.json().await?;
    coordinator.put_mapping(&expression, options, &addition).await?;
    acknowledged()
}

async fn read_fields(State(coordinator): Api, mut params: Params) -> Answer {
    let (expression, options) = (params.index(), params.indices_options()?);
    let patterns = params.list("fields").unwrap_or_default();
    params.finish_administrative()?;
    ok(&by_index(&coordinator.searchable_indices(&expression, options).await?, |index| {
        let mapping = &index.definition.mapping;
        let paths = mapping.fields().map(|field| field.path.as_str()).chain(mapping.aliases().map(|(path, _)| path));
        let describe = |path: &str| {
            let name = path.rsplit('.').next()?;
            Some((path.to_owned(), json!({"full_name": path, "mapping": {name: mapping.definition_of(path)?}})))
        };
        let wanted = paths.filter(|path| patterns.iter().any(|pattern| glob_matches(pattern, path)));
        Some(json!({"mappings": wanted.filter_map(describe).collect::<Value>()}))
    }))
}
