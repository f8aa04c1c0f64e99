//! Accepts connections, with or without TLS, and drops clients that are too many or too slow.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::AddExtension;
use axum::response::Response;
use axum::{Extension, ServiceExt};
use axum_server::accept::Accept;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use axum_server::{Handle, Server};
use rustls::ServerConfig;
use shardfold_wire::Connection;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tower::util::BoxCloneService;
use tower::{Layer, ServiceBuilder};

/// Of a request's line and headers together.
const MAX_HEAD_BYTES: usize = 128 << 10;
const MAX_HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// So many connections beyond the limit are told why they are refused. Further ones are just closed.
const MAX_SURPLUS: usize = 64;

pub(crate) type Service = BoxCloneService<Request, Response, Infallible>;

#[derive(Debug, Clone, Copy)]
pub struct ClientLimits {
    pub connections: usize,
    /// How long a client may take to send its next request, or pause in a body or an answer.
    pub timeout: Duration,
}

/// What each request knows of its connection.
#[derive(Clone, Copy)]
pub(crate) struct Admission {
    pub limits: ClientLimits,
    pub is_surplus: bool,
}

#[derive(Clone)]
struct Door {
    limits: ClientLimits,
    seats: Arc<Semaphore>,
    surplus: Arc<Semaphore>,
}

pub(crate) async fn run(
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
    limits: ClientLimits,
    service: Service,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let service =
        ServiceBuilder::new().map_request(|request: Request<_>| request.map(axum::body::Body::new)).service(service);
    let service = service.into_make_service_with_connect_info::<SocketAddr>();
    let handle = Handle::<SocketAddr>::new();
    let mut server = Server::from_listener(listener).http1_only().handle(handle.clone());
    // The time for the headers also runs while a connection is idle.
    server.http_builder().http1().header_read_timeout(limits.timeout).max_buf_size(MAX_HEAD_BYTES);
    tokio::spawn(async move {
        shutdown.await;
        handle.graceful_shutdown(None);
    });
    let [seats, surplus] = [limits.connections, MAX_SURPLUS].map(|count| Arc::new(Semaphore::new(count)));
    let (door, handshake_time) = (Door { limits, seats, surplus }, limits.timeout.min(MAX_HANDSHAKE_TIME));
    match tls.map(RustlsConfig::from_config).map(RustlsAcceptor::new) {
        Some(tls) => server.acceptor(tls.handshake_timeout(handshake_time).acceptor(door)).serve(service).await,
        None => server.acceptor(door).serve(service).await,
    }
}

impl<S> Accept<TcpStream, S> for Door {
    type Stream = Connection;
    type Service = AddExtension<S, Admission>;
    type Future = Ready<io::Result<(Connection, Self::Service)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        let seat = self.seats.clone().try_acquire_owned();
        let service = Extension(Admission { limits: self.limits, is_surplus: seat.is_err() }).layer(service);
        let seat = seat.or_else(|_| self.surplus.clone().try_acquire_owned()).map_err(io::Error::other);
        let connection = seat.and_then(|seat| Connection::new(stream, seat, self.limits.timeout, None));
        ready(connection.map(|connection| (connection, service)))
    }
}
