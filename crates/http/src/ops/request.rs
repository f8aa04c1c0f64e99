//! A request as the list of tasks and the slow log describe it.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{MatchedPath, Query, Request};
use axum::http::{HeaderName, HeaderValue, Method, Uri};
use futures::TryStreamExt;
use parking_lot::Mutex;
use shardfold_ops::Work;

pub(super) const OPAQUE_ID: HeaderName = HeaderName::from_static("x-opaque-id");

/// Of anything that the client chose.
const MAX_EXCERPT_BYTES: usize = 1024;

/// By the last part of their routes: the requests that carry a query. Only their bodies are ever shown.
const SEARCHES: &[(&str, &str)] = &[
    ("_search", "indices:data/read/search"),
    ("_count", "indices:data/read/search"),
    ("_sql", "indices:data/read/sql"),
    ("_msearch", "indices:data/read/msearch"),
    ("_delete_by_query", "indices:data/write/delete/byquery"),
];
const SCROLL: &str = "indices:data/read/scroll";

/// OpenSearch's names for other requests, by a part of their routes. The first that fits decides.
const ACTIONS: &[(&str, &str)] = &[
    ("/_bulk", "indices:data/write/bulk"),
    ("/_create/", "indices:data/write/index"),
    ("/_update/", "indices:data/write/update"),
    ("/_source/", "indices:data/read/get"),
    ("/_mget", "indices:data/read/mget"),
    ("/_field_caps", "indices:data/read/field_caps"),
    ("/_refresh", "indices:admin/refresh"),
    ("/_flush", "indices:admin/flush"),
    ("/_forcemerge", "indices:admin/forcemerge"),
    ("/_cluster/health", "cluster:monitor/health"),
    ("/_cancel", "cluster:admin/tasks/cancel"),
    ("/_tasks/", "cluster:monitor/task/get"),
    ("tasks", "cluster:monitor/tasks/lists"),
    ("/_stats", "indices:monitor/stats"),
];

pub(super) struct Observed {
    pub method: Method,
    route: Option<MatchedPath>,
    uri: Uri,
    pub opaque_id: Option<HeaderValue>,
    body_start: Mutex<Vec<u8>>,
}

impl Observed {
    /// Also has a search's body copied in part as it arrives.
    pub(super) fn watch(request: &mut Request) -> Arc<Self> {
        let observed = Arc::new(Self {
            method: request.method().clone(),
            route: request.extensions().get().cloned(),
            uri: request.uri().clone(),
            opaque_id: request.headers().get(OPAQUE_ID).cloned(),
            body_start: Mutex::default(),
        });
        if observed.search_action().is_some() {
            let (observed, body) = (observed.clone(), std::mem::take(request.body_mut()));
            *request.body_mut() = Body::from_stream(body.into_data_stream().inspect_ok(move |chunk| {
                let mut start = observed.body_start.lock();
                // One byte beyond the excerpt shows that there is more.
                let room = MAX_EXCERPT_BYTES + 1 - start.len();
                start.extend_from_slice(&chunk[..chunk.len().min(room)]);
            }));
        }
        observed
    }

    /// The pattern, which holds nothing that the client chose.
    pub(super) fn route(&self) -> &str {
        self.route.as_ref().map_or("unmatched", MatchedPath::as_str)
    }

    /// As the path names them.
    pub(super) fn indices(&self) -> Option<String> {
        let mut parts = self.route().split('/').zip(self.uri.path().split('/'));
        parts.find(|(pattern, _)| *pattern == "{index}").map(|(_, indices)| excerpt(indices.as_bytes()))
    }

    /// The start of a search's `q`, or else of its body.
    pub(super) fn source(&self) -> Option<String> {
        self.search_action()?;
        let query = Query::<HashMap<String, String>>::try_from_uri(&self.uri).ok().and_then(|mut it| it.remove("q"));
        Some(query.map_or_else(|| excerpt(&self.body_start.lock()), |query| excerpt(format!("q={query}").as_bytes())))
    }

    fn search_action(&self) -> Option<&'static str> {
        let last = self.route().rsplit('/').next()?;
        SEARCHES.iter().find(|(name, _)| *name == last).map(|(_, action)| *action)
    }

    fn known_action(&self) -> Option<&'static str> {
        let route = self.route();
        match (route.contains("/_search/scroll"), route.contains("/_doc"), &self.method) {
            (true, _, &Method::DELETE) => Some("indices:data/read/scroll/clear"),
            (true, ..) => Some(SCROLL),
            (_, true, &Method::GET | &Method::HEAD) => Some("indices:data/read/get"),
            (_, true, &Method::DELETE) => Some("indices:data/write/delete"),
            (_, true, _) => Some("indices:data/write/index"),
            _ => self.search_action().or_else(|| Some(ACTIONS.iter().find(|(part, _)| route.contains(part))?.1)),
        }
    }
}

impl Work for Observed {
    fn action(&self) -> String {
        self.known_action().map_or_else(|| format!("http:{}", self.route()), str::to_owned)
    }

    fn description(&self) -> String {
        let mut description = format!("route[{} {}]", self.method, self.route());
        for (name, value) in [("indices", self.indices()), ("source", self.source())] {
            if let Some(value) = value {
                _ = write!(description, ", {name}[{value}]");
            }
        }
        description
    }

    fn opaque_id(&self) -> Option<String> {
        self.opaque_id.as_ref().map(|id| excerpt(id.as_bytes()))
    }

    fn is_cancellable(&self) -> bool {
        self.search_action().is_some() || self.known_action() == Some(SCROLL)
    }
}

fn excerpt(text: &[u8]) -> String {
    let kept = String::from_utf8_lossy(text[..text.len().min(MAX_EXCERPT_BYTES)].trim_ascii());
    format!("{kept}{}", if text.len() > MAX_EXCERPT_BYTES { "…" } else { "" })
}
