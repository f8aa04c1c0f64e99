//! `_statsd`.

use axum::extract::State;
use axum::routing::get;
use shardfold_cluster::Right;
use shardfold_model::{Error, ErrorKind};
use shardfold_wire::run_blocking;

use crate::answer::{Answer, ok};
use crate::params::Params;
use crate::{Routes, Services};

const MAX_SIZE: usize = 10_000;

pub(crate) fn routes() -> Routes {
    Routes::new().cluster(Right::Read, "/_statsd/contexts", get(contexts))
}

async fn contexts(State(services): State<Services>, mut params: Params) -> Answer {
    let name = params.text("name").unwrap_or_else(|| "*".to_owned());
    let (from, size) = (params.number("from")?.unwrap_or(0), params.number("size")?.unwrap_or(MAX_SIZE));
    params.finish()?;
    if size > MAX_SIZE {
        return Err(Error::illegal_argument(format!("[size] may be at most {MAX_SIZE}; go on with [from]")).into());
    }
    let is_off = || Error::new(ErrorKind::NotFound, "this node does not take StatsD; start it with --statsd");
    let statsd = services.statsd.ok_or_else(is_off)?;
    ok(&run_blocking(move || Ok(statsd.contexts(&name, from, size))).await?)
}
