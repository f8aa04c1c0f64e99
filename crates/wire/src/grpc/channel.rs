//! One connection to another node, which all services share.

use std::error::Error as _;
use std::iter;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::{Stream, TryStreamExt};
use shardfold_model::{Error, Result};
use tokio::sync::Notify;
use tonic::body::Body;
use tonic::codegen::http::{HeaderValue, Request, Response};
use tonic::codegen::{BoxFuture, Service, StdError};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{ConnectError, Status, Streaming};

use super::{CONNECTION_WINDOW_BYTES, PROTOCOL_HEADER, PROTOCOL_VERSION, STREAM_WINDOW_BYTES, from_status};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// While calls are open, a silent node is pinged, and counts as gone if that is unanswered for `PING_TIMEOUT`.
const PING_INTERVAL: Duration = Duration::from_millis(500);
const PING_TIMEOUT: Duration = Duration::from_millis(2500);

/// What a generated client is made from. It connects on first use, and again after a failure. A call to a node that
/// is dead, frozen or cut off fails within about three seconds.
#[derive(Clone)]
pub struct PeerChannel {
    address: Arc<str>,
    channel: Channel,
    /// tonic fails one waiting call for each attempt to connect, so the last of many would wait for minutes.
    cannot_connect: Arc<Notify>,
}

impl PeerChannel {
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The message of an answer from this node, or its error.
    pub fn message<T>(&self, answer: Result<tonic::Response<T>, Status>) -> Result<T> {
        answer.map(tonic::Response::into_inner).map_err(|status| from_status(&status, &self.address))
    }

    /// The messages of an answer that is a stream.
    pub fn stream<T>(
        &self,
        answer: Result<tonic::Response<Streaming<T>>, Status>,
    ) -> Result<impl Stream<Item = Result<T>> + use<T>> {
        let address = self.address.clone();
        Ok(self.message(answer)?.map_err(move |status| from_status(&status, &address)))
    }

    pub(super) fn new(address: &str, tls: Option<&ClientTlsConfig>) -> Result<Self> {
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
            .map_err(|_| Error::illegal_argument(format!("[{address}] is not a node's address; write HOST:PORT")))?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        if let Some(tls) = tls {
            endpoint = endpoint
                .tls_config(tls.clone().timeout(CONNECT_TIMEOUT))
                .map_err(|error| Error::illegal_argument(format!("cannot use TLS with [{address}]: {error:?}")))?;
        }
        Ok(Self { address: address.into(), channel: endpoint.connect_lazy(), cannot_connect: Arc::default() })
    }
}

impl Service<Request<Body>> for PeerChannel {
    type Response = Response<Body>;
    type Error = StdError;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), StdError>> {
        self.channel.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        request.headers_mut().insert(PROTOCOL_HEADER, HeaderValue::from_static(PROTOCOL_VERSION));
        let (response, cannot_connect) = (self.channel.call(request), self.cannot_connect.clone());
        Box::pin(async move {
            let response = tokio::select! {
                biased;
                response = response => response,
                () = cannot_connect.notified() => return Err(Status::unavailable("cannot connect").into()),
            };
            response.map_err(|error| {
                if iter::successors(error.source(), |&cause| cause.source()).any(|cause| cause.is::<ConnectError>()) {
                    cannot_connect.notify_waiters();
                }
                error.into()
            })
        })
    }
}
