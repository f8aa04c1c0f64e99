//! The command line.

mod certs;
mod check;
mod client;
mod demo;
mod import;
mod loadtest;
#[cfg(feature = "sql")]
mod sql;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use sd_notify::NotifyState;
use shardfold::{Node, ServeArgs, StopSignal};
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const DEFAULT_LOG: &str = "warn,shardfold=info";
const MIN_RETURNED_KIB: std::ffi::c_long = 64;
/// Blocking threads take jobs in turn, and each keeps megabytes of heap. With tokio's 10 seconds, a few jobs a second
/// keep all the threads of the largest burst for good.
const SPARE_THREAD_LIFE: Duration = Duration::from_millis(250);

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node
    Serve(ServeArgs),
    /// Run a node on generated web logs that keep arriving, to try the console and the API
    Demo(demo::DemoArgs),
    /// Load a CSV, JSON or Parquet file into an index, or copy one from OpenSearch or Elasticsearch
    Import(import::ImportArgs),
    /// Run an SQL query and print a table, or open a prompt
    #[cfg(feature = "sql")]
    Sql(sql::SqlArgs),
    /// Name the damaged files in a data directory or a backup repository; exits with 3 if there are any
    Check(check::CheckArgs),
    /// Make a certificate authority, and certificates for nodes
    Certs(certs::CertsArgs),
    /// Measure a running server under generated load
    #[command(subcommand)]
    Loadtest(loadtest::LoadtestCommand),
    /// Print a script with which a shell completes these commands and their flags
    Completions { shell: Shell },
}

fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    let filter = EnvFilter::try_new(std::env::var("SHARDFOLD_LOG").as_deref().unwrap_or(DEFAULT_LOG))?;
    // It would report a failure to write to stderr on stderr, which panics.
    let logger = tracing_subscriber::fmt().log_internal_errors(false).with_env_filter(filter).with_target(false);
    logger.with_writer(io::stderr).with_ansi(io::stderr().is_terminal()).init();
    match command {
        Command::Serve(args) => block_on(serve(args)),
        Command::Demo(args) => block_on(demo::run(args)),
        Command::Import(args) => import::run(args),
        #[cfg(feature = "sql")]
        Command::Sql(args) => sql::run(args),
        Command::Check(args) => check::run(args),
        Command::Certs(args) => certs::run(args),
        Command::Loadtest(command) => loadtest::run(command),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: Shell) -> Result<ExitCode> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_BIN_NAME"), &mut script);
    io::stdout().write_all(&script).context("cannot print the script")?;
    Ok(ExitCode::SUCCESS)
}

/// Does not wait for work that a stopped node has abandoned.
fn block_on(task: impl Future<Output = Result<()>>) -> Result<ExitCode> {
    // The default, a huge page, keeps three times the memory of a node with many small shards.
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_min_size, MIN_RETURNED_KIB);
    // Without a handler, a panic on one of its threads would abort the process.
    rayon::ThreadPoolBuilder::new().panic_handler(drop).build_global()?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_keep_alive(SPARE_THREAD_LIFE).build()?;
    runtime.spawn(return_freed_memory());
    let outcome = runtime.block_on(task);
    runtime.shutdown_background();
    outcome.map(|()| ExitCode::SUCCESS)
}

/// The allocator hands freed memory back after some seconds, but only when it is called, so an idle node would keep it.
async fn return_freed_memory() {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        tokio::task::spawn_blocking(|| mimalloc::collect(false));
    }
}

async fn serve(args: ServeArgs) -> Result<()> {
    let mut stop = StopSignal::catch()?;
    let node = tokio::select! {
        node = Node::start(args.resolve()?) => node?,
        () = stop.received() => return Ok(()),
    };
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        tracing::warn!(%error, "cannot tell systemd that the node serves");
    }
    stop.received().await;
    node.shutdown().await
}
