//! Our errors as gRPC statuses, and back.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use prost::Message;
use serde_json::Value;
use shardfold_model::{Error, ErrorKind, Result};
use tonic::{Code, Response, Status};

use super::proto;

/// A status travels in a header, and HTTP/2 peers refuse more than 16 KB of those.
const MAX_REASON_BYTES: usize = 8 << 10;

/// The outcome of `call`, as a service's method returns it. A panic would otherwise look like the loss of the node.
pub async fn reply<T>(call: impl Future<Output = Result<T>>) -> Result<Response<T>, Status> {
    let outcome = AssertUnwindSafe(call).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(Error::panicked())).map(Response::new).map_err(to_status)
}

pub fn to_status(mut error: Error) -> Status {
    let code = match error.kind.http_status() {
        400 => Code::InvalidArgument,
        404 => Code::NotFound,
        409 => Code::Aborted,
        429 => Code::ResourceExhausted,
        499 => Code::Cancelled,
        503 => Code::Unavailable,
        504 => Code::DeadlineExceeded,
        _ => Code::Internal,
    };
    error.reason.truncate(error.reason.floor_char_boundary(MAX_REASON_BYTES));
    Status::with_details(code, error.kind.type_name(), proto::Error::from(error).encode_to_vec().into())
}

/// A status without our details comes from the transport, not from the node at `address`.
pub fn from_status(status: &Status, address: &str) -> Error {
    match proto::Error::decode(status.details()) {
        Ok(error) if !error.kind.is_empty() => error.into(),
        _ => Error::new(ErrorKind::NodeUnreachable, format!("node [{address}] did not answer: {}", status.message())),
    }
}

impl From<Error> for proto::Error {
    fn from(Error { kind, reason, index }: Error) -> Self {
        Self { kind: format!("{kind:?}"), reason, index }
    }
}

impl From<proto::Error> for Error {
    fn from(proto::Error { kind, reason, index }: proto::Error) -> Self {
        Self { kind: serde_json::from_value(Value::String(kind)).unwrap_or(ErrorKind::Internal), reason, index }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_crosses_intact() {
        let error = Error::new(ErrorKind::VersionConflict, "[é] has changed").in_index("shop");
        assert_eq!(from_status(&to_status(error.clone()), "node"), error);
    }

    #[tokio::test]
    async fn a_panic_fails_its_call_without_a_retry() {
        let status = reply::<()>(async { panic!("a bug") }).await.unwrap_err();
        assert_eq!(from_status(&status, "node"), Error::panicked());
    }

    #[test]
    fn a_status_from_the_transport_means_unreachable() {
        assert_eq!(from_status(&Status::cancelled("connection closed"), "node").kind, ErrorKind::NodeUnreachable);
    }
}
