//! Starts real servers, talks to them and compares their answers.

mod client;
mod matcher;
mod process;
mod server;

pub use client::{Client, Response};
pub use matcher::{Kept, Mismatch, assert_matches, compare};
pub use process::{Process, shardfold};
pub use server::Server;
