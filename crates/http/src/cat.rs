//! `_cat/indices`, as a table or as JSON.

use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use serde_json::{Map, Value, json};
use shardfold_cluster::Right;
use shardfold_model::json::{FromJson, choose};
use shardfold_model::{Error, Result};

use crate::answer::{Answer, ok};
use crate::params::Params;
use crate::{Api, Routes};

const COLUMNS: [&str; 10] =
    ["health", "status", "index", "uuid", "pri", "rep", "docs.count", "docs.deleted", "store.size", "pri.store.size"];
const UNITS: [(&str, u64); 5] = [("b", 1), ("kb", 1 << 10), ("mb", 1 << 20), ("gb", 1 << 30), ("tb", 1 << 40)];

pub(crate) fn routes() -> Routes {
    Routes::new().indices(Right::Monitor, "/_cat/indices", get(indices)).indices(
        Right::Monitor,
        "/_cat/indices/{index}",
        get(indices),
    )
}

async fn indices(State(coordinator): Api, mut params: Params) -> Answer {
    let (expression, options) = (params.index(), params.indices_options()?);
    let as_json = params.choice("format", &[("json", true), ("text", false), ("txt", false)])?.unwrap_or(false);
    let (with_header, unit) = (params.flag("v")?, params.choice("bytes", &UNITS)?);
    let shown: Vec<usize> = match params.list("h") {
        Some(names) => names.iter().map(|name| column(name)).collect::<Result<_>>()?,
        None => (0..COLUMNS.len()).collect(),
    };
    let sort = params.list("s").unwrap_or_default();
    params.finish_administrative()?;

    let mut rows = Vec::new();
    for index in coordinator.indices(&expression, options)? {
        let (health, definition) = (coordinator.health(&index).await, &index.definition);
        rows.push(json!([
            health.status,
            "open",
            definition.name,
            definition.uuid,
            definition.shards,
            index.settings.replicas(),
            health.docs,
            health.deleted_docs,
            health.disk_bytes,
            health.disk_bytes,
        ]));
    }
    for key in sort.iter().rev() {
        let (name, direction) = key.split_once(':').unwrap_or((key, "asc"));
        let (column, descending) = (column(name)?, choose(direction, &[("asc", false), ("desc", true)])?);
        rows.sort_by(|a, b| {
            let (a, b) = if descending { (&b[column], &a[column]) } else { (&a[column], &b[column]) };
            (a.as_u64(), a.as_str()).cmp(&(b.as_u64(), b.as_str()))
        });
    }
    let cell = |row: &Value, column: usize| match row[column].as_u64() {
        Some(bytes) if COLUMNS[column].ends_with("size") => size(bytes, unit),
        _ => String::from_json(&row[column]).unwrap_or_default(),
    };
    if as_json {
        let object = |row| shown.iter().map(|&at| (COLUMNS[at].to_owned(), cell(row, at).into())).collect();
        return ok(&rows.iter().map(object).collect::<Vec<Map<_, _>>>());
    }
    let header = with_header.then(|| shown.iter().map(|&at| COLUMNS[at].to_owned()).collect());
    let lines = rows.iter().map(|row| shown.iter().map(|&at| cell(row, at)).collect());
    Ok(table(&header.into_iter().chain(lines).collect::<Vec<_>>()).into_response())
}

fn column(name: &str) -> Result<usize> {
    let refusal = || Error::illegal_argument(format!("[{name}] is not one of the columns [{}]", COLUMNS.join(", ")));
    COLUMNS.iter().position(|column| *column == name).ok_or_else(refusal)
}

fn size(bytes: u64, unit: Option<u64>) -> String {
    match (unit, UNITS[1..].iter().rfind(|(_, unit)| bytes >= *unit)) {
        (Some(unit), _) => (bytes / unit).to_string(),
        (None, Some((name, unit))) => format!("{:.1}{name}", bytes as f64 / *unit as f64),
        (None, None) => format!("{bytes}b"),
    }
}

fn table(lines: &[Vec<String>]) -> String {
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..lines.first().map_or(0, Vec::len)).map(width).collect();
    let print = |line: &Vec<String>| {
        let padded: String = line.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$} ")).collect();
        format!("{}\n", padded.trim_end())
    };
    lines.iter().map(print).collect()
}
