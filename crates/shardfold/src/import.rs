//! `shardfold import`: loads a file, or another server's index, into an index of a running server.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::ensure;
use clap::Args;
use shardfold_import::{
    DateOrder, Decimal, FieldType, Import, Index, Options, Origin, Outcome, Rejection, Summary, Transfer,
};

use crate::client::{ClientArgs, SourceArgs};

#[derive(Debug, Args)]
pub struct ImportArgs {
    /// CSV, TSV, NDJSON, a JSON array or Parquet, gzipped or not; or http://HOST:PORT/INDEX on OpenSearch or
    /// Elasticsearch
    #[arg(value_name = "FILE|URL")]
    input: PathBuf,
    /// The index to create, or to append to
    #[arg(long, value_name = "NAME", required_unless_present = "dry_run")]
    index: Option<String>,
    /// The number of shards of a new index
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    shards: Option<u32>,
    /// Print the mapping and check a file's rows, without contacting the target
    #[arg(long)]
    dry_run: bool,
    /// Copy every document from a URL again, instead of resuming
    #[arg(long)]
    restart: bool,
    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    reading: ReadingArgs,
}

#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Overruling what is inferred about a file")]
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
    /// Lines to leave out, such as units or totals: 2,40, or `none`
    #[arg(long, value_name = "LINES", value_parser = parse_lines)]
    skip_lines: Option<Lines>,
    /// The encoding of a file that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
struct Lines(Vec<u64>);

/// Exits with a failure unless every row or document has arrived.
pub fn run(args: ImportArgs) -> anyhow::Result<ExitCode> {
    // An address without its scheme must not be shown as a missing file, since it may hold a password.
    let is_address = |input: &&str| input.contains("://") || (input.contains(':') && !args.input.exists());
    let is_complete = match args.input.to_str().filter(is_address) {
        Some(url) => copy_index(url, &args)?,
        None => load_file(args)?,
    };
    Ok(if is_complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn copy_index(url: &str, args: &ImportArgs) -> anyhow::Result<bool> {
    ensure!(
        args.reading == ReadingArgs::default(),
        "--type and the other flags for reading a file do not apply to a URL; for other types, create the target first"
    );
    let started = Instant::now();
    let (server, source_name) = Origin::split_url(url)?;
    let transfer = Transfer::plan(Origin::new(args.source.resolve(server)?, source_name)?, args.shards)?;
    transfer.losses().iter().for_each(|loss| warn(format_args!("not carried over: {loss}")));
    let Some(name) = args.index.as_deref().filter(|_| !args.dry_run) else {
        writeln!(io::stdout(), "{:#}", transfer.definition())?;
        warn(format_args!("Dry run: {} searchable documents to copy", transfer.count()?));
        return Ok(true);
    };
    let report = |id: &str, cause: &str| warn(format_args!("refused document `{id}`: {cause}"));
    let Outcome { kept_definition, resumed, copied, refused, in_source, in_target } =
        transfer.run(&Index::new(args.client.resolve()?, name)?, args.restart, &report)?;
    if kept_definition {
        warn(format_args!("note: `{name}` existed, so it keeps its own mapping and settings"));
    }
    let seconds = started.elapsed().as_secs_f64();
    let earlier = if resumed > 0 { format!(", after {resumed} in earlier runs") } else { String::new() };
    writeln!(
        io::stdout(),
        "Copied {copied} documents into {name} in {seconds:.1} s{earlier}; {refused} refused\n\
         The source has {in_source} documents, and {name} has {in_target}"
    )?;
    if refused > 0 {
        warn(format_args!("error: the copy lacks refused documents; once they fit, --restart copies everything again"));
    } else if in_target < in_source {
        warn(format_args!(
            "error: the copy lacks documents; stop the source's writers and run again, if need be with --restart"
        ));
    } else if in_target > in_source {
        warn(format_args!(
            "error: the copy has more documents: the source has deleted some, or others write to {name}"
        ));
    }
    Ok(refused == 0 && in_source == in_target)
}

fn load_file(args: ImportArgs) -> anyhow::Result<bool> {
    let is_for_url = args.restart || args.source != SourceArgs::default();
    ensure!(!is_for_url, "--restart and the --source flags need a URL such as http://HOST:PORT/INDEX, not a file");
    let ReadingArgs { types, nulls, date_order, decimal, delimiter, header_line, skip_lines, encoding } = args.reading;
    let skipped_lines = skip_lines.map(|lines| lines.0);
    let options = Options { encoding, delimiter, header_line, skipped_lines, decimal, date_order, nulls, types };
    let started = Instant::now();
    let name = args.index.filter(|_| !args.dry_run);
    let index = name.as_deref().map(|name| anyhow::Ok(Index::new(args.client.resolve()?, name)?)).transpose()?;
    let import = Import::plan(&args.input, &options, index.as_ref())?;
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
    Ok(rejected == 0)
}

/// A closed stderr, as under `| head`, must not stop a load halfway, and a document's text must not steer the terminal.
fn warn(message: std::fmt::Arguments) {
    let _ = writeln!(io::stderr(), "{}", message.to_string().replace(char::is_control, " "));
}

fn parse_lines(text: &str) -> Result<Lines, &'static str> {
    let numbers = text.split(',').filter(|_| text != "none").map(|line| line.trim().parse());
    numbers.collect::<Result<_, _>>().map(Lines).map_err(|_| "expected line numbers such as 2,40, or `none`")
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
