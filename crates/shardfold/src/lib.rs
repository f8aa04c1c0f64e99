//! A distributed aggregation backend that speaks the OpenSearch API.
