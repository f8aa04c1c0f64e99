//! Seeded data, and load tests of any server that speaks the OpenSearch API.
//!
//! A [`Workload`] is a list of phases, each of loads that run side by side. A [`Run`] prepares the index, drives the
//! loads and gives a [`Report`].

mod driver;
mod error;
mod events;
mod load;
mod report;
mod run;
mod server;
mod services;
mod tally;
mod usage;
mod web_logs;
mod workload;

pub use error::{Error, Result};
pub use events::{EventOptions, Events, TimeOrder};
pub use report::{Report, comparison_page, comparison_text};
pub use run::{IfExists, Run};
pub use web_logs::{WebLog, WebLogs};
pub use workload::{READY_WORKLOADS, Workload};
