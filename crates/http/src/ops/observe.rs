//! Runs each request as a task, counts and times it, and logs it if it is slow.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::channel::mpsc;
use futures::future::ready;
use futures::{FutureExt, StreamExt};
use shardfold_metrics::{Counter, Family, Histogram, register, seconds_histogram};
use shardfold_model::{Error, ErrorKind};
use shardfold_ops::{Ops, Running, Work};

use super::request::{OPAQUE_ID, Observed};
use crate::answer::Failure;

type Labels<const N: usize> = [(&'static str, Cow<'static, str>); N];

static REQUESTS: LazyLock<Family<Labels<3>, Counter>> =
    LazyLock::new(|| register("http_requests", "Requests that have ended", Family::default()));
static DURATIONS: LazyLock<Family<Labels<2>, Histogram>> = LazyLock::new(|| {
    let family = Family::new_with_constructor(seconds_histogram as fn() -> Histogram);
    register("http_request_duration_seconds", "Time until the answer was ready", family)
});
static UNAUTHENTICATED: LazyLock<Counter> =
    LazyLock::new(|| register("http_unauthenticated", "Requests without valid credentials", Counter::default()));

/// A client may make up others.
const METHODS: [&str; 5] = ["GET", "POST", "PUT", "DELETE", "HEAD"];

/// These take long because they were asked to wait.
const WAITING_ROUTES: [&str; 2] = ["/_cluster/health", "/_tasks"];

/// Records the request when dropped, so that one whose client gave up counts too.
struct Record<'a> {
    ops: &'a Ops,
    request: &'a Observed,
    start: Instant,
    status: Option<StatusCode>,
}

pub(crate) async fn observe(State(ops): State<Arc<Ops>>, mut request: Request, next: Next) -> Response {
    let observed = Observed::watch(&mut request);
    let mut record = Record { ops: &ops, request: &observed, start: Instant::now(), status: None };
    let mut task = ops.tasks.start(observed.clone());
    let answered = task.run(next.run(request)).await;
    let mut response = answered.unwrap_or_else(|| Failure(cancelled(&observed)).into_response());
    record.status = Some(response.status());
    if let Some(id) = &observed.opaque_id {
        response.headers_mut().insert(OPAQUE_ID, id.clone());
    }
    let is_streamed = response.body().size_hint().exact().is_none();
    if is_streamed { response.map(|body| as_part_of(task, body, cancelled(&observed))) } else { response }
}

/// The body is computed apart from the connection, so that cancelling frees its work even if the client reads nothing.
fn as_part_of(mut task: Running, body: Body, cancelled: Error) -> Body {
    let (sender, chunks) = mpsc::channel(0);
    let (work, outcome) =
        async move { task.run(body.into_data_stream().map(Ok).forward(sender)).await }.remote_handle();
    tokio::spawn(work);
    let failure = outcome.into_stream().filter(|outcome| ready(outcome.is_none()));
    Body::from_stream(chunks.chain(failure.map(move |_| Err(axum::Error::new(cancelled.clone())))))
}

/// Such a request is refused before it has a route.
pub(crate) fn count_if_unauthenticated(response: Response) -> Response {
    UNAUTHENTICATED.inc_by((response.status() == StatusCode::UNAUTHORIZED).into());
    response
}

fn cancelled(request: &Observed) -> Error {
    let effect = if request.action().contains("/write/") { "; what it had deleted stays deleted" } else { "" };
    Error::new(ErrorKind::Cancelled, format!("an operator cancelled this request through [_tasks]{effect}"))
}

impl Record<'_> {
    fn count(&self, status: u16, took: Duration) {
        let known = METHODS.into_iter().find(|method| self.request.method == *method);
        let labels = [("method", known.unwrap_or("other").into()), ("route", self.request.route().to_owned().into())];
        DURATIONS.get_or_create(&labels).observe(took.as_secs_f64());
        let [method, route] = labels;
        REQUESTS.get_or_create(&[method, route, ("status", status.to_string().into())]).inc();
    }

    /// `tracing` escapes the texts, so that the entry stays one line.
    fn log_if_slow(&self, status: u16, took: Duration) {
        let (request, route) = (self.request, self.request.route());
        let is_slow = self.ops.metadata.snapshot().settings.slow_request_time().is_some_and(|limit| took >= limit);
        if is_slow && !WAITING_ROUTES.iter().any(|waiting| route.starts_with(waiting)) {
            tracing::warn!(
                target: "shardfold::slowlog",
                method = %request.method,
                route,
                indices = request.indices(),
                took_millis = took.as_millis(),
                status,
                opaque_id = request.opaque_id(),
                source = request.source(),
                "slow request"
            );
        }
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let status = self.status.map_or(ErrorKind::Cancelled.http_status(), |status| status.as_u16());
        let took = self.start.elapsed();
        self.count(status, took);
        self.log_if_slow(status, took);
    }
}
