//! Lets a client see its own changes, whichever coordinator takes its next request.

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use crate::Api;
use crate::middleware::ReadOnly;

pub(crate) async fn keep_in_step(State(coordinator): Api, request: Request, next: Next) -> Response {
    coordinator.catch_up_after_lapse().await;
    let may_change = !request.method().is_safe();
    let response = next.run(request).await;
    if may_change && response.extensions().get::<ReadOnly>().is_none() {
        coordinator.announce().await;
    }
    response
}
