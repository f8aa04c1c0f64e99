//! `shardfold loadtest`: drives a running server, and compares runs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use shardfold::StopSignal;
use shardfold_loadtest::{Error, IfExists, READY_WORKLOADS, Report, Run, Workload, comparison_page, comparison_text};

use crate::client::ClientArgs;

#[derive(Subcommand)]
pub enum LoadtestCommand {
    /// Run a workload against shardfold or OpenSearch
    Run(Box<RunArgs>),
    /// Compare the JSON reports of two runs
    Compare {
        a: PathBuf,
        b: PathBuf,
        /// Also write a page with plots of both
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
    /// List the ready workloads, or print the file of one
    Workloads { name: Option<String> },
}

#[derive(Args)]
pub struct RunArgs {
    /// The name of a ready workload, or a TOML file
    workload: String,
    /// What to do if the index exists
    #[arg(long, value_name = "CHOICE", default_value = "refuse")]
    if_exists: IfExists,
    /// Write every figure to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a page with plots to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Report the CPU time and memory of this local process
    #[arg(long, value_name = "PID")]
    server_pid: Option<u32>,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Changing the workload")]
struct Changes {
    /// The index to create and use
    #[arg(long, value_name = "NAME")]
    index: Option<String>,
    /// Its number of shards
    #[arg(long, value_name = "N")]
    shards: Option<u32>,
    /// Its number of replicas
    #[arg(long, value_name = "N")]
    replicas: Option<u32>,
    /// How many events to load before the first phase
    #[arg(long, value_name = "N")]
    rows: Option<u64>,
    /// The seed of the events
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The length of every phase
    #[arg(long, value_name = "N")]
    seconds: Option<f64>,
    /// Where StatsD lines go [default: 127.0.0.1:8125]
    #[arg(long, value_name = "IP:PORT")]
    statsd: Option<SocketAddr>,
    /// Do not ask the server how many StatsD lines it took, because it is not shardfold
    #[arg(long)]
    unconfirmed: bool,
}

pub fn run(command: LoadtestCommand) -> Result<ExitCode> {
    match command {
        LoadtestCommand::Run(args) => return run_workload(*args),
        LoadtestCommand::Compare { a, b, html } => {
            let (a, b) = (Report::read(&a)?, Report::read(&b)?);
            let text = comparison_text(&a, &b)?;
            if let Some(path) = html {
                save(&path, &comparison_page(&a, &b)?)?;
            }
            writeln!(io::stdout(), "{text}")?;
        }
        LoadtestCommand::Workloads { name: Some(name) } => {
            let found = READY_WORKLOADS.iter().find(|(ready, _)| *ready == name);
            write!(io::stdout(), "{}", found.ok_or(Error::UnknownWorkload(name))?.1)?;
        }
        LoadtestCommand::Workloads { name: None } => {
            for (name, text) in READY_WORKLOADS {
                writeln!(io::stdout(), "{name:<14}{}", Workload::parse(text)?.description)?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Exits with a failure unless the run was clean.
fn run_workload(args: RunArgs) -> Result<ExitCode> {
    let RunArgs { workload: name, if_exists, json, html, server_pid, changes, client } = args;
    let workload = changes.apply(Workload::find(&name)?);
    let endpoint = client.resolve()?;
    // A mistyped path should not be found only after an hour of load.
    for path in json.iter().chain(&html) {
        check_writable(path).with_context(|| cannot_write(path))?;
    }

    let (runtime, stop) = (tokio::runtime::Runtime::new()?, Arc::new(AtomicBool::new(false)));
    let mut signal = runtime.block_on(async { StopSignal::catch() })?;
    let run = Run { name, workload, if_exists, server_pid, stop: Arc::clone(&stop) };
    runtime.spawn(async move {
        signal.received().await;
        stop.store(true, Ordering::Relaxed);
    });
    let report = run.against(endpoint)?;

    // Ctrl-C also ends a pipe on stdout, and that must not lose the files.
    let printed = writeln!(io::stdout(), "{}", report.text());
    if let Some(path) = json {
        save(&path, &serde_json::to_string_pretty(&report)?)?;
    }
    if let Some(path) = html {
        save(&path, &report.page()?)?;
    }
    printed?;
    Ok(if report.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Changes {
    fn apply(self, mut workload: Workload) -> Workload {
        workload.index.name = self.index.unwrap_or(workload.index.name);
        workload.index.shards = self.shards.unwrap_or(workload.index.shards);
        workload.index.replicas = self.replicas.unwrap_or(workload.index.replicas);
        workload.events.rows = self.rows.unwrap_or(workload.events.rows);
        workload.events.seed = self.seed.unwrap_or(workload.events.seed);
        workload.statsd.address = self.statsd.unwrap_or(workload.statsd.address);
        workload.statsd.confirm &= !self.unconfirmed;
        if let Some(seconds) = self.seconds {
            workload.set_seconds(seconds);
        }
        workload
    }
}

/// Leaves an earlier report as it is, and no empty file.
fn check_writable(path: &Path) -> io::Result<()> {
    match File::create_new(path) {
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => File::options().append(true).open(path).map(drop),
        Err(error) => Err(error),
    }
}

fn save(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
