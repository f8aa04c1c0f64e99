//! Every integration test, linked as one binary. Each runs the real `shardfold` executable.

pub mod support;

mod demo;
mod durability;
mod import;
mod scenarios;
