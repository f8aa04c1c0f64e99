//! `_template`, `_index_template` and `_component_template`.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use serde_json::{Map, Value, json};
use shardfold_cluster::{IndexSpec, Metadata, Right, Template, TemplateKind};
use shardfold_model::{Error, ErrorKind};

use crate::answer::{Answer, acknowledged, ok, with_status};
use crate::body::Body;
use crate::params::Params;
use crate::{Api, Routes};

const PATHS: [(&str, TemplateKind); 3] = [
    ("/_template", TemplateKind::Legacy),
    ("/_index_template", TemplateKind::Composable),
    ("/_component_template", TemplateKind::Component),
];

pub(crate) fn routes() -> Routes {
    PATHS.into_iter().fold(Routes::new(), |routes, (path, kind)| {
        let read = move |api, params| read(kind, api, params);
        let put = move |api, params, body| put(kind, api, params, body);
        let delete = move |api, params| delete(kind, api, params);
        let named = format!("{path}/{{name}}");
        routes.cluster(Right::Monitor, path, get(read)).cluster(Right::Monitor, &named, get(read)).cluster(
            Right::Admin,
            &named,
            post(put).put(put).delete(delete),
        )
    })
}

async fn put(kind: TemplateKind, State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    let (name, only_new) = (params.text("name").unwrap_or_default(), params.flag("create")?);
    let order = if kind == TemplateKind::Legacy { params.number("order")? } else { None };
    params.ignore(&["cause"]);
    params.finish_administrative()?;
    let mut template = Template::parse(kind, &body.required()?.json().await?)?;
    template.rank = template.rank.or(order);
    let put = |metadata: &mut Metadata| match only_new && metadata.templates(kind).contains_key(&name) {
        true => Err(Error::illegal_argument(format!("{} [{name}] already exists", kind.name()))),
        false => metadata.put_template(kind, &name, template.clone()),
    };
    coordinator.metadata.update(put).await?;
    acknowledged()
}

async fn delete(kind: TemplateKind, State(coordinator): Api, mut params: Params) -> Answer {
    let pattern = params.text("name").unwrap_or_default();
    params.finish_administrative()?;
    coordinator.metadata.update(|metadata| metadata.delete_templates(kind, &pattern)).await?;
    acknowledged()
}

async fn read(kind: TemplateKind, State(coordinator): Api, mut params: Params) -> Answer {
    let (names, flat) = (params.names(), params.flag("flat_settings")?);
    params.finish_administrative()?;
    let metadata = coordinator.metadata.snapshot();
    let found: Vec<_> = metadata.templates(kind).iter().filter(|(name, _)| names.contains(name)).collect();
    let is_missing = found.is_empty() && !names.is_everything();
    let described = found.into_iter().map(|(name, template)| (name.clone(), describe(kind, template, flat)));
    let key = kind.name().replace(' ', "_");
    let answer: Value = match (kind, names.exact().next()) {
        (TemplateKind::Legacy, _) => described.collect(),
        (_, Some(name)) if is_missing => {
            return Err(Error::new(ErrorKind::NotFound, format!("{} matching [{name}] not found", kind.name())).into());
        }
        _ => {
            json!({format!("{key}s"): described.map(|(name, body)| json!({"name": name, &key: body})).collect::<Value>()})
        }
    };
    if is_missing { with_status(StatusCode::NOT_FOUND, &answer) } else { ok(&answer) }
}

fn describe(kind: TemplateKind, template: &Template, flat: bool) -> Value {
    let Template { index_patterns, rank, composed_of, spec, version, meta } = template;
    let IndexSpec { settings, mappings, aliases, .. } = spec;
    let settings = settings.all().to_json(flat);
    let inner = || without_blanks(json!({"settings": settings, "mappings": mappings, "aliases": aliases}));
    match kind {
        TemplateKind::Legacy => {
            let mut body = without_blanks(json!({"order": rank.unwrap_or(0), "version": version}));
            body["index_patterns"] = json!(index_patterns);
            body["settings"] = settings;
            body["mappings"] = json!(mappings);
            body["aliases"] = json!(aliases);
            body
        }
        TemplateKind::Composable => without_blanks(json!({
            "index_patterns": index_patterns,
            "template": inner(),
            "composed_of": composed_of,
            "priority": rank,
            "version": version,
            "_meta": meta,
        })),
        TemplateKind::Component => without_blanks(json!({"template": inner(), "version": version, "_meta": meta})),
    }
}

fn without_blanks(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null() && !value.as_object().is_some_and(Map::is_empty));
    }
    object
}
