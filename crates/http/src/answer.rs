//! JSON answers, and the one shape of errors.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Serialize;
use shardfold_model::Error;

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json; charset=UTF-8");
const RETRY_SECONDS: HeaderValue = HeaderValue::from_static("1");
/// A reason may quote what the client sent.
const MAX_REASON_BYTES: usize = 8 << 10;

/// What a handler returns. `?` works on the errors of every crate.
pub(crate) type Answer = Result<Response, Failure>;

/// Serialises as `{"error": {"root_cause": […], "type": …, "reason": …}, "status": …}`.
#[derive(Debug)]
pub(crate) struct Failure(pub Error);

/// An error's `type`, `reason` and `index`.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Cause<'a> {
    r#type: &'static str,
    reason: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<&'a str>,
}

/// A [`Cause`] that is its own `root_cause`.
#[derive(Serialize)]
pub(crate) struct ErrorBody<'a> {
    root_cause: [Cause<'a>; 1],
    #[serde(flatten)]
    cause: Cause<'a>,
}

pub(crate) fn ok(body: &impl Serialize) -> Answer {
    with_status(StatusCode::OK, body)
}

pub(crate) fn with_status(status: StatusCode, body: &impl Serialize) -> Answer {
    let bytes = serde_json::to_vec(body).map_err(|error| Error::internal(error.to_string()))?;
    Ok(encoded(status, bytes))
}

/// An answer whose JSON is already written.
pub(crate) fn encoded(status: StatusCode, json: impl Into<Bytes>) -> Response {
    (status, [(header::CONTENT_TYPE, JSON)], json.into()).into_response()
}

pub(crate) fn acknowledged() -> Answer {
    ok(&serde_json::json!({"acknowledged": true}))
}

impl<'a> From<&'a Error> for Cause<'a> {
    fn from(error: &'a Error) -> Self {
        let reason = &error.reason[..error.reason.floor_char_boundary(MAX_REASON_BYTES)];
        Self { r#type: error.kind.type_name(), reason, index: error.index.as_deref() }
    }
}

impl<'a> From<&'a Error> for ErrorBody<'a> {
    fn from(error: &'a Error) -> Self {
        Self { root_cause: [error.into()], cause: error.into() }
    }
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl Serialize for Failure {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shape<'a> {
            error: ErrorBody<'a>,
            status: u16,
        }
        Shape { error: (&self.0).into(), status: self.0.kind.http_status() }.serialize(serializer)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.kind.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        if status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::error!(error = %self.0, "a request failed");
        }
        let mut response = encoded(status, serde_json::to_vec(&self).unwrap_or_default());
        if status == StatusCode::TOO_MANY_REQUESTS {
            response.headers_mut().insert(header::RETRY_AFTER, RETRY_SECONDS);
        }
        response
    }
}
