//! Which product's clients the API answers as.

use std::str::FromStr;

use axum::extract::{FromRef, State};
use axum::http::HeaderValue;
use axum::response::Response;
use shardfold_model::json::choose;
use shardfold_model::{Error, Result};

use crate::Services;

/// It decides only how the server introduces itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    OpenSearch,
    Elasticsearch,
}

impl Dialect {
    pub(crate) fn version(self) -> &'static str {
        match self {
            Self::OpenSearch => "3.5.0",
            Self::Elasticsearch => "8.19.0",
        }
    }
}

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choose(name, &[("opensearch", Self::OpenSearch), ("elasticsearch", Self::Elasticsearch)])
    }
}

impl FromRef<Services> for Dialect {
    fn from_ref(services: &Services) -> Self {
        services.dialect
    }
}

/// Elastic's clients refuse an answer without this header.
pub(crate) async fn announce(State(dialect): State<Dialect>, mut response: Response) -> Response {
    if dialect == Dialect::Elasticsearch {
        response.headers_mut().insert("x-elastic-product", HeaderValue::from_static("Elasticsearch"));
    }
    response
}
