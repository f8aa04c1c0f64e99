//! The OpenSearch-compatible HTTP API.

mod aliases;
mod answer;
mod body;
mod cat;
mod cluster;
mod documents;
mod filter_path;
mod indices;
mod mappings;
mod memory;
mod middleware;
mod params;
mod routes;
mod search;
mod settings;
mod strict_json;
mod templates;
mod unsupported;

use std::io;
use std::sync::Arc;

use axum::extract::{FromRef, Request};
use axum::serve::ListenerExt;
use axum::{Router, ServiceExt};
use shardfold_coordinator::Coordinator;
use tokio::net::TcpListener;
use tower::ServiceBuilder;
use tower_http::CompressionLevel;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::CompressionLayer;
use tower_http::compression::predicate::SizeAbove;
use tower_http::decompression::RequestDecompressionLayer;
use tower_http::normalize_path::NormalizePathLayer;

use routes::Routes;

/// Smaller answers cost more to compress than to send.
const MIN_COMPRESSED_BYTES: u16 = 4096;

/// The state of most handlers.
type Api = axum::extract::State<Arc<Coordinator>>;

/// What the routes call. A handler takes the one that it needs as its `State`.
#[derive(Clone)]
pub struct Services {
    pub coordinator: Arc<Coordinator>,
}

impl FromRef<Services> for Arc<Coordinator> {
    fn from_ref(services: &Services) -> Self {
        services.coordinator.clone()
    }
}

/// Answers requests until `shutdown` completes, and then those in progress.
pub async fn serve(
    services: Services,
    listener: TcpListener,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let compression = CompressionLayer::new().quality(CompressionLevel::Fastest);
    let service = ServiceBuilder::new()
        .map_response(axum::response::IntoResponse::into_response)
        .layer(compression.compress_when(SizeAbove::new(MIN_COMPRESSED_BYTES.into())))
        .layer(CatchPanicLayer::custom(middleware::after_panic))
        .layer(NormalizePathLayer::trim_trailing_slash())
        .layer(axum::middleware::from_fn_with_state(services.clone(), middleware::guard_and_shape))
        .layer(RequestDecompressionLayer::new())
        .map_request(|request: Request<_>| request.map(axum::body::Body::new))
        .service(router().with_state::<()>(services));
    let listener = listener.tap_io(|socket| {
        if let Err(error) = socket.set_nodelay(true) {
            tracing::debug!(%error, "cannot set TCP_NODELAY");
        }
    });
    let service = ServiceExt::<Request>::into_make_service(service);
    axum::serve(listener, service).with_graceful_shutdown(shutdown).await
}

/// The paths of all routes, as patterns such as `/{index}/_doc/{id}`.
pub fn paths() -> Vec<String> {
    routes().paths
}

fn router() -> Router<Services> {
    routes().router.fallback(unsupported::unknown_route).method_not_allowed_fallback(unsupported::wrong_method)
}

fn routes() -> Routes {
    Routes::new()
        .merge(aliases::routes())
        .merge(cat::routes())
        .merge(cluster::routes())
        .merge(documents::routes())
        .merge(indices::routes())
        .merge(mappings::routes())
        .merge(search::routes())
        .merge(settings::routes())
        .merge(templates::routes())
        .merge(unsupported::routes())
}
