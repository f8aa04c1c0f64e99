//! `_settings` and `_cluster/settings`.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, put};
use serde_json::{Map, Value, json};
use shardfold_cluster::{ClusterSettings, IndexMetadata, IndexSettings, Metadata, Right, Settings};
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};

use crate::answer::{Answer, acknowledged, ok};
use crate::body::Body;
use crate::indices::by_index;
use crate::params::{Names, Params};
use crate::{Api, Routes};

/// Which settings a request wants to see, and in what form.
pub(crate) struct SettingsView {
    names: Names,
    flat: bool,
    with_defaults: bool,
}

pub(crate) fn routes() -> Routes {
    Routes::new()
        .indices(Right::Monitor, "/_settings", get(read))
        .indices(Right::Monitor, "/_settings/{name}", get(read))
        .indices(Right::Monitor, "/{index}/_settings", get(read))
        .indices(Right::Monitor, "/{index}/_settings/{name}", get(read))
        .indices(Right::Admin, "/_settings", put(change))
        .indices(Right::Admin, "/{index}/_settings", put(change))
        .cluster(Right::Monitor, "/_cluster/settings", get(read_cluster))
        .cluster(Right::Admin, "/_cluster/settings", put(change_cluster))
}

impl SettingsView {
    pub(crate) fn read(params: &mut Params) -> Result<Self> {
        let (flat, with_defaults) = (params.flag("flat_settings")?, params.flag("include_defaults")?);
        Ok(Self { names: params.names(), flat, with_defaults })
    }

    pub(crate) fn of_index(&self, index: &IndexMetadata) -> Map<String, Value> {
        self.show(&[("settings", &index.reported_settings())], &IndexSettings::defaults())
    }

    fn show(&self, sections: &[(&str, &Settings)], defaults: &Settings) -> Map<String, Value> {
        let unset = defaults.filtered(|key, _| sections.iter().all(|(_, settings)| !settings.contains(key)));
        let shown = sections.iter().copied().chain(self.with_defaults.then_some(("defaults", &unset)));
        let json = |settings: &Settings| settings.filtered(|key, _| self.names.contains(key)).to_json(self.flat);
        shown.map(|(name, settings)| (name.to_owned(), json(settings))).collect()
    }
}

async fn read(State(coordinator): Api, mut params: Params) -> Answer {
    let (expression, options, view) = (params.index(), params.indices_options()?, SettingsView::read(&mut params)?);
    params.finish_administrative()?;
    let has_content = |sections: &Map<_, _>| sections.values().any(|section| *section != json!({}));
    let indices = coordinator.indices(&expression, options)?;
    ok(&by_index(&indices, |index| Some(view.of_index(index)).filter(has_content).map(Value::Object)))
}

async fn change(State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    let (expression, options) = (params.index(), params.indices_options()?);
    let preserve_existing = params.flag("preserve_existing")?;
    params.ignore(&["flat_settings"]);
    params.finish_administrative()?;
    let body = body.json().await?;
    let wrapped = body.as_object().filter(|body| body.len() == 1).and_then(|body| body.get("settings"));
    let given = wrapped.unwrap_or(&body).as_object().filter(|given| !given.is_empty()).ok_or_else(nothing_to_update)?;
    coordinator.put_settings(&expression, options, &IndexSettings::parse(given)?, preserve_existing).await?;
    acknowledged()
}

async fn read_cluster(State(coordinator): Api, mut params: Params) -> Answer {
    let view = SettingsView::read(&mut params)?;
    params.finish_administrative()?;
    let ClusterSettings { persistent, transient } = &*coordinator.metadata.snapshot().settings;
    ok(&view.show(&[("persistent", persistent), ("transient", transient)], &ClusterSettings::defaults()))
}

async fn change_cluster(State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    let flat = params.flag("flat_settings")?;
    params.finish_administrative()?;
    let body = body.json().await?;
    let mut body = Object::new("cluster settings", &body)?;
    let mut section = |name| body.optional(name)?.map_or_else(|| Ok(Settings::default()), Settings::parse);
    let (persistent, transient) = (section("persistent")?, section("transient")?);
    body.finish()?;
    if persistent.is_empty() && transient.is_empty() {
        return Err(nothing_to_update().into());
    }
    let apply = |metadata: &mut Metadata| {
        metadata.settings = Arc::new(metadata.settings.changed(&persistent, &transient)?);
        Ok(())
    };
    coordinator.metadata.update(apply).await?;
    let echo = |settings: Settings| settings.filtered(|_, value| !value.is_null()).to_json(flat);
    ok(&json!({"acknowledged": true, "persistent": echo(persistent), "transient": echo(transient)}))
}

fn nothing_to_update() -> Error {
    Error::new(ErrorKind::Validation, "no settings to update; send an object that names some")
}
