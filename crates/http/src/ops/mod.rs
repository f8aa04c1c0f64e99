//! The endpoints for operators.

mod about;
mod cat;
mod cluster_stats;
mod health;
mod nodes;
mod observe;
mod request;
mod stats;
mod tasks;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, Uri};
use axum::response::IntoResponse;
use axum::routing::get;
use serde_json::{Value, json};
use shardfold_cluster::{IndexMetadata, IndicesOptions, Metadata, Right};
use shardfold_model::index::is_system_name;
use shardfold_model::{Error, Result};
use shardfold_ops::{Ops, Reply, Status};

pub(crate) use observe::{count_if_unauthenticated, observe};

use crate::Routes;
use crate::answer::{Answer, Cause};
use crate::params::Params;

const CLUSTER_NAME: &str = "shardfold";
const BUILD_HASH: &str = match option_env!("SHARDFOLD_BUILD_HASH") {
    Some(hash) => hash,
    None => "unknown",
};
const METRICS_PATH: &str = "/_prometheus/metrics";

/// How long another node has to answer, unless the request says.
const ANSWER_TIME: Duration = Duration::from_secs(3);
const DEFAULT_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_hours(24);
/// A copy starts, or a task ends, without a change of the metadata.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) type Operations = State<Arc<Ops>>;

/// The indices that a request asks about.
struct Selection {
    expression: String,
    options: IndicesOptions,
}

pub(crate) fn routes() -> Routes {
    Routes::new()
        .anyone("/", get(about::about).route_layer(axum::middleware::from_fn(crate::console::redirect_browsers)))
        .cluster(Right::Monitor, METRICS_PATH, get(metrics))
        .merge(cat::routes())
        .merge(cluster_stats::routes())
        .merge(health::routes())
        .merge(nodes::routes())
        .merge(stats::routes())
        .merge(tasks::routes())
}

/// Prometheus asks for `/metrics`. A route of that name would keep users from creating and deleting such an index.
pub(crate) fn divert_scrape(mut request: Request) -> Request {
    if request.method() == Method::GET && request.uri().path() == "/metrics" {
        *request.uri_mut() = Uri::from_static(METRICS_PATH);
    }
    request
}

impl Selection {
    fn read(params: &mut Params) -> Result<Self> {
        Ok(Self { expression: params.index(), options: params.indices_options()? })
    }

    fn with_hidden(mut self) -> Self {
        self.options.expand_hidden = true;
        self
    }

    /// No wildcard matches system indices, but whoever watches the whole cluster must see their trouble.
    fn resolve(&self, metadata: &Metadata) -> Result<Vec<Arc<IndexMetadata>>> {
        let Self { expression, options } = self;
        let is_everything = matches!(expression.as_str(), "" | "*" | "_all") && options.expand_hidden;
        let with_system = is_everything && options.rights.allows(Right::Monitor, "*");
        let system = metadata.indices.values().filter(|index| with_system && is_system_name(index.name()));
        let named = metadata.resolve(expression, options)?.into_iter().map(|target| target.index);
        Ok(system.cloned().chain(named).collect())
    }
}

pub(crate) async fn is_red(ops: &Ops, index: &str) -> Result<bool> {
    let survey = ops.survey(ANSWER_TIME).await?;
    Ok(survey.metadata.indices.get(index).is_some_and(|index| survey.health(index).status == Status::Red))
}

async fn metrics(State(ops): Operations, params: Params) -> Answer {
    params.finish()?;
    Ok(([(CONTENT_TYPE, shardfold_metrics::CONTENT_TYPE)], ops.metrics().await?).into_response())
}

fn timeout(params: &mut Params, default: Duration) -> Result<Duration> {
    Ok(params.duration("timeout")?.unwrap_or(default).min(LONGEST_WAIT))
}

/// The `_nodes` of an answer.
fn nodes_header<T>(replies: &[Reply<T>]) -> Value {
    let failures = node_failures(replies);
    let (total, failed) = (replies.len(), failures.len());
    let mut header = json!({"total": total, "successful": total - failed, "failed": failed});
    if failed > 0 {
        header["failures"] = failures.into();
    }
    header
}

fn node_failures<T>(replies: &[Reply<T>]) -> Vec<Value> {
    replies
        .iter()
        .filter_map(|reply| Some(node_failure(reply.node.id.as_str(), reply.answer.as_ref().err()?)))
        .collect()
}

fn node_failure(id: &str, error: &Error) -> Value {
    let reason = format!("Failed node [{id}]");
    json!({"type": "failed_node_exception", "reason": reason, "node_id": id, "caused_by": Cause::from(error)})
}

/// Adds the members of one object to another.
fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(members), Value::Object(more)) = (&mut object, more) {
        members.extend(more);
    }
    object
}

/// The parts of an answer that its `{metric}` chooses. No name, or `_all`, chooses every part.
fn chosen<'a, T>(names: Option<Vec<String>>, parts: &'a [(&'static str, T)]) -> Result<Vec<&'a (&'static str, T)>> {
    let names = names.filter(|names| names != &["_all"]).unwrap_or_default();
    if let Some(unknown) = names.iter().find(|name| parts.iter().all(|(known, _)| known != name)) {
        let known: Vec<_> = parts.iter().map(|(name, _)| *name).collect();
        let reason = format!("the metric [{unknown}] is not supported here; these are: [{}]", known.join(", "));
        return Err(Error::illegal_argument(reason));
    }
    Ok(parts.iter().filter(|(part, _)| names.is_empty() || names.iter().any(|name| name == part)).collect())
}
