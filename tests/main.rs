//! Every integration test, linked as one binary. Most run the real `shardfold` executable.

pub mod support;

mod backup;
mod composite;
mod console;
mod control;
mod crashes;
mod demo;
mod exactness;
mod faults;
#[cfg(feature = "sql")]
mod formats;
mod import;
mod integrity;
mod lifecycle;
mod limits;
mod loadtest;
mod local_cluster;
mod memory;
mod operations;
mod persisted;
mod remote_shards;
mod replication;
mod routing;
mod rules;
mod scenarios;
mod security;
mod serve;
#[cfg(feature = "sql")]
mod soak;
#[cfg(feature = "sql")]
mod sql;
mod statsd;
mod top_terms;
mod transport;
mod writes;
#[cfg(feature = "sql")]
mod year;
