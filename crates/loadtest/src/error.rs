//! What keeps a load test from starting or from being reported. A request that fails under load is only counted.

use std::io;
use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("`{0}` is neither a file nor a ready workload; `shardfold loadtest workloads` lists those")]
    UnknownWorkload(String),
    #[error("cannot read the workload")]
    Syntax(#[from] toml::de::Error),
    #[error("invalid workload: {0}")]
    Invalid(String),
    #[error("the index {0} exists; choose another with --index, or pass --if-exists read, append or replace")]
    IndexExists(String),
    #[error("there is no index {0}, and --if-exists read forbids creating it")]
    NoIndex(String),
    #[error("the workload writes, and --if-exists read forbids that; pass --if-exists append to add events to {0}")]
    WouldWrite(String),
    #[error("cannot {action}: {reason}")]
    Server { action: &'static str, reason: String },
    #[error("there is no process {0} on this machine")]
    NoProcess(u32),
    #[error("cannot start a client's thread; use fewer clients")]
    Thread(#[source] io::Error),
    #[error("interrupted")]
    Interrupted,
    #[error("{} is not a report of this version of `shardfold loadtest`", .0.display())]
    NotAReport(PathBuf),
    #[error("the runs share no phase and load, so there is nothing to compare")]
    NothingInCommon,
    #[error("cannot draw a plot: {0}")]
    Plot(String),
}
