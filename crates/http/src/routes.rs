//! A router that takes no route without the right that it needs.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::Extensions;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::MethodRouter;
use shardfold_cluster::{Right, Rights};
use shardfold_model::{Error, Result};

use crate::Services;
use crate::answer::Failure;

/// A path may be added several times, with other methods.
#[derive(Default)]
pub(crate) struct Routes {
    pub router: Router<Services>,
    pub paths: Vec<String>,
}

#[derive(Clone, Copy)]
enum Need {
    OnIndices(Right),
    OnCluster(Right),
}

impl Routes {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    /// Needs `right` on each index that the request names. The handler passes on the rights that its `Params` give.
    pub(crate) fn indices(self, right: Right, path: &str, handlers: MethodRouter<Services>) -> Self {
        self.anyone(path, handlers.route_layer(from_fn_with_state(Need::OnIndices(right), admit)))
    }

    /// Needs `right` on `*`.
    pub(crate) fn cluster(self, right: Right, path: &str, handlers: MethodRouter<Services>) -> Self {
        self.anyone(path, handlers.route_layer(from_fn_with_state(Need::OnCluster(right), admit)))
    }

    /// Needs only valid credentials.
    pub(crate) fn anyone(mut self, path: &str, handlers: MethodRouter<Services>) -> Self {
        self.paths.push(path.to_owned());
        Self { router: self.router.route(path, handlers), ..self }
    }

    pub(crate) fn merge(mut self, other: Self) -> Self {
        self.paths.extend(other.paths);
        Self { router: self.router.merge(other.router), ..self }
    }
}

pub(crate) fn rights_of(extensions: &Extensions) -> Result<&Rights> {
    extensions.get().ok_or_else(|| Error::internal("a request was not authenticated"))
}

/// Refuses what can be refused before the body is read, and tells `Params` the right to ask of each index.
async fn admit(State(need): State<Need>, mut request: Request, next: Next) -> Response {
    let admitted = rights_of(request.extensions()).and_then(|rights| match need {
        Need::OnIndices(right) => rights.check_somewhere(right).map(|()| right),
        Need::OnCluster(right) => rights.check(right, "*").map(|()| right),
    });
    match admitted {
        Ok(right) => {
            request.extensions_mut().insert(right);
            next.run(request).await
        }
        Err(error) => Failure(error).into_response(),
    }
}
