//! Every integration test, linked as one binary. Most run the real `shardfold` executable.

pub mod support;

mod demo;
mod durability;
mod import;
mod remote_shards;
mod scenarios;
mod serve;
mod transport;
mod writes;
mod exactness;
mod scenarios;
mod top_terms;
