//! `shardfold check`: names each damaged file in a data directory or a backup repository.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use shardfold_backup::check_repository;
use shardfold_shard::{Findings, check_data};

/// 1 means that it could not check, and 2 that the flags were wrong.
const DAMAGED: u8 = 3;

#[derive(Debug, Args)]
pub struct CheckArgs {
    /// The data directory of a node that is not running, or the folder of a backup repository
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn run(CheckArgs { directory }: CheckArgs) -> Result<ExitCode> {
    let findings = match check_data(&directory)? {
        None => tokio::runtime::Runtime::new()?.block_on(check_repository(&directory))?,
        findings => findings,
    };
    let neither = || format!("{} is neither a data directory nor a backup repository", directory.display());
    let Findings { files, problems, remarks } = findings.with_context(neither)?;
    let mut output = io::stdout().lock();
    remarks.iter().try_for_each(|remark| writeln!(output, "note: {remark}"))?;
    for problem in &problems {
        let index = problem.index.as_ref().map_or(String::new(), |index| format!("index [{index}]: "));
        writeln!(output, "{index}{problem}")?;
    }
    writeln!(output, "Checked {files} files: {} cannot be used", problems.len())?;
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { DAMAGED.into() })
}
