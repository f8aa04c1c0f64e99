//! A distributed aggregation backend that speaks the OpenSearch API.

mod config;
#[cfg(feature = "sql")]
mod history;
mod member;
mod node;
mod security;
mod signal;
mod statsd;

pub use config::{Config, ServeArgs};
pub use member::MemberConfig;
pub use node::Node;
pub use signal::StopSignal;
