//! `_console`: the files of the web console, which then calls the API like any client.

use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use serde_json::json;
use shardfold_console::CONTENT_SECURITY_POLICY;
use shardfold_model::{Error, ErrorKind};

use crate::Routes;
use crate::answer::{Answer, ok};
use crate::params::Params;

const PATH: &str = "/_console";
/// How the default `Accept` of Java's `HttpURLConnection` starts. Its callers want JSON all the same.
const JAVA_ACCEPT: &str = "text/html, image/gif";

pub(crate) fn routes() -> Routes {
    Routes::new()
        .anyone(PATH, get(file))
        .anyone("/_console/session", get(session))
        .anyone("/_console/{*file}", get(file))
}

/// For `/`, where programs get the server's description.
pub(crate) async fn redirect_browsers(request: Request, next: Next) -> Response {
    let accept = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let is_browser = accept.starts_with("text/html") && !accept.starts_with(JAVA_ACCEPT);
    let mut response = match is_browser && request.uri().query().is_none() {
        true => Redirect::temporary(PATH).into_response(),
        false => next.run(request).await,
    };
    response.headers_mut().append(header::VARY, HeaderValue::from_static("accept"));
    response
}

/// Takes any parameters, because mail and chat programs add their own to a shared link.
async fn file(mut params: Params) -> Answer {
    let path = params.text("file").unwrap_or_else(|| "index.html".to_owned());
    let missing = || Error::new(ErrorKind::NotFound, format!("the console has no file [{path}]"));
    let file = shardfold_console::file(&path).ok_or_else(missing)?;
    let headers = [
        (header::CONTENT_TYPE, file.content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, file.bytes).into_response())
}

async fn session(params: Params) -> Answer {
    let rights = params.rights();
    params.finish()?;
    let user = rights.identity().map(|identity| &identity.user);
    ok(&json!({"user": user, "version": env!("CARGO_PKG_VERSION"), "sql": cfg!(feature = "sql")}))
}
