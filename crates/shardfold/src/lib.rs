//! A distributed aggregation backend that speaks the OpenSearch API.

mod config;
mod node;
mod security;
mod signal;

pub use config::{Config, ServeArgs};
pub use node::Node;
pub use signal::StopSignal;
