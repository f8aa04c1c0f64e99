//! `_openapi.json`: the description of the endpoints that OpenSearch lacks, put together from one part for each feature.

use axum::routing::get;
use serde_json::Value;
use shardfold_model::Result;

use crate::Routes;
use crate::answer::{Answer, ok};
use crate::params::Params;

/// A part may refer only to itself and to the first.
const PARTS: &[&str] = &[
    include_str!("common.json"),
    include_str!("persisted.json"),
    include_str!("rules.json"),
    #[cfg(feature = "sql")]
    include_str!("sql.json"),
    include_str!("security.json"),
    include_str!("node.json"),
];
/// The parameters and the errors that all operations share.
const EVERY_OPERATION: &str = include_str!("every-operation.json");

pub(crate) fn routes() -> Routes {
    Routes::new().anyone("/_openapi.json", get(show))
}

async fn show(params: Params) -> Answer {
    params.finish()?;
    ok(&description()?)
}

fn description() -> Result<Value> {
    let mut description = Value::Null;
    for part in PARTS {
        merge(&mut description, serde_json::from_str(part)?);
    }
    description["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    let shared: Value = serde_json::from_str(EVERY_OPERATION)?;
    for operation in members(&mut description["paths"]).flat_map(members) {
        merge(operation, shared.clone());
    }
    Ok(description)
}

fn members(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(|members| members.values_mut())
}

fn merge(whole: &mut Value, part: Value) {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.into_iter().for_each(|(key, value)| merge(whole.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(whole), Value::Array(part)) => whole.extend(part),
        (whole, part) => *whole = part,
    }
}
