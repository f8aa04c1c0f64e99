//! `shardfold import`: loads a file into an index of a running server.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Args;
use shardfold_import::{DateOrder, Decimal, FieldType, Import, Index, Options, Rejection, Summary};

use crate::client::ClientArgs;

#[derive(Debug, Args)]
pub struct ImportArgs {
    /// CSV, TSV, NDJSON, a JSON array or Parquet, gzipped or not
    file: PathBuf,
    /// The index to create, or to append to
    #[arg(long, value_name = "NAME", required_unless_present = "dry_run")]
    index: Option<String>,
    /// The number of shards of a new index
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    shards: Option<u32>,
    /// Print the inferred mapping and check the rows, without contacting a server
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    reading: ReadingArgs,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Overruling what is inferred")]
struct ReadingArgs {
    /// A field's type: long, double, boolean, date, keyword or text (repeatable)
    #[arg(long = "type", value_name = "FIELD=TYPE", value_parser = parse_type)]
    types: Vec<(String, FieldType)>,
    /// A spelling of a missing value, in place of NA, NULL and the like (repeatable)
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,
    /// How to read 01/02/03: dmy, mdy or ymd
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The decimal mark: point or comma
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// The character between cells, or `tab`
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    /// The line that names the columns; 0 if there is none
    #[arg(long, value_name = "N")]
    header_line: Option<u64>,
    /// The encoding of a file that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

/// Exits with a failure if any row was rejected.
pub fn run(args: ImportArgs) -> anyhow::Result<ExitCode> {
    let ReadingArgs { types, nulls, date_order, decimal, delimiter, header_line, encoding } = args.reading;
    let options = Options { encoding, delimiter, header_line, decimal, date_order, nulls, types };
    let started = Instant::now();
    let name = args.index.filter(|_| !args.dry_run);
    let index = name.as_deref().map(|name| anyhow::Ok(Index::new(args.client.resolve()?, name)?)).transpose()?;
    let import = Import::plan(&args.file, &options, index.as_ref())?;
    import.notes().for_each(|note| warn(format_args!("note: {note}")));
    let report = |rejection: Rejection| warn(format_args!("rejected {rejection}"));

    let Summary { rejected, .. } = if let Some((name, index)) = name.zip(index) {
        if import.index_exists() && args.shards.is_some() {
            warn(format_args!("note: `{name}` exists, so --shards has no effect"));
        }
        let summary @ Summary { loaded, rejected } = import.load(&index, args.shards, &report)?;
        let state = if import.index_exists() { "existing" } else { "new" };
        let seconds = started.elapsed().as_secs_f64();
        writeln!(
            io::stdout(),
            "Loaded {loaded} rows into the {state} index {name} in {seconds:.1} s; {rejected} rejected"
        )?;
        summary
    } else {
        writeln!(io::stdout(), "{:#}", import.mapping())?;
        let summary @ Summary { loaded, rejected } = import.check(&report, |_| ())?;
        warn(format_args!("Dry run: {loaded} rows to load; {rejected} rejected"));
        summary
    };
    Ok(if rejected == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A closed stderr, as under `| head`, must not stop a load halfway.
fn warn(message: std::fmt::Arguments) {
    let _ = writeln!(io::stderr(), "{message}");
}

fn parse_type(text: &str) -> Result<(String, FieldType), &'static str> {
    let (field, field_type) = text.rsplit_once('=').ok_or("expected FIELD=TYPE, such as zip=keyword")?;
    Ok((field.to_owned(), field_type.parse()?))
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected `tab`, or one ASCII character other than a quote"),
    }
}
