//! Seeded web logs for demos and load tests.

mod services;
mod web_logs;

pub use web_logs::{WebLog, WebLogs};
