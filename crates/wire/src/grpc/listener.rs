//! A node's one gRPC server.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::{TryStreamExt, future};
use shardfold_agg_core::limits::MemoryPool;
use shardfold_model::{Error, ErrorKind, Result};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tonic::body::Body;
use tonic::codegen::{Service, http};
use tonic::server::NamedService;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};
use tonic::{Request, Status};

use super::{CONNECTION_WINDOW_BYTES, PROTOCOL_HEADER, PROTOCOL_VERSION, STREAM_WINDOW_BYTES, server, to_status};
use crate::{Connection, ShardNode};

/// Pings find a caller that vanished without closing its connection, and so cancel its calls.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// Pings begin after the handshakes, so this ends a connection that never gets that far.
const LONGEST_SILENCE: Duration = PING_INTERVAL.saturating_add(PING_TIMEOUT);
/// Four for each node of the largest cluster. Further ones are closed.
const MAX_CONNECTIONS: usize = 4096;

#[derive(Default)]
pub struct GrpcServer {
    routes: Routes,
    memory: Arc<MemoryPool>,
}

impl GrpcServer {
    /// `memory` pays for what other nodes ask of the shards.
    pub fn new(memory: Arc<MemoryPool>) -> Self {
        Self { routes: Routes::default(), memory }
    }

    /// Adds a generated server.
    pub fn with<S>(self, service: S) -> Self
    where
        S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible, Future: Send + 'static>,
        S: NamedService + Clone + Send + Sync + 'static,
    {
        Self { routes: self.routes.add_service(InterceptedService::new(service, check_protocol)), ..self }
    }

    pub fn with_shards(self, node: Arc<dyn ShardNode>) -> Self {
        let service = server::new(node, self.memory.clone());
        self.with(service)
    }

    /// Serves until `shutdown` completes and the calls in progress have ended.
    pub async fn serve(
        self,
        listener: TcpListener,
        tls: Option<ServerTlsConfig>,
        shutdown: impl Future<Output = ()> + Send,
    ) -> Result<()> {
        let failed = |error| Error::internal(format!("the gRPC server failed: {error:?}"));
        let mut server = Server::builder()
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            // A coordinator cancels calls by the hundred when it gives up on a search.
            .http2_max_pending_accept_reset_streams(Some(4096));
        if let Some(tls) = tls {
            server = server.tls_config(tls.timeout(LONGEST_SILENCE)).map_err(failed)?;
        }
        let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let connections = TcpIncoming::from(listener).try_filter_map(|stream| {
            let open = |seat| Connection::new(stream, seat, LONGEST_SILENCE, Some(LONGEST_SILENCE)).ok();
            future::ok(seats.clone().try_acquire_owned().ok().and_then(open))
        });
        server.add_routes(self.routes).serve_with_incoming_shutdown(connections, shutdown).await.map_err(failed)
    }
}

fn check_protocol(request: Request<()>) -> Result<Request<()>, Status> {
    let theirs = request.metadata().get(PROTOCOL_HEADER).and_then(|version| version.to_str().ok()).unwrap_or("none");
    if theirs != PROTOCOL_VERSION {
        let reason = format!(
            "the shard's node speaks protocol [{PROTOCOL_VERSION}], not [{theirs}]; run one release on all nodes"
        );
        return Err(to_status(Error::new(ErrorKind::ShardUnavailable, reason)));
    }
    Ok(request)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grpc::from_status;

    #[test]
    fn another_protocol_version_is_refused() {
        let mut request = Request::new(());
        request.metadata_mut().insert(PROTOCOL_HEADER, "999".parse().unwrap());
        let error = from_status(&check_protocol(request).unwrap_err(), "node");
        assert!(error.reason.contains("[999]"), "{error}");
    }
}
