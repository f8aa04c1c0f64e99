//! The OpenSearch-compatible HTTP API.
