//! The OpenSearch-compatible HTTP API.

mod aliases;
mod allocation;
mod answer;
mod body;
mod console;
mod dialect;
mod documents;
mod filter_path;
mod gate;
mod indices;
mod listener;
mod mappings;
mod memory;
mod middleware;
mod openapi;
mod ops;
mod params;
mod persisted;
mod routes;
mod rules;
mod search;
mod security;
mod settings;
mod snapshots;
#[cfg(feature = "sql")]
mod sql;
mod statsd;
mod strict_json;
mod templates;
mod unsupported;
mod visibility;

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRef, Request};
use rustls::ServerConfig;
use shardfold_backup::Backups;
use shardfold_coordinator::Coordinator;
use shardfold_ops::Ops;
use shardfold_persisted::Persisted;
use shardfold_security::Authenticator;
use shardfold_statsd::Statsd;
use tokio::net::TcpListener;
use tower::ServiceBuilder;
use tower_http::CompressionLevel;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::CompressionLayer;
use tower_http::compression::predicate::SizeAbove;
use tower_http::decompression::RequestDecompressionLayer;
use tower_http::normalize_path::NormalizePathLayer;

pub use dialect::Dialect;
use gate::Gate;
pub use listener::ClientLimits;
use routes::Routes;

/// Smaller answers cost more to compress than to send.
const MIN_COMPRESSED_BYTES: u16 = 4096;

/// The state of most handlers.
type Api = axum::extract::State<Arc<Coordinator>>;

/// What the routes call. A handler takes the one that it needs as its `State`.
#[derive(Clone)]
pub struct Services {
    pub coordinator: Arc<Coordinator>,
    pub authenticator: Arc<Authenticator>,
    pub dialect: Dialect,
    pub ops: Arc<Ops>,
    pub persisted: Arc<Persisted>,
    pub rules: Arc<shardfold_rules::Rules>,
    pub backups: Arc<Backups>,
    pub statsd: Option<Arc<Statsd>>,
    #[cfg(feature = "sql")]
    pub sql: Arc<shardfold_sql::Sql>,
}

impl FromRef<Services> for Arc<Persisted> {
    fn from_ref(services: &Services) -> Self {
        services.persisted.clone()
    }
}

impl FromRef<Services> for Arc<Coordinator> {
    fn from_ref(services: &Services) -> Self {
        services.coordinator.clone()
    }
}

impl FromRef<Services> for Arc<Ops> {
    fn from_ref(services: &Services) -> Self {
        services.ops.clone()
    }
}

/// Answers requests until `shutdown` completes, and then those in progress.
pub async fn serve(
    services: Services,
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
    limits: ClientLimits,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let is_on_loopback = listener.local_addr()?.ip().to_canonical().is_loopback();
    listener::run(listener, tls, limits, layered(services, is_on_loopback), shutdown).await
}

/// The paths of all routes, as patterns such as `/{index}/_doc/{id}`.
pub fn paths() -> Vec<String> {
    routes().paths
}

fn layered(services: Services, is_on_loopback: bool) -> listener::Service {
    let gate = Gate { authenticator: services.authenticator.clone(), is_on_loopback };
    let compression = CompressionLayer::new().quality(CompressionLevel::Fastest);
    let observe = axum::middleware::from_fn_with_state(services.ops.clone(), ops::observe);
    ServiceBuilder::new()
        .boxed_clone()
        .map_response(axum::response::IntoResponse::into_response)
        .layer(compression.compress_when(SizeAbove::new(MIN_COMPRESSED_BYTES.into())))
        .layer(axum::middleware::map_response_with_state(services.dialect, dialect::announce))
        .layer(axum::middleware::from_fn(body::read_to_end))
        .layer(CatchPanicLayer::custom(middleware::after_panic))
        .layer(axum::middleware::from_fn_with_state(services.clone(), visibility::keep_in_step))
        .map_response(ops::count_if_unauthenticated)
        .layer(axum::middleware::from_fn_with_state(gate, gate::pass))
        .layer(NormalizePathLayer::trim_trailing_slash())
        .layer(axum::middleware::from_fn_with_state(services.clone(), middleware::guard_and_shape))
        .layer(RequestDecompressionLayer::new())
        .map_request(|request: Request<_>| request.map(axum::body::Body::new))
        .map_request(ops::divert_scrape)
        .service(router().layer(observe).with_state::<()>(services))
}

fn router() -> Router<Services> {
    routes().router.fallback(unsupported::unknown_route).method_not_allowed_fallback(unsupported::wrong_method)
}

fn routes() -> Routes {
    let routes = Routes::new();
    #[cfg(feature = "sql")]
    let routes = routes.merge(sql::routes());
    routes
        .merge(aliases::routes())
        .merge(allocation::routes())
        .merge(console::routes())
        .merge(documents::routes())
        .merge(indices::routes())
        .merge(mappings::routes())
        .merge(openapi::routes())
        .merge(ops::routes())
        .merge(persisted::routes())
        .merge(rules::routes())
        .merge(search::routes())
        .merge(security::routes())
        .merge(settings::routes())
        .merge(snapshots::routes())
        .merge(statsd::routes())
        .merge(templates::routes())
        .merge(unsupported::routes())
}
