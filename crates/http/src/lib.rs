//! The OpenSearch-compatible HTTP API.

mod answer;
mod body;
mod params;

use std::sync::Arc;

use axum::Router;
use shardfold_coordinator::Coordinator;

/// The state of every handler.
type Api = axum::extract::State<Arc<Coordinator>>;
type Routes = Router<Arc<Coordinator>>;

pub fn routes() -> Routes {
    Router::new()
}
