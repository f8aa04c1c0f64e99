//! The first thing that a request meets: it turns away surplus connections and other sites' pages, and finds out who
//! is calling.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use shardfold_cluster::Rights;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_security::{Authenticator, is_loopback_host};

use crate::answer::Failure;
use crate::listener::Admission;

const CHALLENGES: [&str; 2] = [r#"Basic realm="shardfold", charset="UTF-8""#, "ApiKey"];

#[derive(Clone)]
pub(crate) struct Gate {
    pub authenticator: Arc<Authenticator>,
    pub is_on_loopback: bool,
}

/// Adds the caller's [`Rights`] to the request.
pub(crate) async fn pass(
    State(gate): State<Gate>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    Extension(admission): Extension<Admission>,
    mut request: Request,
    next: Next,
) -> Response {
    if admission.is_surplus {
        let open = admission.limits.connections;
        let reason = format!("{open} connections are open; retry, close some, or raise --max-connections");
        return ([(header::CONNECTION, "close")], Failure(Error::new(ErrorKind::Rejected, reason))).into_response();
    }
    // Taken out, so that nothing further in can log it.
    let authorization = request.headers_mut().remove(header::AUTHORIZATION);
    let mut response = match gate.identify(request.headers(), authorization, client).await {
        Ok(rights) => {
            request.extensions_mut().insert(rights);
            next.run(request).await
        }
        Err(error) => Failure(error).into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        tracing::debug!(%client, "refused a request without valid credentials");
        for challenge in CHALLENGES {
            response.headers_mut().append(header::WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
        }
    }
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

impl Gate {
    async fn identify(
        &self,
        headers: &HeaderMap,
        authorization: Option<HeaderValue>,
        client: SocketAddr,
    ) -> Result<Rights> {
        check_origin(headers)?;
        if self.is_on_loopback && !self.authenticator.is_on() {
            check_host(headers)?;
        }
        self.authenticator.authenticate(authorization.as_ref().map(HeaderValue::as_bytes), client.ip()).await
    }
}

/// Browsers name the page's origin whenever it writes, and send simple requests without asking us first. For an image,
/// a script or a frame they only say that another site asked. A link may lead here from anywhere.
fn check_origin(headers: &HeaderMap) -> Result<()> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, authority)| Some(authority) == text("host"));
    let is_embedded = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"))
        && text("sec-fetch-dest") != Some("document");
    if text("origin").is_none_or(is_own) && !is_embedded {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Forbidden, "requests from web pages of another [Origin] are refused"))
}

/// A site can point its own name at 127.0.0.1, and its pages then have the right origin. An address cannot be rebound.
fn check_host(headers: &HeaderMap) -> Result<()> {
    let Some(host) = headers.get(header::HOST) else { return Ok(()) };
    let is_local = |host: &str| is_loopback_host(host) || host.parse::<std::net::Ipv4Addr>().is_ok();
    if Authority::try_from(host.as_bytes()).is_ok_and(|authority| is_local(authority.host())) {
        return Ok(());
    }
    let reason = "without authentication, [Host] must be localhost or an address; use one, or create a first user";
    Err(Error::new(ErrorKind::Forbidden, reason))
}
