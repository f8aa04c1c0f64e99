//! A node's one gRPC server.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use shardfold_model::{Error, ErrorKind, Result};
use tokio::net::TcpListener;
use tonic::body::Body;
use tonic::codegen::{Service, http};
use tonic::server::NamedService;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};
use tonic::{Request, Status};

use super::{CONNECTION_WINDOW_BYTES, PROTOCOL_HEADER, PROTOCOL_VERSION, STREAM_WINDOW_BYTES, server, to_status};
use crate::ShardNode;

/// Pings find a caller that vanished without closing its connection, and so cancel its calls.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct GrpcServer {
    routes: Routes,
}

impl GrpcServer {
    /// Adds a generated server.
    pub fn with<S>(self, service: S) -> Self
    where
        S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible, Future: Send + 'static>,
        S: NamedService + Clone + Send + Sync + 'static,
    {
        Self { routes: self.routes.add_service(InterceptedService::new(service, check_protocol)) }
    }

    pub fn with_shards(self, node: Arc<dyn ShardNode>) -> Self {
        self.with(server::new(node))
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
            server = server.tls_config(tls).map_err(failed)?;
        }
        let connections = TcpIncoming::from(listener).with_nodelay(Some(true));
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
