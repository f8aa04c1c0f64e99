//! `shardfold certs`: makes a certificate authority and certificates for nodes.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use shardfold_security::{Authority, NodeNames};

#[derive(Debug, Args)]
pub struct CertsArgs {
    /// A node's name, and other host names and addresses by which it is reached, such as n1=10.0.0.1,n1.example.com
    #[arg(value_name = "NAME[=HOST,…]", required = true)]
    nodes: Vec<NodeNames>,
    /// The directory of the authority, which is made if it is not there
    #[arg(long, value_name = "DIR", default_value = "certs")]
    out: PathBuf,
    /// How long the nodes' certificates are valid
    #[arg(long, value_name = "N", default_value_t = 825, value_parser = clap::value_parser!(u32).range(1..=3650))]
    days: u32,
}

pub fn run(CertsArgs { nodes, out, days }: CertsArgs) -> anyhow::Result<ExitCode> {
    for folder in Authority::write_nodes(&out, &nodes, days)? {
        writeln!(io::stdout(), "Wrote {}", folder.display())?;
    }
    writeln!(
        io::stdout(),
        "Give each node its own folder with --certs, and give clients ca.crt.\n\
         Keep ca.key off the nodes: whoever has it can join the cluster."
    )?;
    Ok(ExitCode::SUCCESS)
}
