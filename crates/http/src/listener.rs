//! Accepts connections, with or without TLS.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::ServiceExt;
use axum::extract::Request;
use axum::response::Response;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use axum_server::{Handle, Server};
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tower::ServiceBuilder;
use tower::util::BoxCloneService;

/// A connection that says nothing for this long is closed.
const FIRST_REQUEST_TIME: Duration = Duration::from_mins(1);

pub(crate) type Service = BoxCloneService<Request, Response, Infallible>;

pub(crate) async fn run(
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
    service: Service,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let service =
        ServiceBuilder::new().map_request(|request: Request<_>| request.map(axum::body::Body::new)).service(service);
    let service = service.into_make_service_with_connect_info::<SocketAddr>();
    let handle = Handle::<SocketAddr>::new();
    let server = Server::from_listener(listener).http1_only().first_request_timeout(FIRST_REQUEST_TIME);
    let server = server.handle(handle.clone());
    tokio::spawn(async move {
        shutdown.await;
        handle.graceful_shutdown(None);
    });
    match tls.map(RustlsConfig::from_config).map(RustlsAcceptor::new) {
        Some(tls) => server.acceptor(tls.acceptor(NoDelayAcceptor)).serve(service).await,
        None => server.acceptor(NoDelayAcceptor).serve(service).await,
    }
}
